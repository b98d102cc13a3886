"""Images from registries, fetched once into the software cache. All of it blocks.

An image that anyone may pull is fetched with no login, by an account that runs no job, and is shared. Any
other is fetched by the job's account with its own login, and only that user's jobs can read it.
"""

import base64
import contextlib
import json
import os
import re
from pathlib import Path

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.containers.runtime import Image, Runtime, write_state
from caraway.agent.failures import RunFailure
from caraway.agent.runs.setup import Setup
from caraway.agent.scratch import remove_tree
from caraway.agent.software.cache import Key, public
from caraway.language.images import DOCKER_HUB, Reference, parse_reference
from caraway.protocol import SCRATCH, Blame, Container
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.reader import open_regular

FETCH_SECONDS = 4 * 3600
LONGEST_LOGINS = 1 << 20
LONGEST_DESCRIPTION = 4 << 20
NO_LOGINS = b'{"auths": {}}'
LOGIN_FILES = (".config/containers/auth.json", ".apptainer/docker-config.json", ".docker/config.json")
_NETWORK_SETTING = re.compile(r"(?i)(https?|no)_proxy|SSL_CERT_(FILE|DIR)")
_MOUNT_POINTS = ("hosts", "resolv.conf", "hostname", "passwd", "group")


class RegistryImage:
    """One run's image. `puller` is the account that fetches public ones."""

    def __init__(self, setup: Setup, runtime: Runtime, container: Container, puller: Account | None) -> None:
        self.setup = setup
        self.runtime = runtime
        self.container = container
        self.puller = puller
        self.reference = parse_reference(container.image)
        self.prefix = f"{runtime.name} {self.reference} "  # of its keys, which end in a cluster's id

    def get(self) -> Image:
        """Raises RunFailure, with the registry's words."""
        folder = self._find_cached() or self._fetch()
        account = self.setup.run.account
        assert account
        with account.acting(), open_regular(f"{folder}/image.json") as file:  # a user may have built it
            image = msgspec.json.decode(file.read(LONGEST_DESCRIPTION), type=Image)
        return msgspec.structs.replace(image, path=f"{folder}/root")

    def _find_cached(self) -> str | None:
        """The newest copy, if that is new enough."""
        copies = [
            (int(name.removeprefix(self.prefix)), (part, name))
            for part, _ in (public(""), self.setup.private(""))
            for name in self.setup.cache.names(part, self.prefix)
        ]
        cluster, key = max(copies, default=(0, None))
        return self.setup.find(key) if key and cluster >= self.container.fresh_for else None

    def _fetch(self) -> str:
        name = f"{self.prefix}{self.container.fresh_for}"
        try:
            return self._fetch_into(public(name), NO_LOGINS, self.puller)
        except RunFailure:
            logins = _logins(self.setup, self.reference)
            if not logins or self.setup.run.stopped.is_set():
                raise
        return self._fetch_into(self.setup.private(name), logins, None)

    def _fetch_into(self, key: Key, logins: bytes, builder: Account | None) -> str:
        def build(folder: str, account: Account) -> None:
            state = f"{folder}/state"
            with account.acting():
                os.mkdir(state, 0o700)
                write_state(f"{state}/logins.json", logins)
                command = self.runtime.pull(
                    self.reference, f"{folder}/root", state, f"{state}/logins.json", account
                )
            result = self.setup.execute(
                command.words,
                environment=_network_settings(is_trusted=builder is not None) | command.environment,
                seconds=FETCH_SECONDS,
                directory=state,
                account=account,
                capture_output=True,
            )
            if result.status != 0:
                raise self._failure(result.log_end if result.status else "it took too long")
            remove_tree(state)
            with account.acting():
                image = self.runtime.describe(f"{folder}/root", result.output)
                write_state(f"{folder}/image.json", msgspec.json.encode(image))
                _add_mount_points(f"{folder}/root")

        return self.setup.cached(key, f"Fetching its image {self.reference}", build, builder)

    def _failure(self, cause: str) -> RunFailure:
        blame = Blame.UNSURE if "no space left on device" in cause.lower() else Blame.JOB
        reason = f"Cannot fetch the image '{self.container.image}': {cause}"
        return RunFailure(reason, HoldCode.InvalidDockerImage, blame=blame)


def _add_mount_points(root: str) -> None:
    """Each that is missing would cost every start a mount for each of the other files in /etc."""
    with contextlib.suppress(OSError):
        os.makedirs(f"{root}/etc", exist_ok=True)
        if not os.path.islink(f"{root}/etc"):
            for name in set(_MOUNT_POINTS).difference(os.listdir(f"{root}/etc")):
                Path(root, "etc", name).touch()


def _network_settings(is_trusted: bool) -> dict[str, str]:
    """The agent's proxies and certificates. A job's account is not shown a proxy's password."""
    settings = {name: text for name, text in os.environ.items() if _NETWORK_SETTING.fullmatch(name)}
    return {name: text for name, text in settings.items() if is_trusted or "@" not in text}


def _logins(setup: Setup, reference: Reference) -> bytes | None:
    """The job's logins, as a Docker config.json: from its variables, or else its account's own."""
    run = setup.run
    assert run.account and run.folder
    variables = run.spec.environment
    for prefix in ("APPTAINER", "SINGULARITY"):
        if password := variables.get(f"{prefix}_DOCKER_PASSWORD"):
            pair = f"{variables.get(f'{prefix}_DOCKER_USERNAME', '')}:{password}"
            key = "https://index.docker.io/v1/" if reference.registry == DOCKER_HUB else reference.registry
            return json.dumps({"auths": {key: {"auth": base64.b64encode(pair.encode()).decode()}}}).encode()
    if named := variables.get("REGISTRY_AUTH_FILE"):
        paths = [os.path.join(run.directory, named.replace(SCRATCH, run.folder))]
    else:
        paths = [f"{run.account.home}/{name}" for name in LOGIN_FILES] if run.account.home else []
    for path in paths:
        with contextlib.suppress(OSError), run.account.acting(), open_regular(path) as file:
            if reference.registry.encode() in (text := file.read(LONGEST_LOGINS)):
                return text
    return None
