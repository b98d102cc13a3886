"""A job's standard input, which `caraway run` sends to the spool while the job reads it from there.

All of it is kept until the job has ended, so that a job which starts again reads it from the beginning.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from functools import partial
from pathlib import Path

from caraway.errors import BadInput, Conflict
from caraway.transfer import reader
from scheduler import signals, waits
from scheduler.accounts import access
from scheduler.files import space, spool
from scheduler.files.plans import FilePlan
from scheduler.models import Job, User
from scheduler.models.jobs import FINISHED

LARGEST_PIECE = 4 << 20
MOST_UNREAD = 64 << 20  # so that an endless source waits for the job, and does not fill the spool
READ_BYTES = 1 << 20
ROOM_SECONDS = 20


class _Store:
    """The files that hold one job's standard input."""

    def __init__(self, job: Job) -> None:
        self.folder = Path(f"{spool.outputs_folder(job)}.stdin")
        self.data = self.folder / "data"
        self.end_mark = self.folder / "end"  # exists once the last piece has been sent
        self.read_mark = self.folder / "read"  # holds the offset up to which the job has read

    @property
    def size(self) -> int:
        with contextlib.suppress(FileNotFoundError):
            return self.data.stat().st_size
        return 0

    def note_read(self, offset: int) -> None:
        """In place, since ext4 writes a file to disk at once if it was emptied and written again."""
        with open(os.open(self.read_mark, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"%20d" % offset)

    @property
    def has_room(self) -> bool:
        taken = 0
        with contextlib.suppress(FileNotFoundError):
            taken = int(self.read_mark.read_bytes() or 0)
        return self.size - taken < MOST_UNREAD


def add(by: User, job: Job, offset: int, data: bytes, last: bool) -> bool:
    """Store a piece, and return whether there is room for more. A piece that is sent twice is kept once.

    An empty piece that is not the last waits a while for room.
    """
    access.require_control(by, job)
    if job.state in FINISHED:
        raise Conflict(f"Job {job.label} has ended.")
    if data and not FilePlan(job).follows_input:
        raise BadInput(
            f"Job {job.label} takes no standard input from here: it has its own, or is a grid job."
        )
    store = _Store(job)
    size = store.size
    if offset > size:
        raise BadInput(f"The spool has only {size:,} bytes of the standard input of job {job.label}.")
    if new := data[size - offset :]:
        allowance = space.Allowance(job.owner_id, partial(space.charge, job))
        try:
            spool.write(store.data, list(allowance.pieces([new])), durable=False, offset=size)
        finally:
            allowance.settle(store.size - size)
    if last:
        spool.write(store.end_mark, [], durable=False)
    if data or last:
        signals.announce(signals.input_for(job.id))
    elif not store.has_room:
        waits.finish(waits.until(lambda: store.has_room, ROOM_SECONDS, signals.input_for(job.id)), key=add)
    return store.has_room


def discard(by: User, job: Job) -> None:
    """Delete the standard input of a job that has ended."""
    access.require_control(by, job)
    if job.state not in FINISHED:
        raise Conflict(f"Job {job.label} may yet need its standard input.")
    store = _Store(job)
    if size := store.size:
        space.charge(job, -size)
    shutil.rmtree(store.folder, ignore_errors=True)


def read(job: Job, offset: int) -> tuple[bytes, bool]:
    """Some of what has come so far from the offset on, and whether that is the last of it."""
    store = _Store(job)
    is_whole = store.end_mark.exists()  # before the size is read, since the last piece precedes the mark
    data = b""
    size = store.size
    if offset < size:
        data, size = reader.read_range(str(store.data), offset, READ_BYTES)
        was_full = not store.has_room
        store.note_read(offset + len(data))
        if was_full:
            signals.announce(signals.input_for(job.id))
    return data, is_whole and offset + len(data) >= size
