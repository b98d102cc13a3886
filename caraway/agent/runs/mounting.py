"""Making a mount namespace in which some of the machine's folders are replaced. It needs root, and blocks."""

import contextlib
import errno
import functools
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from caraway.agent.accounts import Account
from caraway.agent.scratch import PRIVATE
from caraway.agent.supervisor import namespaces

T = TypeVar("T")

MOST_LINKS = 40
IN_MEMORY = ""  # in place of a name in the scratch folder: a new tmpfs
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@functools.cache
def reason_unavailable() -> str:
    """Why this agent cannot make such namespaces, found by trying. Empty if it can."""
    if os.geteuid() != 0:
        return "the agent is not root"
    try:
        _on_a_new_thread(_try_namespace)
    except OSError as error:
        cause = error.strerror or error
        return f"the agent cannot make a mount namespace, as in a container that is not privileged ({cause})"
    return ""


def _try_namespace() -> None:
    root = os.stat("/")
    with contextlib.ExitStack() as stack:
        namespaces.unshare()
        namespaces.enter(_closing(stack, namespaces.open_own()))
        if not os.path.samestat(root, os.stat("/")):
            raise OSError("it is in a chroot")
        namespaces.mount_tmpfs(_closing(stack, os.open("/dev", _FOLDER)))


def make_namespace(
    account: Account, scratch: str, private: Mapping[str, str], kept: Iterable[str]
) -> tuple[int, list[int]]:
    """Return descriptors of a new namespace, and of a nameless file in each tmpfs, by which to measure that.

    None is of a folder, since another job could name a path through it: /proc/self/fd/7/secret.

    `private` gives each folder's name in the scratch folder, by its real path. The `kept` paths, which lie
    beneath them, still lead where they do on the machine.
    """

    def make() -> tuple[int, list[int]]:
        namespaces.unshare()
        with contextlib.ExitStack() as stack:
            _Mounter(stack, account).mount_all(private, scratch, kept)
            in_memory = (path for path, name in private.items() if name == IN_MEMORY)
            probes = [_closing(stack, os.open(path, os.O_TMPFILE | os.O_WRONLY, 0)) for path in in_memory]
            return namespaces.open_own(), [os.dup(probe) for probe in probes]

    return _on_a_new_thread(make)


def real_folder(path: str, account: Account) -> str:
    """Where a folder that is to be replaced really is. Raises OSError if a user has led it astray.

    With a link from ~/.cache to /etc, a job would get an /etc of its own making, and `su` would believe it.
    """
    real, names, is_trusted, links = "/", path.split("/"), True, 0
    while names:
        step = os.path.normpath(os.path.join(real, names.pop(0)))
        status = os.lstat(step)
        if not stat.S_ISLNK(status.st_mode):
            real = step
            continue
        links += 1
        if links > MOST_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        target = os.readlink(step)
        # A link that is swapped for another while it is read has a new ctime
        is_trusted &= status.st_uid == 0 and os.lstat(step).st_ctime_ns == status.st_ctime_ns
        real = "/" if target.startswith("/") else real
        names[:0] = target.split("/")
    if account.credentials and not is_trusted and os.lstat(real).st_uid != account.credentials[0]:
        raise OSError(errno.EPERM, "a link that is not root's leads to a folder that is not the job's")
    return real


def _on_a_new_thread(work: Callable[[], T]) -> T:
    """So that no thread which does other work is left in a job's namespace."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


class _Mounter:
    """Makes one job's mounts, as root.

    The job's inputs, and other processes of its account, can put links in its scratch folder. So nothing in
    there is reached by a path of several parts, and no link there is followed.
    """

    def __init__(self, stack: contextlib.ExitStack, account: Account) -> None:
        self._stack = stack
        self._account = account

    def mount_all(self, private: Mapping[str, str], scratch: str, kept: Iterable[str]) -> None:
        # Every source is opened before the first mount can cover it
        sources = self._open_kept(kept)
        scratch_folder = self._open(scratch, _FOLDER)
        for path, name in private.items():
            sources.pop(path, None)
            if name != IN_MEMORY:
                is_shared = os.stat(path).st_mode & stat.S_ISVTX
                mode = 0o1777 if is_shared else 0o700
                sources[path] = self._make_folders(scratch_folder, name, _is_the_jobs(name), mode)
        mounted: list[str] = []
        for path in sorted({*private, *sources}):
            cover = next((folder for folder in reversed(mounted) if is_beneath(path, folder)), "")
            source = sources.get(path)
            if cover in private:
                is_folder = source is None or stat.S_ISDIR(os.fstat(source).st_mode)
                target = self._make_mount_point(cover, path, _is_the_jobs(private[cover]), is_folder)
            elif path in private:
                target = self._open_real(path)
            else:  # it is in a folder that was kept
                continue
            if source is None:
                namespaces.mount_tmpfs(target)
            else:
                namespaces.bind(source, target)
            mounted.append(path)

    def _open_kept(self, paths: Iterable[str]) -> dict[str, int]:
        """Those that the account can reach. A mount must not take it past a folder that is closed to it."""
        opened = {}
        with self._account.acting():
            for path in paths:
                with contextlib.suppress(OSError):
                    opened[path] = self._open_real(os.path.realpath(path))
        return opened

    def _open_real(self, path: str) -> int:
        """Open a path that had no link in it, and refuse it if it has been given one since."""
        descriptor = self._open(path, os.O_PATH)
        if os.readlink(f"/proc/self/fd/{descriptor}") != path:
            raise OSError(errno.ELOOP, f"{path} has been replaced by a link")
        return descriptor

    def _make_mount_point(self, cover: str, path: str, is_the_jobs: bool, is_folder: bool) -> int:
        top = self._open(cover, _FOLDER)
        relative = path.removeprefix(f"{cover}/")
        if is_folder:
            return self._make_folders(top, relative, is_the_jobs)
        parents, name = os.path.split(relative)
        parent = self._make_folders(top, parents, is_the_jobs)
        return self._open(name, os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, parent)

    def _make_folders(self, folder: int, relative: str, is_the_jobs: bool, last_mode: int = 0o755) -> int:
        """Open a folder beneath another, and make those on the way that are missing."""
        names = [name for name in relative.split("/") if name]
        for depth, name in enumerate(names, 1):
            try:
                os.mkdir(name, dir_fd=folder)
            except FileExistsError:
                folder = self._open(name, _FOLDER, folder)
                continue
            folder = self._open(name, _FOLDER, folder)
            os.fchmod(folder, last_mode if depth == len(names) else 0o755)
            if is_the_jobs and self._account.credentials:
                os.fchown(folder, *self._account.credentials[:2])
        return folder

    def _open(self, path: str, flags: int, folder: int | None = None) -> int:
        return _closing(self._stack, os.open(path, flags, 0o644, dir_fd=folder))


def _is_the_jobs(name: str) -> bool:
    """Folders that may serve another run stay root's, so a job can change them only by adding files."""
    return name != IN_MEMORY and not is_beneath(name, PRIVATE)


def _closing(stack: contextlib.ExitStack, descriptor: int) -> int:
    stack.callback(os.close, descriptor)
    return descriptor


def is_beneath(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")
