"""Taking a finished build from the account that made it, so that jobs can read it and cannot change it."""

import ctypes
import errno
import os
import stat

BLOCK_BYTES = 512  # the unit of st_blocks
_libc = ctypes.CDLL(None, use_errno=True)


def seal(folder: str, builder_uid: int) -> int:
    """Make a folder the agent's and read-only, put it on disk, and return the bytes that it takes.

    A folder is taken before it is listed, so that no process of the builder can swap an entry for a link.
    """
    sizes: dict[int, int] = {}  # by inode, since hard links share theirs
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        status = os.lstat(path)
        if status.st_ino in sizes:
            continue
        if status.st_uid != builder_uid:  # such as a hard link to a file that the builder may not read
            raise OSError(errno.EPERM, f"'{os.path.relpath(path, folder)}' belongs to another account")
        sizes[status.st_ino] = status.st_blocks * BLOCK_BYTES
        _take(path, status)
        if stat.S_ISDIR(status.st_mode):
            waiting += [f"{path}/{name}" for name in os.listdir(path)]
    _sync_file_system(folder)
    return sum(sizes.values())


def _take(path: str, status: os.stat_result) -> None:
    if status.st_uid != os.geteuid():
        os.lchown(path, os.geteuid(), os.getegid())
    if not stat.S_ISLNK(status.st_mode):
        is_executable = stat.S_ISDIR(status.st_mode) or status.st_mode & 0o111
        os.chmod(path, 0o555 if is_executable else 0o444)


def _sync_file_system(folder: str) -> None:
    """One call, where syncing each of a build's many files would take minutes."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if _libc.syncfs(descriptor) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)
