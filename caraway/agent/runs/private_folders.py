"""Giving a job folders of its own in place of the machine's, such as /tmp, in a mount namespace.

Each is kept in the job's scratch folder, so it counts as the job's disk and is deleted with the rest. The
exception is /dev/shm, which is a new tmpfs: it counts as the job's memory, and goes with its last process.
"""

import asyncio
import contextlib
import errno
import functools
import itertools
import os
from dataclasses import dataclass, field

from caraway.agent.accounts import Account
from caraway.agent.failures import RunFailure, failing_as
from caraway.agent.files import new_files
from caraway.agent.runs import mounting
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.mounting import IN_MEMORY, is_beneath
from caraway.agent.scratch import PRIVATE, TEMPORARY_VARIABLES, ScratchSpace, is_ours
from caraway.agent.supervisor.client import Launch
from caraway.clock import steady_time
from caraway.protocol import Capability, MachineSettings
from caraway.protocol.hold_codes import HoldCode

CAPABILITY = "Private folders"
FOR_SLOT_UIDS = {"/tmp": f"{PRIVATE}/tmp", "/dev/shm": IN_MEMORY}
SPARES = "spares"  # in the scratch space, and closed to jobs, which could otherwise plant files in a /tmp
REUSE_SECONDS = 2.0  # no longer, since on some hosts a namespace does not get later mounts


def capability(settings: MachineSettings) -> Capability | None:
    """A warning for the machine's page, if jobs that should have folders of their own will not."""
    is_wanted = os.geteuid() == 0 or settings.mount_under_scratch or settings.private_dev_shm
    if is_wanted and (reason := mounting.reason_unavailable()):
        return Capability(error=f"Jobs share the machine's /tmp and /dev/shm, since {reason}.")
    return None


def names_in_scratch(run: Run) -> dict[str, str]:
    """Where each folder of MOUNT_UNDER_SCRATCH is kept. As in HTCondor, /var/tmp is in var/tmp."""
    home = run.account and run.account.home
    paths = (home + path[1:] if home and path[0] == "~" else path for path in run.spec.mount_under_scratch)
    names = (os.path.normpath(path).lstrip("/") for path in paths if path[0] == "/")
    return {f"/{name}": name for name in names if name}


@dataclass
class _Namespace:
    descriptor: int
    probes: list[int]  # descriptors of a file in each tmpfs
    # The rest is for reuse. `holder` is the PRIVATE folder, if the agent made it and it has nothing else
    holder: os.stat_result | None = None
    mount_points: dict[str, int] = field(default_factory=dict)  # at the top of each folder in the holder
    free_inodes: list[int] = field(default_factory=list)  # of each tmpfs, when new
    scratch_root: str = ""
    expires_at: float = field(default_factory=lambda: steady_time() + REUSE_SECONDS)
    spare_path: str = ""  # of the holder, between runs

    def can_serve_again(self, scratch: str) -> bool:
        if steady_time() >= self.expires_at or not self.has_holder_at(f"{scratch}/{PRIVATE}"):
            return False
        if any(_has_more_than(f"{scratch}/{name}", count) for name, count in self.mount_points.items()):
            return False
        return self.count_free_inodes() == self.free_inodes

    def has_holder_at(self, path: str) -> bool:
        """The job could have put a link, or a folder of its own, in the holder's place."""
        return self.holder is not None and os.path.samestat(os.lstat(path), self.holder)

    def count_free_inodes(self) -> list[int]:
        return [os.fstatvfs(probe).f_ffree for probe in self.probes]


def _has_more_than(folder: str, count: int) -> bool:
    with os.scandir(folder) as entries:
        return any(itertools.islice(entries, count, None))


class PrivateFolders:
    """A namespace costs more than a trivial job, so one that a slot's uid left untouched serves its next run.

    A mount follows its folder, so the PRIVATE folder is simply moved from one scratch folder to the next.
    """

    def __init__(self, space: ScratchSpace) -> None:
        self._space = space
        self._in_use: dict[int, _Namespace] = {}  # by run
        self._spare: dict[Account, _Namespace] = {}
        self._serials = itertools.count()

    def enclose(self, launch: Launch, run: Run) -> None:
        """Have the program start with the folders that are to be its own. It blocks, and raises RunFailure.

        Call `release` once the program has ended, or will not start.
        """
        has_slot_uid = run.spec.account is None and launch.account.credentials is not None
        if not (has_slot_uid or run.spec.mount_under_scratch or run.settings.private_dev_shm):
            return
        private = _choose(run, has_slot_uid)
        if not private:
            return
        assert run.folder
        if "/tmp" in private and "/tmp" in names_in_scratch(run):  # as in HTCondor
            unset = [name for name in TEMPORARY_VARIABLES if launch.environment.get(name) == run.folder]
            launch.environment |= dict.fromkeys(unset, "/tmp")
        if run.files:
            new_files.leave_out(run.files.before, private.values())
        kept = _needed(launch, run, private)
        is_usual = has_slot_uid and not (kept or run.spec.mount_under_scratch)
        with failing_as(HoldCode.FailedToCreateProcess, f"Cannot give the job its own {', '.join(private)}"):
            namespace = self._take_spare(launch.account, run.folder) if is_usual else None
            namespace = namespace or _make(launch.account, run.folder, private, kept, is_usual)
        self._in_use[run.spec.id] = namespace
        launch.namespace = namespace.descriptor

    def _take_spare(self, account: Account, scratch: str) -> _Namespace | None:
        spare = self._spare.pop(account, None)
        if spare is None:
            return None
        if steady_time() < spare.expires_at and spare.scratch_root == os.path.dirname(scratch):
            with contextlib.suppress(OSError):  # a job that is started again has its files there
                os.rename(spare.spare_path, f"{scratch}/{PRIVATE}")
                spare.spare_path = ""
                return spare
        self._discard(spare)
        return None

    async def release(self, run: Run) -> None:
        """Keep the run's namespace for the next, or end it. Files in its /tmp stay in its scratch folder."""
        namespace = self._in_use.pop(run.spec.id, None)
        if namespace and not self._keep(namespace, run):
            await asyncio.to_thread(self._discard, namespace)

    def _keep(self, namespace: _Namespace, run: Run) -> bool:
        with contextlib.suppress(OSError):
            is_untouched = run.folder and namespace.can_serve_again(run.folder)
            if run.account and is_untouched and is_ours(namespace.scratch_root):
                namespace.spare_path = f"{namespace.scratch_root}/{SPARES}/{next(self._serials)}"
                os.rename(f"{run.folder}/{PRIVATE}", namespace.spare_path)
                if namespace.has_holder_at(namespace.spare_path):
                    return self._spare.setdefault(run.account, namespace) is namespace
        return False

    async def expire(self) -> None:
        """End the spare namespaces that no run came for."""
        for account, spare in self._spare.copy().items():
            if steady_time() >= spare.expires_at and (taken := self._spare.pop(account, None)):
                await asyncio.to_thread(self._discard, taken)

    def _discard(self, namespace: _Namespace) -> None:
        for descriptor in (*namespace.probes, namespace.descriptor):
            os.close(descriptor)
        if namespace.spare_path and is_ours(namespace.scratch_root):
            self._space.remove_folder(namespace.spare_path)


def _choose(run: Run, has_slot_uid: bool) -> dict[str, str]:
    """By real path, the folders to replace, each with its name in the scratch folder.

    As in HTCondor, one that the machine lacks is skipped.
    """
    if mounting.reason_unavailable():
        return {}
    private = dict(_for_slot_uids()) if has_slot_uid else {}
    if run.settings.private_dev_shm:
        private |= _existing({"/dev/shm": IN_MEMORY})
    assert run.account
    for path, name in names_in_scratch(run).items():
        if os.path.isdir(path):
            with failing_as(HoldCode.FailedToCreateProcess, f"Cannot give the job its own {path}"):
                private[mounting.real_folder(path, run.account)] = name
    if run.spec.directory and (directory := os.path.realpath(run.directory)) in private:
        if has_slot_uid:
            reason = f"A job under a slot's uid has its own {directory}. Submit it from another folder"
            raise RunFailure(reason, HoldCode.IwdError, errno.EPERM)
        del private[directory]  # or all that the job writes in its working folder would be lost
    return private


@functools.cache
def _for_slot_uids() -> dict[str, str]:
    return _existing(FOR_SLOT_UIDS)


def _existing(folders: dict[str, str]) -> dict[str, str]:
    return {os.path.realpath(path): name for path, name in folders.items() if os.path.isdir(path)}


def _needed(launch: Launch, run: Run, private: dict[str, str]) -> set[str]:
    """What the job needs from beneath its private folders, besides its scratch folder."""
    software = (entry.path for entry in run.software)
    named = {run.directory, launch.command[0], *launch.needed, *software}
    outside = [path for path in named if not is_beneath(f"{path}/", run.folder or "")]
    paths = {*map(os.path.normpath, outside), *map(_real_path, outside)}
    return {path for path in paths if any(is_beneath(path, folder) for folder in private)}


def _real_path(path: str) -> str:
    return _remembered_real_path(path, steady_time() // REUSE_SECONDS)


@functools.lru_cache(maxsize=256)
def _remembered_real_path(path: str, _period: float) -> str:
    return os.path.realpath(path)


def _make(
    account: Account, scratch: str, private: dict[str, str], kept: set[str], is_usual: bool
) -> _Namespace:
    is_reusable = is_usual and not os.path.lexists(f"{scratch}/{PRIVATE}")
    root = os.path.dirname(scratch)
    namespace = _Namespace(*mounting.make_namespace(account, scratch, private, {*kept, root}))
    if is_reusable:
        with contextlib.suppress(OSError):
            os.makedirs(f"{root}/{SPARES}", 0o700, exist_ok=True)
            on_disk = (name for name in private.values() if name != IN_MEMORY)
            namespace.mount_points = {name: len(os.listdir(f"{scratch}/{name}")) for name in on_disk}
            namespace.free_inodes = namespace.count_free_inodes()
            namespace.scratch_root = root
            namespace.holder = os.lstat(f"{scratch}/{PRIVATE}")
    return namespace
