"""The spool's folders, and the guard on what is written to them.

uploads/ID/               input files, by the names or absolute paths that the jobs know them by
outputs/SUBMISSION/JOB/   files/, stdout, stderr, and `work`: the bundle that an evicted run left
outputs/SUBMISSION/JOB/undelivered   see undelivered.py
outputs/SUBMISSION/JOB.stdin/   what `caraway run` has sent it: see standard_input.py
errands/ID                an agent request's bundle or piece of a file, on its way between two machines
pool.json                 whose spool it is: see spool_mark.py
set-aside/DATE/           folders that an older database had no rows for. Only an admin deletes them
"""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from django.core.files.storage import default_storage

from caraway.errors import BadInput, CarawayError
from caraway.protocol import Destination
from caraway.transfer.bundles import Entry, FileError, Item, trying_to
from caraway.transfer.writer import DRAFT, flush, land, write_file
from scheduler import clock_steps
from scheduler.config import knobs
from scheduler.models import Job

AGENT_REQUESTS = "errands"
"""The area for the bytes that go with agent requests."""
_CHECK_DISK_EVERY_BYTES = 16 << 20
_BLOCK_BYTES = 4096


class SpoolFull(CarawayError):
    def __init__(self) -> None:
        super().__init__("The server's spool has no room left. Try again later, or tell an admin.")


class TooLarge(CarawayError):
    """The files would pass a configured limit on size."""


def area(name: str) -> Path:
    """A folder or file at the top of the spool."""
    return Path(default_storage.path(name))


def numbered(name: str) -> list[int]:
    """The ids that have a folder in that area."""
    folder = area(name)
    return [int(entry) for entry in os.listdir(folder) if entry.isdigit()] if folder.exists() else []


def upload_folder(upload_id: int) -> Path:
    return area("uploads") / str(upload_id)


def outputs_folder(job: Job) -> Path:
    return area("outputs") / str(job.submission_id) / job.label


def agent_request_file(agent_request_id: int) -> Path:
    return area(AGENT_REQUESTS) / str(agent_request_id)


def inside(folder: Path, path: str) -> Path:
    """The path as if the folder were the root. The spool holds no links, so nothing leads out of it."""
    return folder / posixpath.normpath(f"/{path}").lstrip("/")


def listing(folder: Path) -> dict[str, int]:
    """The size of each file below the folder, by its relative path. Drafts come and go, and are left out."""
    found = {}
    for inner, _, names in os.walk(folder):
        for name in names:
            if not name.startswith(DRAFT):
                path = f"{inner}/{name}"
                with contextlib.suppress(FileNotFoundError):
                    found[path.removeprefix(f"{folder}/")] = os.path.getsize(path)
    return dict(sorted(found.items()))


def retention_seconds() -> float | None:
    """How long a finished submission's files are kept. None: until their owner deletes them."""
    return knobs().days_in_seconds("SPOOL_RETENTION_DAYS")


def expires_at(finished_at: float | None) -> float | None:
    """When the files of a submission that ended then are deleted, if they ever are."""
    if finished_at is None:
        return None
    seconds = retention_seconds()
    return None if seconds is None else finished_at + seconds


def has_expired(finished_at: float | None) -> bool:
    if finished_at is None:
        return False
    seconds = retention_seconds()
    return seconds is not None and finished_at < clock_steps.ago(seconds)


class _DiskGuard:
    """Raises SpoolFull before a write would use the reserve of the disk, which the database may share."""

    def __init__(self) -> None:
        self._granted = 0.0

    def take(self, size: int) -> None:
        if size > self._granted:
            area("").mkdir(parents=True, exist_ok=True)
            spare = shutil.disk_usage(area("")).free - knobs().number("RESERVED_SPOOL_MB") * 2**20
            if size > spare:
                raise SpoolFull
            self._granted = min(spare, size + _CHECK_DISK_EVERY_BYTES)
        self._granted -= size


def keep(items: Iterable[Item], destination: Destination) -> None:
    """Unpack a bundle's items. All are on disk when this returns, and none is in its place if it raises."""
    guard = _DiskGuard()

    def guarded() -> Iterator[Item]:
        for entry, pieces in items:
            guard.take(entry.size + _BLOCK_BYTES)
            yield Entry(entry.kind, entry.raw_name, entry.size, entry.mode), pieces

    with _translating_errors(destination.folder):
        land(guarded(), destination, secrets.token_hex(8), durable=True)


def write(path: Path, pieces: Iterable[bytes], durable: bool, offset: int = 0) -> None:
    """Write a file from the offset on. With no offset, replace all that it holds."""
    guard = _DiskGuard()

    def guarded() -> Iterator[bytes]:
        for piece in pieces:
            guard.take(len(piece))
            yield piece

    with _translating_errors(str(path.parent)):
        write_file(str(path), path.name, guarded(), 0 if offset else os.O_TRUNC, 0o600, offset)
        if durable:
            with trying_to("write", path.name):
                flush(str(path))


@contextlib.contextmanager
def _translating_errors(folder: str) -> Iterator[None]:
    """Raise a failed write as SpoolFull, or as BadInput that does not show the server's path."""
    try:
        yield
    except FileError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SpoolFull from error
        raise BadInput(str(error).replace(f"{folder}/", "")) from error
