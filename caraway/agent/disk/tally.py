"""Counting the disk space that a run takes."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from caraway.agent.accounts import Account

FILES_A_STEP = 200
BLOCKS_A_KB = 2  # st_blocks counts 512 bytes
LONGEST_PATH = 900  # characters, of up to four bytes each. The kernel takes 4,096 bytes
MOST_ANCHORS = 300  # each takes a descriptor and a Python frame


class Tally(NamedTuple):
    kb: int = 0  # as allocated, so a sparse file's holes do not count
    files: int = 0  # and folders


def count(folder: str, held_open: Iterable[os.stat_result] = ()) -> Iterator[Tally]:
    """Yield the running total after every few files, so that the caller can pause. The last is the whole.

    A file with several names counts once, as does one that is `held_open` after its deletion.
    """
    blocks = 0
    files = 0
    seen: set[int] = set()
    for source in (held_open, _contents(folder)):
        for found in source:
            if found.st_nlink != 1 and not stat.S_ISDIR(found.st_mode):
                if found.st_ino in seen:
                    continue
                seen.add(found.st_ino)
            blocks += found.st_blocks
            files += 1
            if files % FILES_A_STEP == 0:
                yield Tally(blocks // BLOCKS_A_KB, files)
    yield Tally(blocks // BLOCKS_A_KB, files)


def _contents(top: str) -> Iterator[os.stat_result]:
    """All that is beneath a folder, on its file system. The job may be changing it meanwhile."""
    with contextlib.suppress(OSError):
        yield from _beneath(top, os.lstat(top), None, MOST_ANCHORS)


def _beneath(
    top: str, expected: os.stat_result, anchor: int | None, anchors: int
) -> Iterator[os.stat_result]:
    """Paths are relative to `anchor`. Where they grow too long for the kernel, a folder becomes the next."""
    waiting = [(top, expected)]
    while waiting:
        path, folder = waiting.pop()
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=anchor)
        except OSError:
            continue
        try:
            if not os.path.samestat(os.fstat(descriptor), folder):  # a link has taken a parent's place
                continue
            if len(path) > LONGEST_PATH and anchors:
                yield from _beneath(".", folder, descriptor, anchors - 1)
                continue
            for name, found in _entries(descriptor):
                if found.st_dev == folder.st_dev:
                    yield found
                    if stat.S_ISDIR(found.st_mode):
                        waiting.append((f"{path}/{name}", found))
        except OSError:
            continue
        finally:
            os.close(descriptor)


def _entries(folder: int) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                found = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            yield entry.name, found


def deleted_but_open(pids: Iterable[int], account: Account, folder: str) -> Iterator[os.stat_result]:
    """The files on the folder's file system that no folder lists, and these processes have open to write."""
    try:
        device = os.stat(folder).st_dev
    except OSError:
        return
    for pid in pids:
        # Root needs CAP_SYS_PTRACE to read another's descriptors, and may lack it
        with account.acting():
            found = _deleted_files_of(pid)
        yield from (file for file in found if file.st_dev == device and not file.st_nlink)


def _deleted_files_of(pid: int) -> list[os.stat_result]:
    found = []
    with contextlib.suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{number}"
            with contextlib.suppress(OSError):
                # The name is read first, since a file server may be slow to answer a stat
                if os.readlink(link).endswith(" (deleted)") and os.lstat(link).st_mode & stat.S_IWUSR:
                    found.append(os.stat(link))
    return found
