"""Scratch folders: one for each run, private to its account, and deleted afterwards."""

import contextlib
import itertools
import os
import secrets
import subprocess
import tempfile
import threading
from collections.abc import Collection, Mapping
from pathlib import Path

from caraway.agent.accounts import Account
from caraway.agent.tmpfiles import exempt_from_ageing, is_in_use
from caraway.protocol import RunSpec, apps

JOB_AD = ".job.ad"
MACHINE_AD = ".machine.ad"
WRAPPER_ERROR = ".job_wrapper_failure"
PRIVATE = ".private"  # a folder, which holds the /tmp of a job under a slot's uid
CONTAINER_STATE = ".container"  # a folder, which holds a container's /tmp and its runtime's files
TEMPORARY_VARIABLES = ("TMPDIR", "TMP", "TEMP")
FEW_FILES = 100
PLUGIN_FILES = (".transfer_plugin.in", ".transfer_plugin.out")
OWN_FILES = frozenset(
    {
        apps.FOLDER,
        CONTAINER_STATE,
        *PLUGIN_FILES,
        JOB_AD,
        MACHINE_AD,
        WRAPPER_ERROR,
        PRIVATE,
        "_condor_stdout",
        "_condor_stderr",
    }
)


class ScratchSpace:
    """The folder that holds the scratch folders, which is `root`.

    Other accounts can seldom reach the agent's home, so it is made under `parent`. A link in the home lets
    the next agent find it. That deletes all but the folders `in_use`, which are of the runs it takes over.
    """

    def __init__(self, home: Path, parent: Path, in_use: Collection[str] = ()) -> None:
        self.link = home / "scratch"
        self.parent = parent
        self.lock = threading.Lock()
        self.exemption: int | None = None
        self._undeleted: set[str] = set()
        self._old_root = ""
        if in_use and self.link.is_symlink() and is_ours(os.readlink(self.link)):
            self.root = os.readlink(self.link)
            self.exemption = exempt_from_ageing(self.root)
            self._discard_all_but(in_use)
            return
        self.close()  # delete what an earlier agent left
        # If the old root is still there, the disk is broken. The agent starts all the same, to report that
        # and its results
        self._old_root = os.readlink(self.link) if self.link.is_symlink() else ""
        self.root = self._old_root or self._make_root()

    def _discard_all_but(self, in_use: Collection[str]) -> None:
        kept = {os.path.basename(folder) for folder in in_use}
        with contextlib.suppress(OSError):  # a broken disk must not keep the agent from its jobs
            for name in os.listdir(self.root):
                if name.partition(".")[0] not in kept:
                    self.discard(f"{self.root}/{name}")

    def discard(self, path: str) -> None:
        """Free a folder's name at once, if the disk allows, and leave the slow part to `remove_undeleted`."""
        if os.path.dirname(path) != self.root:
            return
        with contextlib.suppress(OSError):
            discarded = f"{self.root}/discarded_{secrets.token_hex(8)}"
            os.rename(path, discarded)
            path = discarded
        self._undeleted.add(path)

    def _make_root(self) -> str:
        self.parent.mkdir(parents=True, exist_ok=True)
        root = tempfile.mkdtemp(prefix="caraway-scratch-", dir=self.parent.resolve())
        self._end_exemption()
        self.exemption = exempt_from_ageing(root)
        os.chmod(root, 0o711)
        self.link.unlink(missing_ok=True)
        self.link.symlink_to(root)
        return root

    def _end_exemption(self) -> None:
        if self.exemption is not None:
            os.close(self.exemption)
            self.exemption = None

    def close(self) -> None:
        self._end_exemption()
        if self.link.is_symlink() and _remove_root(os.readlink(self.link)):
            self.link.unlink()

    def make_folder(self, name: str, account: Account, files: Mapping[str, str] = {}) -> str:
        """Make a folder with these files in it, and give it to the account."""
        with self.lock:
            if self.root == self._old_root or not is_ours(self.root):  # a cleaner may have taken it
                self.root = self._make_root()
        path = f"{self.root}/{name}"
        os.mkdir(path, 0o700)
        try:
            for file_name, text in files.items():
                _write_new(f"{path}/{file_name}", text.encode())
            if account.credentials:
                os.chown(path, *account.credentials[:2])
        except OSError:
            remove_tree(path)
            raise
        return path

    def create(self, spec: RunSpec, account: Account) -> str:
        return self.make_folder(f"run_{spec.id}", account, {JOB_AD: spec.job_ad, MACHINE_AD: spec.machine_ad})

    def remove_folder(self, path: str) -> None:
        """Delete a folder that `make_folder` made. If the disk refuses, `remove_undeleted` tries again.

        Nothing is deleted if the root is not the agent's: a cleaner took it, and someone else its name.
        """
        if is_ours(os.path.dirname(path)):
            with contextlib.suppress(OSError):  # such as no process for rm: the run must still be reported
                if remove_tree(path):
                    return
            if os.path.lexists(path):
                self._undeleted.add(path)

    def remove_undeleted(self) -> None:
        """Try again to delete what the disk refused to, as one that has gone read-only does."""
        if self._old_root and self._old_root != self.root and _remove_root(self._old_root):
            self._old_root = ""
        for path in self._undeleted.copy():
            self._undeleted.discard(path)
            self.remove_folder(path)


def _write_new(path: str, data: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def _remove_root(root: str) -> bool:
    """Delete a root, if it is this agent's. Returns False if the disk refused."""
    # Once it is gone, anyone may take its name. In a copy of a home, it is the original agent's
    if not is_ours(root) or is_in_use(root):
        return True
    return remove_tree(root)


def is_ours(path: str) -> bool:
    try:
        return os.lstat(path).st_uid == os.geteuid()
    except OSError:
        return False


def scratch_environment(path: str) -> dict[str, str]:
    return {
        **dict.fromkeys(("_CONDOR_SCRATCH_DIR", *TEMPORARY_VARIABLES), path),
        "_CONDOR_JOB_AD": f"{path}/{JOB_AD}",
        "_CONDOR_MACHINE_AD": f"{path}/{MACHINE_AD}",
    }


def revoke_access(path: str) -> bool:
    """Take a folder away from the account that had it, in constant time. False if the disk refuses."""
    try:
        if is_ours(os.path.dirname(path)):  # or else the name may lead anywhere
            os.chown(path, os.geteuid(), os.getegid())  # first, or the account could open it up again
            os.chmod(path, 0o700)
    except OSError:
        return False
    return True


def _remove_if_small(path: str) -> bool:
    """Delete a folder of a few files, as most jobs leave, without starting a process. False if it is not."""
    with contextlib.suppress(OSError):
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)  # a job may have left a link
        try:
            with contextlib.suppress(OSError):  # most have only these, which saves listing them
                os.unlink(JOB_AD, dir_fd=folder)
                os.unlink(MACHINE_AD, dir_fd=folder)
                os.rmdir(path)
                return True
            with os.scandir(folder) as entries:
                for entry in itertools.islice(entries, FEW_FILES):
                    os.unlink(entry.name, dir_fd=folder)
        finally:
            os.close(folder)
        os.rmdir(path)
        return True
    return False


def remove_tree(path: str) -> bool:
    """Delete a folder, and follow no link. False if it is still there.

    A large one is left to rm, which copes with any depth.
    """
    if _remove_if_small(path):
        return True
    remove = ["rm", "-rf", "--one-file-system", "--", path]
    if subprocess.run(remove, stderr=subprocess.DEVNULL, check=False).returncode and os.geteuid() != 0:
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], check=False)  # read-only folders
        subprocess.run(remove, check=False)
    return not os.path.lexists(path)
