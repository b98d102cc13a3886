"""One cgroup, with the same interface on both versions."""

import abc
import contextlib
import os
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

LONGEST_FILE = 16384
ONLY_ENTERABLE = 0o711  # so that no other account can open a folder, and hold its lock


class CpuCounters(NamedTuple):
    """The kernel counts the total exactly. It only samples the two parts, which give the proportion."""

    seconds: float
    user: int
    system: int


class Cgroup(abc.ABC):
    """Files have the kernel's names, such as "pids.max". They stay open, since each run needs several."""

    version: ClassVar[int]
    join_file: ClassVar[str]  # writing "0" to it moves the writer in

    def __init__(self, paths: Mapping[str, str]) -> None:
        self.paths = dict(paths)  # its folder, for each controller that it has
        self.folders = list(dict.fromkeys(paths.values()))
        others = (path for controller, path in paths.items() if controller != "devices")
        self._folders_but_for_devices = list(dict.fromkeys(others)) or self.folders
        self.is_reusable = True  # cleared by whoever leaves something in it that the next run must not get
        self.usual_weight = 1.0  # for set_cpu_weight, of the run that has it
        self.process_limit = 0  # of the run that has it. Zero if there is none
        self.closed_devices: frozenset[int] = frozenset()
        self._descriptors: dict[tuple[str, int, str], int] = {}
        self._values: dict[str, str] = {}
        self._cpu_before = CpuCounters(0, 0, 0)
        self._cpu_seconds = (0.0, 0.0)

    @property
    def name(self) -> str:
        return os.path.basename(self.folders[0])

    def has(self, controller: str) -> bool:
        return controller in self.paths

    def child(self, name: str) -> Self:
        """The cgroup of that name beneath this one. It need not exist."""
        return type(self)({controller: f"{path}/{name}" for controller, path in self.paths.items()})

    def create(self) -> None:
        try:
            for folder in self.folders:
                os.mkdir(folder)
        except OSError:
            self.remove()
            raise

    def remove(self) -> bool:
        """Remove it, with any that a job made beneath it. False if it still has a process."""
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
        removed = [remove_folder(folder) for folder in self.folders]
        return all(removed)

    def file(self, name: str) -> str:
        """The path of one of its files."""
        controller = name.partition(".")[0]
        return f"{self.paths.get(controller, self.folders[0])}/{name}"

    def read(self, name: str) -> str:
        return os.pread(self._open(name, os.O_RDONLY), LONGEST_FILE, 0).decode()

    def read_counts(self, name: str) -> dict[str, int]:
        """A file with a name and a number on each line, such as "memory.stat"."""
        return {key: int(value) for key, value in map(str.split, self.read(name).splitlines())}

    def write(self, name: str, value: object) -> None:
        os.write(self._open(name, os.O_WRONLY), str(value).encode())

    def set(self, name: str, value: object) -> None:
        """Write a setting, unless it has that value from an earlier call, as it may when it is reused."""
        text = str(value)
        if self._values.get(name) != text:
            self.write(name, text)
            self._values[name] = text

    def _open(self, name: str, flags: int, folder: str = "") -> int:
        descriptor = self._descriptors.get((name, flags, folder))
        if descriptor is None:
            path = f"{folder}/{name}" if folder else self.file(name)
            descriptor = self._descriptors[name, flags, folder] = os.open(path, flags)
        return descriptor

    def join(self, with_devices: bool = True) -> None:
        """Move this process in. It must have one thread. On v1, each hierarchy takes a move of its own."""
        for folder in self.folders if with_devices else self._folders_but_for_devices:
            os.write(self._open(self.join_file, os.O_WRONLY, folder), b"0")

    def members(self) -> list[int]:
        """Its living processes, and those of any cgroup beneath it."""
        return members_of(self.folders[0])

    def cpu_seconds(self) -> tuple[float, float]:
        """The user and system time of all that has been in it since `reset_cpu_seconds`, living or not.

        Their sum is exact, and neither goes down from one call to the next.
        """
        now, before = self._cpu_counters(), self._cpu_before
        total = now.seconds - before.seconds
        user_part = now.user - before.user
        system_part = now.system - before.system
        least_user, least_system = self._cpu_seconds
        system = total * system_part / max(user_part + system_part, 1)
        system = max(min(system, total - least_user), least_system)
        self._cpu_seconds = max(total - system, least_user), system
        return self._cpu_seconds

    def reset_cpu_seconds(self) -> None:
        self._cpu_before = self._cpu_counters()
        self._cpu_seconds = (0.0, 0.0)

    def was_refused_a_process(self) -> bool:
        return self.has("pids") and self.read_counts("pids.events")["max"] > 0

    @abc.abstractmethod
    def _cpu_counters(self) -> CpuCounters: ...

    @abc.abstractmethod
    def is_empty(self) -> bool: ...

    @abc.abstractmethod
    def kill(self) -> None:
        """Send SIGKILL to every member, frozen or not. Repeat it until the cgroup is empty."""

    @abc.abstractmethod
    def freeze(self) -> bool:
        """Stop every member, in a way that none can notice or undo. False if the kernel cannot."""

    @abc.abstractmethod
    def thaw(self) -> None: ...

    @abc.abstractmethod
    def set_cpu_weight(self, cores: float) -> None:
        """When its siblings want the processors too, give it time in proportion to `cores`."""


def subtree(folder: str) -> list[str]:
    """A cgroup's folder and all beneath it, parents first."""
    found = [folder]
    for path in found:
        with contextlib.suppress(OSError):  # it has just gone
            if os.stat(path).st_nlink > 2:  # which spares most of them a listing
                with os.scandir(path) as entries:
                    found += [entry.path for entry in entries if entry.is_dir()]
    return found


def own_members_of(folder: str) -> list[int]:
    """The processes that are directly in a cgroup. The file is opened each time, since v1 caches the list."""
    try:
        with open(f"{folder}/cgroup.procs", "rb", buffering=0) as file:
            pids = map(int, file.readall().split())
    except OSError:
        return []
    return [pid for pid in pids if pid]  # one in another pid namespace is listed as 0


def members_of(folder: str) -> list[int]:
    return [pid for path in subtree(folder) for pid in own_members_of(path)]


def remove_folder(folder: str) -> bool:
    for path in reversed(subtree(folder)):
        try:
            os.rmdir(path)
        except FileNotFoundError:
            pass
        except OSError:
            return False
    return True
