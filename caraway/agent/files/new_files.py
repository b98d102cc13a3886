"""What a job has made or changed in its scratch folder. Call these with the rights of the job's account."""

import contextlib
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from caraway.agent.scratch import OWN_FILES
from caraway.errors import BadInput
from caraway.protocol import CREDENTIALS_FOLDER, MOST_LEFT_BEHIND
from caraway.transfer import bundles, reader

Snapshot = dict[str, tuple[int, int] | None]
"""By path in the scratch folder: a file's time and size, or None for a folder."""

_LEFT_OUT = (-1, -1)  # in a snapshot, marks a folder
_LONGEST_SHOWN = 300


class NewFile(NamedTuple):
    name: str
    status: os.stat_result | None
    """Of what it leads to, if it is a link. None for a link to nothing."""

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)

    @property
    def is_regular(self) -> bool:
        return self.status is not None and stat.S_ISREG(self.status.st_mode)


def _walk(scratch: str, into_folders: bool, left_out: Collection[str] = ()) -> Iterator[NewFile]:
    """Yield files, links, and folders that are empty or cannot be entered. The top folder's come first."""
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(os.path.join(scratch, folder)) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            if not folder:
                raise
            yield NewFile(folder, None)
            continue
        if folder and not entries:
            yield NewFile(folder, _status(os.path.join(scratch, folder)))
        inner = []
        for entry in entries:
            name = os.path.join(folder, entry.name)
            if not folder and _is_credential(entry):
                continue
            if name in OWN_FILES or name in left_out:
                continue
            if entry.is_dir(follow_symlinks=False):
                inner.append(name)
            else:
                yield NewFile(name, _status(entry.path))
        if into_folders:
            waiting += reversed(inner)


def _is_credential(entry: os.DirEntry[str]) -> bool:
    """Whether it is the folder of the job's credentials, or the link to its proxy."""
    target = os.readlink(entry.path) if entry.is_symlink() else entry.name
    return target.partition("/")[0] == CREDENTIALS_FOLDER


def without_credentials(files: Iterable[reader.Found], scratch: str) -> Iterator[reader.Found]:
    """Even a job that lists its whole folder does not send its credentials on."""
    folder = f"{scratch}/{CREDENTIALS_FOLDER}/"
    return (found for found in files if not f"{found.path}/".startswith(folder))


def _status(path: str) -> os.stat_result | None:
    with contextlib.suppress(OSError):
        return os.stat(path)
    return None


def _stamp(found: NewFile) -> tuple[int, int] | None:
    return (found.status.st_mtime_ns, found.status.st_size) if found.status and found.is_regular else None


def note_inputs(scratch: str) -> Snapshot:
    """Snapshot the inputs. They are dated back a little, so a change within one clock tick still shows."""
    earlier = time.time_ns() - 2 * 10**9
    snapshot: Snapshot = {}
    for found in _walk(scratch, into_folders=True):
        path = os.path.join(scratch, found.name)
        os.utime(path, ns=(earlier, earlier))
        snapshot[found.name] = _stamp(NewFile(found.name, os.stat(path)))
    return snapshot


def leave_out(before: Snapshot, folders: Collection[str]) -> None:
    """Have nothing in these folders count as new, since they stand for such as /tmp."""
    before |= dict.fromkeys(folders, _LEFT_OUT)


def changed_since(before: Snapshot, scratch: str, into_folders: bool) -> Iterator[NewFile]:
    left_out = {name for name, stamp in before.items() if stamp == _LEFT_OUT}
    for found in _walk(scratch, into_folders, left_out):
        if found.name not in before or before[found.name] != _stamp(found):
            yield found


def to_send(before: Snapshot, scratch: str, with_folders: bool) -> list[str]:
    """The names of the files that come back from a job that lists no outputs."""
    new = changed_since(before, scratch, with_folders)
    return [found.name for found in new if _can_be_sent(found, os.path.join(scratch, found.name))]


def _can_be_sent(found: NewFile, path: str) -> bool:
    """False for an oddity in a folder, such as a virtual environment's links, which is left out."""
    if found.is_regular and "/" not in found.name:
        return True
    try:
        bundles.check_name(found.name)
        if found.is_folder:
            return not os.path.islink(path)
        if found.is_regular:
            reader.open_regular(path).close()
    except (BadInput, OSError):
        return False
    return found.is_regular


def left_behind(before: Snapshot, scratch: str, sent: Collection[str]) -> list[str]:
    """The first few new files and links that are neither among the paths `sent`, nor below one."""
    paths = {os.path.relpath(os.path.join(scratch, path), scratch) for path in sent}
    if "." in paths:
        return []
    names = (
        bundles.printable(found.name)[:_LONGEST_SHOWN]
        for found in changed_since(before, scratch, into_folders=True)
        if not _is_within(found.name, paths) and _holds_work(found, os.path.join(scratch, found.name))
    )
    return list(islice(names, MOST_LEFT_BEHIND + 1))


def _holds_work(found: NewFile, path: str) -> bool:
    """Whether a user could miss it. An empty folder, a pipe or a socket is no loss."""
    return found.is_regular or found.status is None or os.path.islink(path)


def _is_within(name: str, paths: Collection[str]) -> bool:
    while name and name not in paths:
        name = os.path.dirname(name)
    return bool(name)
