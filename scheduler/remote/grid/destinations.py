"""Sending jobs to an attached pool by its name, as the Submit page and REST do.

A destination is POOL, or POOL/SCHEDD if the pool has several schedds.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from caraway.errors import BadInput, CarawayError, Conflict
from caraway.language.submit import Description
from caraway.language.submit.description import Setting
from caraway.language.values import constant
from scheduler.models import AttachedPool, Job, Schedd, User
from scheduler.models.jobs import schedd_of_key
from scheduler.remote.attached import credentials, health


def available() -> list[str]:
    """Every destination, without a query."""
    schedds = [daemon for daemon in health.cached_daemons() if daemon.schedd]
    counts = Counter(daemon.pool for daemon in schedds)
    return [_destination(daemon.pool, daemon.schedd, counts[daemon.pool]) for daemon in schedds]


def open_to(user: User) -> list[str]:
    """The destinations in the pools where the user may run jobs."""
    everywhere = available()
    names = set()
    for pool in AttachedPool.objects.only("name", "collector") if everywhere else ():
        with suppress(CarawayError):
            credentials.identity_at(pool.collector, user.id)
            names.add(pool.name)
    return [destination for destination in everywhere if destination.partition("/")[0] in names]


def first_in(pool: str) -> str:
    """The first destination in a pool. Empty if no attached pool has that name."""
    return next((place for place in available() if pool in (place, place.partition("/")[0])), "")


def sent_to(description: Description, destination: str) -> Description:
    """The same jobs, in the grid universe and bound for the destination. An empty one changes nothing."""
    if not destination:
        return description
    pool_name, _, wanted = destination.partition("/")
    pool = AttachedPool.named(pool_name)
    schedds = sorted(pool.schedds.values_list("name", flat=True))
    if not schedds:
        raise Conflict(f"No schedd of {pool} has been heard from yet.")
    if not wanted and len(schedds) == 1:
        wanted = schedds[0]
    if wanted not in schedds:
        raise BadInput(f"Name one of its schedds, as {pool}/SCHEDD: {', '.join(schedds)}.")
    added = [Setting("universe", "grid"), Setting("grid_resource", f"condor {wanted} {pool.collector}")]
    statements = [
        statement._replace(settings=[*statement.settings, *added]) for statement in description.statements
    ]
    return description._replace(statements=statements)


def of_job(job: Job) -> str:
    """The destination for another job like this one. Empty if it has nothing to do with an attached pool."""
    schedd = _schedd_of(job)
    return _destination(schedd.pool.name, schedd.name, schedd.pool.schedds.count()) if schedd else ""


def _schedd_of(job: Job) -> Schedd | None:
    schedds = Schedd.objects.select_related("pool")
    if job.is_mirrored:
        return schedds.filter(id=schedd_of_key(job.id)).first()
    resource = str(constant(job.cluster.lowered_ad.get("gridresource", '""')))
    if collector := credentials.collector_in(resource):
        return schedds.filter(name=resource.split()[1], pool__collector=collector).first()
    return None


def _destination(pool: str, schedd: str, schedds_in_pool: int) -> str:
    return pool if schedds_in_pool == 1 else f"{pool}/{schedd}"
