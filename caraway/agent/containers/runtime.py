"""What the agent asks of a container runtime, and the terms in which it asks."""

import csv
import io
import os
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import msgspec

from caraway.agent.accounts import Account
from caraway.language.images import Kind, Reference
from caraway.loopback import is_loopback

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Image(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An image that is ready on this machine. A run's record stores it, so a new field needs a default."""

    runtime: str = ""
    path: str = ""  # a folder, or a .sif file
    # What a registry says of it. With no command, Apptainer's own runscript is used
    entrypoint: list[str] = []
    command: list[str] = []
    environment: dict[str, str] = {}


class Bind(NamedTuple):
    """A file or folder of the machine, shown in the container."""

    source: str
    target: str
    is_read_only: bool = False

    def flag(self) -> str:
        """In the syntax that both runtimes have from Docker, which is a line of CSV."""
        fields = ["type=bind", f"source={self.source}", f"destination={self.target}"]
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow([*fields, "ro"] if self.is_read_only else fields)
        return f"--mount={line.getvalue()}"


@dataclass
class Enclosure:
    """One container, less the command that runs in it."""

    image: str
    account: Account
    state: str  # a folder of the account's for the runtime's own files. Its tmp and var_tmp are the job's
    binds: list[Bind]
    directory: str  # as the container sees it
    has_network: bool = True
    has_gpus: bool = False
    has_terminal: bool = False


class Command(NamedTuple):
    words: list[str]
    environment: dict[str, str]


class Runtime(ABC):
    """Its methods make commands and run none. Call them while acting as the account that will run those."""

    name: ClassVar[str]
    needs_folder: ClassVar[bool]  # a .sif file has to be unpacked for it

    def __init__(self, program: str) -> None:
        self.program = program
        self.search_path = f"{os.path.dirname(program)}:{SYSTEM_PATH}"

    def attributes(self, version: str) -> dict[str, bool | int | str]:
        """What a machine with this runtime advertises."""
        kinds = [kind for kind in Kind if kind is not Kind.SIF or not self.needs_folder or self.unsquashfs]
        return dict.fromkeys(["HasContainer", "HasDocker", *(kind.machine_attribute for kind in kinds)], True)

    @property
    def unsquashfs(self) -> str | None:
        return shutil.which("unsquashfs", path=self.search_path)

    @abstractmethod
    def version(self, state: str, account: Account) -> Command:
        """The command that prints the runtime's version. Even that needs a home and a user's name."""

    @abstractmethod
    def pull(self, reference: Reference, root: str, state: str, logins: str, account: Account) -> Command:
        """The command that unpacks an image as the new folder `root`. `logins` is a Docker config.json."""

    @abstractmethod
    def describe(self, root: str, output: bytes) -> Image:
        """What the registry said of the image that `pull` has unpacked, given that command's output."""

    @abstractmethod
    def run(self, enclosure: Enclosure, words: list[str]) -> Command:
        """The command that runs these words in the container."""

    def _as_own_root(self, script: str, *words: str) -> list[str]:
        """Run a script in a user namespace, where the account is root with no more rights, and may mount."""
        unshare = shutil.which("unshare", path=SYSTEM_PATH) or "unshare"
        return [unshare, "--map-root-user", "--mount", "/bin/sh", "-ec", script, self.name, *words]


def write_state(path: str | Path, data: str | bytes) -> None:
    """Write a file anew. A job may have left a link in its place, or a pipe that would never open."""
    Path(path).unlink(missing_ok=True)
    with open(path, "xb") as file:
        file.write(os.fsencode(data))


def ids_of(account: Account) -> tuple[int, int]:
    return account.credentials[:2] if account.credentials else (os.geteuid(), os.getegid())


def back_to(account: Account) -> list[str]:
    """Flags with which `unshare` turns the root of a user namespace into the account again."""
    uid, gid = ids_of(account)
    return [f"--map-user={uid}", f"--map-group={gid}", "--"]


def passwd_line(account: Account, home: str) -> str:
    uid, gid = ids_of(account)
    return f"{account.name.replace(' ', '')}:x:{uid}:{gid}::{home}:/bin/sh\n"


def allows_http(reference: Reference) -> bool:
    """As in Docker, only a registry on this machine may do without TLS."""
    registry = reference.registry
    return is_loopback(registry[1:].partition("]")[0] if registry[0] == "[" else registry.partition(":")[0])
