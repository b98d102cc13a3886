"""The system calls for namespaces, which Python 3.11 lacks. Most of them need root."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

CLONE_NEWNS = 0x20000
PR_SET_NO_NEW_PRIVS = 38
MS_NOSUID = 0x2
MS_NODEV = 0x4
MS_BIND = 0x1000
MS_REC = 0x4000
MS_SLAVE = 0x80000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mount.argtypes = [ctypes.c_char_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_char_p]


def _checked(result: int) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))


def unshare() -> None:
    """Move this thread to a copy of its namespace. It gets the host's later mounts, and passes none back."""
    _checked(_libc.unshare(CLONE_NEWNS))
    _checked(_libc.mount(None, b"/", None, MS_REC | MS_SLAVE, None))


def open_own() -> int:
    """A descriptor of this thread's namespace, which lasts while that is open or a process is in it."""
    return os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)


def enter(namespace: int) -> None:
    """Move this thread to the root folder of a namespace. No other thread may share its working folder."""
    _checked(_libc.setns(namespace, CLONE_NEWNS))


def join(namespace: int) -> None:
    """Move this process, which has one thread, into a namespace of any kind."""
    _checked(_libc.setns(namespace, 0))


def forgo_privileges() -> None:
    """From here on, no setuid program gives this process or its children any more rights."""
    _checked(_libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))


@contextlib.contextmanager
def inside(namespace: int) -> Iterator[None]:
    """Have this process, which has one thread, in the namespace for a moment, so a child is born there."""
    home = open_own()
    try:
        enter(namespace)
        yield
    finally:
        enter(home)
        os.close(home)


def bind(source: int, target: int) -> None:
    """Show one open file or folder in place of another. Unlike a path, neither can be swapped for a link."""
    _checked(_libc.mount(_path_of(source), _path_of(target), None, MS_BIND | MS_REC, None))


def mount_tmpfs(target: int) -> None:
    _checked(_libc.mount(b"tmpfs", _path_of(target), b"tmpfs", MS_NOSUID | MS_NODEV, b"mode=1777"))


def _path_of(descriptor: int) -> bytes:
    return b"/proc/self/fd/%d" % descriptor
