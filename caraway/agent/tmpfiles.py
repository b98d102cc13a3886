"""Keeping systemd-tmpfiles from deleting the older files of a folder that is in use."""

import contextlib
import fcntl
import os


def exempt_from_ageing(folder: str | os.PathLike[str]) -> int:
    """Lock the folder, so that systemd-tmpfiles skips it, until the returned descriptor is closed."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    with contextlib.suppress(OSError):  # a file server may have no locks
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    return descriptor


def is_in_use(folder: str) -> bool:
    """Whether a live process has exempted the folder."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
