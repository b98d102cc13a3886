"""The spool's folders, and the guard on what is written to them.

uploads/ID/               input files, by the names or absolute paths that the jobs know them by
outputs/SUBMISSION/JOB/   files/, stdout, stderr, and `work`: the bundle that an evicted run left
outputs/SUBMISSION/JOB/undelivered   see undelivered.py
outputs/SUBMISSION/JOB.stdin/   what `caraway run` has sent it: see standard_input.py
agent requests/ID                a bundle or a piece of a file, on its way between two machines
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
from caraway.transfer.bundles import Entry, FileTrouble, Item, trying_to
from caraway.transfer.writer import DRAFT, flush, land, write_file
from scheduler import clock_steps
from scheduler.config import knobs
from scheduler.models import Job

_LOOK_EVERY_BYTES = 16 << 20
_BLOCK_BYTES = 4096


class SpoolFull(CarawayError):
    def __init__(self) -> None:
        super().__init__("The server's spool has no room left. Try again later, or tell an admin.")


class TooLarge(CarawayError):
    """Past a stated limit of size."""


def area(name: str) -> Path:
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
    return area("errands") / str(agent_request_id)


def inside(folder: Path, path: str) -> Path:
    """The path as if the folder were the root. The spool holds no links, so nothing leads out of it."""
    return folder / posixpath.normpath(f"/{path}").lstrip("/")


def listing(folder: Path) -> dict[str, int]:
    """The size of each file below the folder, by its relative path. Drafts come and go, and are left out."""
    found = {}
    for inner, _, names in os.walk(folder):
        for name in names:
            if not name.startswith(DRAFT):
                with contextlib.suppress(FileNotFoundError):
                    found[f"{inner}/{name}"[len(str(folder)) + 1 :]] = os.path.getsize(f"{inner}/{name}")
    return dict(sorted(found.items()))


def retention_seconds() -> float | None:
    """None: files are kept until their owner deletes them."""
    return knobs().days_in_seconds("SPOOL_RETENTION_DAYS")


def expires_at(finished_at: float | None) -> float | None:
    """Given when a submission ended."""
    if finished_at is None or (seconds := retention_seconds()) is None:
        return None
    return finished_at + seconds


def has_expired(finished_at: float | None) -> bool:
    if finished_at is None or (seconds := retention_seconds()) is None:
        return False
    return finished_at < clock_steps.ago(seconds)


class _Room:
    """Keeps some of the disk free, since the database may be on it too."""

    def __init__(self) -> None:
        self._granted = 0.0

    def take(self, size: int) -> None:
        if size > self._granted:
            area("").mkdir(parents=True, exist_ok=True)
            spare = shutil.disk_usage(area("")).free - knobs().number("RESERVED_SPOOL_MB") * 2**20
            if size > spare:
                raise SpoolFull
            self._granted = min(spare, size + _LOOK_EVERY_BYTES)
        self._granted -= size


def keep(items: Iterable[Item], destination: Destination) -> None:
    """All of the files are on disk when this returns, and none is in its place if it raises."""
    room = _Room()

    def fitting() -> Iterator[Item]:
        for entry, pieces in items:
            room.take(entry.size + _BLOCK_BYTES)
            yield Entry(entry.kind, entry.raw_name, entry.size, entry.mode), pieces

    with _explained(destination.folder):
        land(fitting(), destination, secrets.token_hex(8), durable=True)


def write(path: Path, pieces: Iterable[bytes], durable: bool, offset: int = 0) -> None:
    """From the offset on, or else in place of all that the file holds."""
    room = _Room()

    def fitting() -> Iterator[bytes]:
        for piece in pieces:
            room.take(len(piece))
            yield piece

    with _explained(str(path.parent)):
        write_file(str(path), path.name, fitting(), 0 if offset else os.O_TRUNC, 0o600, offset)
        if durable:
            with trying_to("write", path.name):
                flush(str(path))


@contextlib.contextmanager
def _explained(folder: str) -> Iterator[None]:
    try:
        yield
    except FileTrouble as trouble:
        if trouble.errno in (errno.ENOSPC, errno.EDQUOT):
            raise SpoolFull from trouble
        raise BadInput(str(trouble).replace(f"{folder}/", "")) from trouble
