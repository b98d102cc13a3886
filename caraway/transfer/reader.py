"""Reading files and folders as the items of a bundle, with whatever rights the calling thread has."""

from __future__ import annotations

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from io import FileIO
from typing import NamedTuple

from caraway.protocol import Source
from caraway.transfer.bundles import (
    DEEPEST_NAME,
    PIECE_BYTES,
    Entry,
    FileError,
    Item,
    Kind,
    printable,
    trying_to,
)


class Found(NamedTuple):
    """A file or folder that `walk` has found."""

    entry: Entry
    path: str
    shown: str  # the path as the user knows it
    status: os.stat_result


def refuse_own_terminal(descriptor: int) -> int:
    """Return the descriptor, unless it is /dev/tty, which would give a user the agent's own terminal."""
    status = os.fstat(descriptor)
    if stat.S_ISCHR(status.st_mode) and status.st_rdev == os.makedev(5, 0):
        os.close(descriptor)
        raise OSError(errno.ENXIO, "A job has no terminal")
    return descriptor


def open_path(path: str, flags: int, mode: int = 0o666) -> int:
    """Open a user's path, without waiting on a pipe.

    A link is resolved as text, or one to /proc/self/fd would lead to this process's open files.
    """
    flags |= os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW
    try:
        return _open_in_folder(path, flags, mode)
    except OSError:
        if not os.path.islink(path):
            raise
    return _open_in_folder(os.path.realpath(path), flags, mode)


def _open_in_folder(path: str, flags: int, mode: int) -> int:
    if not _acts_for_another() or path == os.devnull:
        return os.open(path, flags, mode)
    parent, name = os.path.split(path)
    folder = open_folder(parent or ".")
    try:
        return os.open(name or ".", flags, mode, dir_fd=folder)
    finally:
        os.close(folder)


def open_folder(path: str) -> int:
    """An O_PATH descriptor of a user's folder, which the user must be able to reach by its real path.

    A path through /proc/self/fd could lead into another job's folder, which this process has open.
    """
    folder = os.open(os.path.join(path, "."), os.O_PATH | os.O_DIRECTORY)
    try:
        real = os.readlink(f"/proc/self/fd/{folder}") if _acts_for_another() else path
        if real != path and not os.path.samestat(os.stat(real), os.fstat(folder)):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
    except OSError:
        os.close(folder)
        raise
    return folder


def _acts_for_another() -> bool:
    return os.geteuid() != os.getuid()


def open_regular(path: str) -> FileIO:
    file = FileIO(path, opener=open_path)
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "It is not a regular file")
    return file


def read_range(path: str, offset: int, length: int) -> tuple[bytes, int]:
    """The bytes, and the file's size. A negative offset counts from the end."""
    with open_regular(path) as file:
        return read_open_range(file, offset, length)


def read_open_range(file: FileIO, offset: int, length: int) -> tuple[bytes, int]:
    size = os.fstat(file.fileno()).st_size
    start = start_of(offset, size)
    return os.pread(file.fileno(), min(length, size - start), start), size


def start_of(offset: int, size: int) -> int:
    return min(offset, size) if offset >= 0 else max(size + offset, 0)


def walk(source: Source, path: str | None = None) -> Iterator[Found]:
    """Yield a source's files and folders, each folder before its contents.

    `path` is where the source is to be read from, if that is not `source.path`.
    """
    with trying_to("read", source.path):
        path = os.path.realpath(path or source.path)
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode) and not source.name:
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        if not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):
            raise OSError(errno.EINVAL, "It is not a regular file")
    for found in _descend(path, source.path, source.name, status, source.keeps_links):
        if source.program:
            found.entry.mode |= 0o111
        yield found


def _descend(path: str, shown: str, name: str, status: os.stat_result, keeps_links: bool) -> Iterator[Found]:
    """Sockets, pipes and devices inside a folder are left out."""
    if stat.S_ISREG(status.st_mode):
        entry = Entry(Kind.FILE, os.fsencode(name), status.st_size, status.st_mode & 0o777)
        yield Found(entry, path, shown, status)
    elif stat.S_ISLNK(status.st_mode):
        with trying_to("read", shown):
            target = printable(os.readlink(path))
        yield Found(Entry(Kind.LINK, os.fsencode(name), text=target), path, shown, status)
    elif stat.S_ISDIR(status.st_mode):
        with trying_to("read", shown):
            if name.count("/") >= DEEPEST_NAME - 1:
                raise OSError(errno.ENAMETOOLONG, f"It is more than {DEEPEST_NAME} folders deep")
            children = sorted(os.listdir(path))
        if name:
            yield Found(Entry(Kind.FOLDER, os.fsencode(name)), path, shown, status)
        for child in children:
            inner_shown = os.path.join(shown, child)
            with trying_to("read", inner_shown):
                inner, inner_status = _follow(f"{path}/{child}", keeps_links)
            yield from _descend(inner, inner_shown, os.path.join(name, child), inner_status, keeps_links)


def _follow(path: str, keeps_links: bool) -> tuple[str, os.stat_result]:
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode) and not keeps_links:
        path = os.path.realpath(path)
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            raise OSError(errno.ELOOP, "It is a link to a folder, which is followed only if it is listed")
    return path, status


def opened(files: Iterable[Found]) -> Iterator[Item]:
    """Turn found files into items. Each file is open only until the next item is taken."""
    for entry, path, shown, _ in files:
        if entry.kind in (Kind.FOLDER, Kind.LINK):
            yield entry, ()
            continue
        with trying_to("read", shown):
            file = open_regular(path)
        with file:
            yield entry, pieces_of(file, entry.size, shown)


def pieces_of(file: FileIO, size: int, shown: str) -> Iterator[bytes]:
    while size:
        with trying_to("read", shown):
            if not (piece := file.read(min(size, PIECE_BYTES))):
                raise OSError(errno.EIO, "It shrank while it was being read")
        size -= len(piece)
        yield piece


class Allowance:
    """A limit on the bytes of one transfer, which a submit command sets."""

    def __init__(self, most_bytes: int | None, command: str) -> None:
        self._left = most_bytes
        self._command = command

    def spend(self, files: Iterable[Found]) -> Iterator[Found]:
        """Pass the files on, and raise FileError at the first that goes over the limit."""
        for found in files:
            if self._left is not None:
                self._left -= found.entry.size
                if self._left < 0:
                    raise FileError(f"'{found.shown}' takes the job past its {self._command}", errno.EFBIG)
            yield found


def supply(
    sources: Sequence[Source],
    known: Collection[str],
    most_bytes: int | None,
    locate: Callable[[str], str] = str,
) -> Iterator[Item]:
    """The items of a job's inputs: a part for each source, in order.

    A source whose fingerprint is `known` has not changed since the receiver got it, and is only named.
    """
    allowance = Allowance(most_bytes, "max_transfer_input_mb")
    known = set(known)
    for source in sources:
        path = locate(source.path)
        digest = hashlib.blake2b(repr(source).encode(), digest_size=16)
        for entry, _, _, status in allowance.spend(walk(source, path)):
            digest.update(b"%s\0%d %d %d\0" % (entry.raw_name, entry.size, status.st_ino, status.st_ctime_ns))
        fingerprint = digest.hexdigest()
        if fingerprint in known:
            yield Entry(Kind.KNOWN, text=fingerprint), ()
        else:
            yield Entry(Kind.PART, text=fingerprint), ()
            yield from opened(walk(source, path))
