"""A real HTCondor pool that takes IDTOKENS, as a site's does, so that Caraway can attach it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.pools import CarawayPool, Pool, running, until

OWNER = "condorpeer"
"""The owner of the jobs that the site's own commands submit."""
CONSOLE = "console"
"""An identity that may act on every job."""
_CONFIG = f"""
SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/spool
SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCAL_DIR)/spool/POOL
TRUST_DOMAIN = pool.test
ALLOW_WRITE = {OWNER}@* {CONSOLE}@* visitor@* newcomer@*
QUEUE_SUPER_USERS = {OWNER} {CONSOLE}
"""


@dataclass(frozen=True)
class Site(Pool):
    @property
    def collector(self) -> str:
        return self.rows("condor_config_val", "COLLECTOR_HOST")[0]

    @property
    def schedd(self) -> str:
        return until(lambda: self.rows("condor_status", "-schedd", "-af", "Name"))[0]

    def token(self, name: str) -> str:
        return self.rows("condor_token_create", "-identity", f"{name}@pool.test")[0]


@contextmanager
def running_site(config: str = "NUM_CPUS = 8") -> Iterator[Site]:
    with running("htcondor", f"{_CONFIG}{config}") as pool:
        pool.run("condor_qusers", "-add", f"{CONSOLE}@pool.test")  # or the schedd takes it for a stranger
        yield Site(pool.kind, pool.home, pool.env)


def attach(pool: CarawayPool, site: Site, mirrored: bool = True) -> None:
    """Attach the site as `campus`, through the admin forms, with the first admin mapped to OWNER."""
    session = pool.session()
    forms: dict[str, dict[str, object]] = {
        "attachedpool": {"name": "campus", "collector": site.collector, "token": site.token(CONSOLE)},
        "poolowner": {"pool": 1, "name": OWNER, "user": 1, "token": site.token(OWNER)},
    }
    forms["attachedpool"]["mirrored"] = mirrored
    for model, form in forms.items():
        shown = pool.page(f"/admin/scheduler/{model}/add/", form, session)
        assert "error-text" not in shown, shown
