"""The folder where a run's program runs. Call these as the run's account.

The job may see less of the machine than its account does, so no link is followed out of the folder.
"""

import contextlib
import errno
import os
import stat
from itertools import islice
from typing import Literal

from caraway.protocol.reads import MOST_IN_FOLDER, Folder, FolderEntry
from caraway.transfer import reader
from caraway.transfer.bundles import printable


def read_range(top: str, path: str, offset: int, length: int) -> tuple[bytes, int]:
    with reader.open_regular(_real_path(top, path)) as file:
        _real_path(top, f"/proc/self/fd/{file.fileno()}")  # the job may have swapped in a link meanwhile
        return reader.read_open_range(file, offset, length)


def _real_path(top: str, path: str) -> str:
    real = os.path.realpath(os.path.join(top, path))
    if not _is_within(os.path.realpath(top), real):
        raise OSError(errno.EACCES, "It is outside the job's folder")
    return real


def _is_within(top: str, path: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(top, ""))


def listing(top: str, path: str) -> Folder:
    """Folders first, and then by name."""
    folder = reader.open_folder(_real_path(top, path))
    try:
        _real_path(top, pinned := f"/proc/self/fd/{folder}")
        with os.scandir(pinned) as found:
            entries = list(islice(found, MOST_IN_FOLDER + 1))
        real_top = os.path.realpath(top)
        described = [each for entry in entries[:MOST_IN_FOLDER] if (each := _describe(real_top, entry))]
    finally:
        os.close(folder)
    described.sort(key=lambda each: (each.kind != "folder", each.name))
    return Folder(described, len(entries) > MOST_IN_FOLDER)


def _describe(top: str, entry: os.DirEntry[str]) -> FolderEntry | None:
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:  # it has just been deleted
        return None
    if entry.is_symlink() and _is_within(top, os.path.realpath(entry.path)):
        with contextlib.suppress(OSError):
            status = entry.stat()
    name = printable(entry.name)
    kind: Literal["folder", "file", "other"] = "other"
    if name == entry.name and stat.S_ISDIR(status.st_mode):
        kind = "folder"
    elif name == entry.name and stat.S_ISREG(status.st_mode):
        kind = "file"
    return FolderEntry(name, kind, status.st_size if stat.S_ISREG(status.st_mode) else 0, status.st_mtime)
