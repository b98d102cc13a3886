"""Writing the items of a bundle to their places, with whatever rights the calling thread has."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable

from caraway.protocol import Destination
from caraway.transfer.bundles import Item, Kind, trying_to
from caraway.transfer.reader import refuse_own_terminal

DRAFT = ".caraway-draft-"
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW


def remapped(name: str, remaps: dict[str, str]) -> str:
    """Apply transfer_output_remaps to a name. A folder's remap also applies to what is in it."""
    head = name if remaps else ""
    while head:
        if target := remaps.get(head):
            whole = target + os.path.basename(head) if target.endswith("/") else target
            return whole + name[len(head) :]
        head = os.path.dirname(head)
    return name


def write_file(
    path: str, shown: str, pieces: Iterable[bytes], flags: int, mode: int, offset: int = 0
) -> None:
    """Write the pieces, making any missing folder. A FileError names the file as `shown`.

    An error in getting the pieces is raised as it is, so it is not taken for an error in writing.
    """
    with trying_to("write", shown):
        try:
            descriptor = refuse_own_terminal(os.open(path, _WRITING | flags, mode))
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(path, _WRITING | flags, mode)
    try:
        if offset:
            with trying_to("write", shown):
                os.lseek(descriptor, offset, os.SEEK_SET)
        for piece in pieces:
            with trying_to("write", shown):
                rest = memoryview(piece)
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
    finally:
        with trying_to("write", shown):  # a file server may report a failed write only at close
            os.close(descriptor)


def unpack(items: Iterable[Item], folder: str) -> None:
    """Write the items straight into a new folder, which the caller discards if this fails."""
    for entry, pieces in items:
        name = entry.name
        if entry.kind is Kind.FILE:
            write_file(f"{folder}/{name}", name, pieces, os.O_TRUNC, entry.mode & 0o777 | 0o600)
        elif entry.kind is Kind.FOLDER:
            with trying_to("make the folder", name):
                os.makedirs(f"{folder}/{name}", exist_ok=True)


def land(items: Iterable[Item], destination: Destination, tag: str, durable: bool = False) -> None:
    """Write outputs to their destination, so that no file is replaced until all have arrived whole.

    Each is written as a draft beside its target, and then renamed. `tag` keeps apart the drafts of two
    transfers to one folder. With `durable`, the files are on disk on return.
    """
    drafts: list[tuple[str, str]] = []
    folders: dict[str, str] = {}
    try:
        for entry, pieces in items:
            if entry.kind in (Kind.FILE, Kind.FOLDER):
                name = remapped(entry.name, destination.remaps)
            elif entry.kind is Kind.STREAM and destination.streams.get(entry.name):
                name = destination.streams[entry.name]
            else:
                continue
            shown = os.path.join(destination.folder, name)
            with trying_to("write", shown):
                if entry.kind is Kind.FOLDER:
                    os.makedirs(shown, exist_ok=True)
                    continue
                path, replaceable = _resolve(shown, folders)
            if entry.offset or not replaceable:
                write_file(path, shown, pieces, 0, 0o666, entry.offset)
                continue
            draft = f"{os.path.dirname(path)}/{DRAFT}{tag}-{len(drafts)}"
            drafts.append((draft, path))
            write_file(draft, shown, pieces, os.O_TRUNC, (entry.mode or 0o666) & 0o777 | 0o600)
        _rename_drafts(drafts, durable)
    except BaseException:
        for draft, _ in drafts:
            with contextlib.suppress(OSError):
                os.unlink(draft)
        raise


def _resolve(shown: str, folders: dict[str, str]) -> tuple[str, bool]:
    """The real path, and whether what is there may be replaced, as /dev/null may not.

    `folders` caches the real paths of folders.
    """
    folder, name = os.path.split(shown)
    if folder not in folders:
        folders[folder] = os.path.realpath(folder)
    path = os.path.join(folders[folder], name)
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            path = os.path.realpath(path)
            mode = os.stat(path).st_mode
    except FileNotFoundError:
        return path, True
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    return path, stat.S_ISREG(mode)


def _rename_drafts(drafts: list[tuple[str, str]], durable: bool) -> None:
    if durable:
        for draft, path in drafts:
            with trying_to("write", path):
                flush(draft)
    for draft, path in drafts:
        with trying_to("write", path):
            os.replace(draft, path)
    if durable:
        for folder in {os.path.dirname(path) for _, path in drafts}:
            with trying_to("write", folder):
                flush(folder)


def flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
