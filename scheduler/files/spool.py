"""The spool's folders, and the guard on what is written to them.

uploads/ID/               input files, by the names or absolute paths that the jobs know them by
outputs/SUBMISSION/JOB/   files/, stdout, stderr, and `work`: the bundle that an evicted run left
errands/ID                a bundle or a piece of a file, on its way between two machines
"""

from __future__ import annotations

import errno
import posixpath
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from django.core.files.storage import default_storage

from scheduler.configuration import knobs
from scheduler.errors import CarawayError
from scheduler.models import Job
from scheduler.transfer.bundles import Item

_LOOK_EVERY_BYTES = 16 << 20


class SpoolFull(CarawayError):
    def __init__(self) -> None:
        super().__init__("The server's spool has no room left. Try again later, or tell an admin.")


class TooLarge(CarawayError):
    """Past a stated limit of size."""


def area(name: str) -> Path:
    return Path(default_storage.path(name))


def upload_folder(upload_id: int) -> Path:
    return area("uploads") / str(upload_id)


def outputs_folder(job: Job) -> Path:
    return area("outputs") / str(job.submission_id) / job.label


def errand_file(errand_id: int) -> Path:
    return area("errands") / str(errand_id)


def inside(folder: Path, path: str) -> Path:
    """The path as if the folder were the root. The spool holds no links, so nothing leads out of it."""
    return folder / posixpath.normpath(f"/{path}").lstrip("/")


class Room:
    """Keeps some of the disk free, since the database may be on it too."""

    def __init__(self) -> None:
        self._reserve = knobs().number("RESERVED_SPOOL_MB") * 2**20
        self._granted = 0.0
        area("").mkdir(parents=True, exist_ok=True)

    def take(self, size: int) -> None:
        if size > self._granted:
            spare = shutil.disk_usage(area("")).free - self._reserve
            if size > spare:
                raise OSError(errno.ENOSPC, "No space left in the server's spool")
            self._granted = min(spare, size + _LOOK_EVERY_BYTES)
        self._granted -= size

    def for_pieces(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self.take(len(piece))
            yield piece

    def for_items(self, items: Iterable[Item]) -> Iterator[Item]:
        for entry, pieces in items:
            self.take(entry.size + 4096)
            yield entry, pieces
