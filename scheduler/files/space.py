"""How much of the spool each user has filled, and the limit on that.

A transfer is charged under the writer's lock, after its files have arrived and before they take their place.
So transfers that overlap cannot together pass the limit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

from django.db import transaction
from django.db.models import F, Sum
from django.db.models.functions import Greatest

from caraway.transfer.bundles import Item
from scheduler.config import knobs
from scheduler.db import writing
from scheduler.files import spool
from scheduler.models import Job, KeptOutputs, Upload

NEARLY_FULL = 0.8
TOO_FULL_TO_START = 0.9  # the rest is for the outputs of the jobs that are running by then
_UNCHECKED_BYTES = 2**20  # a smaller transfer is compared with the limit only at its end


def used_by(owner_id: int) -> int:
    """The bytes of a user's uploads and kept outputs."""
    uploaded = Upload.objects.filter(owner=owner_id).aggregate(total=Sum("size", default=0))
    kept = KeptOutputs.objects.filter(submission__owner=owner_id).aggregate(total=Sum("size", default=0))
    return int(uploaded["total"] + kept["total"])


def limit() -> float:
    """The bytes that each user may keep."""
    return knobs().number("MAX_SPOOL_MB_PER_OWNER") * 2**20


def warnings_for(owner_id: int) -> list[str]:
    """What to tell a user who submits jobs whose outputs the spool is to keep, if their space is short."""
    share = used_by(owner_id) / limit()
    if share < NEARLY_FULL:
        return []
    return [
        f"Your files take {share:.0%} of your room on the server, and from {TOO_FULL_TO_START:.0%} your jobs "
        "are held before they start. The Account page deletes those that you are done with."
    ]


def reason_not_to_start(owner_id: int) -> str:
    """Why a job should not run only to lose its outputs for lack of space. Empty if it may run."""
    share = used_by(owner_id) / limit()
    if share < TOO_FULL_TO_START:
        return ""
    return (
        f"It was not started, since its outputs might not fit: its owner's files take {share:.0%} of their "
        "room on the server (MAX_SPOOL_MB_PER_OWNER). Delete some on the Account page, and release it."
    )


class Allowance:
    """Counts one transfer against its owner's limit. `freed` is the size of the files that it replaces.

    `record` adds bytes to the owner's account. It is called with the writer's lock, and may refuse them.
    """

    def __init__(self, owner_id: int, record: Callable[[int], None], freed: int = 0) -> None:
        self._owner_id = owner_id
        self._record = record
        self._freed = freed
        self._taken = 0
        self._charged = 0

    @cached_property
    def _free_at_first(self) -> float:
        return limit() - used_by(self._owner_id)

    def take(self, size: int) -> None:
        """Count bytes as they arrive. Raises TooLarge early if they cannot fit."""
        self._taken += size
        if size and self._taken > _UNCHECKED_BYTES:
            _require_fit(self._taken - self._freed, self._free_at_first)

    def free(self, size: int) -> None:
        """Count a further file that the transfer replaces."""
        self._freed += size

    def charge(self) -> None:
        """Charge the owner for all that was taken, or raise TooLarge."""
        growth = self._taken - self._freed
        if growth > 0:
            with writing():
                _require_fit(growth, limit() - used_by(self._owner_id))
                self._record(growth)
            self._charged = growth

    def settle(self, growth: int) -> None:
        """Correct the charge to what the transfer has really added."""
        if growth != self._charged:
            with writing():
                self._record(growth - self._charged)

    def items(self, items: Iterable[Item]) -> Iterator[Item]:
        """Pass a bundle's items through, counting each and charging at the end."""
        for entry, pieces in items:
            self.take(entry.size)
            yield entry, pieces
        self.charge()

    def pieces(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Pass bytes through, counting each piece and charging at the end."""
        for piece in pieces:
            self.take(len(piece))
            yield piece
        self.charge()


def _require_fit(size: int, free: float) -> None:
    if size > free:
        raise spool.TooLarge(
            f"These files would pass the limit of {limit() / 2**20:,g} MB in the spool for one user "
            "(MAX_SPOOL_MB_PER_OWNER). The Account page deletes the files of finished submissions."
        )


@contextmanager
def keeping_outputs(job: Job) -> Iterator[Allowance]:
    """Whatever the block does to the job's folder is charged to its owner, even if the block raises."""
    folder = spool.outputs_folder(job)
    before = sum(spool.listing(folder).values())
    allowance = Allowance(job.owner_id, partial(charge, job), before)
    try:
        yield allowance
    finally:
        allowance.settle(sum(spool.listing(folder).values()) - before)


def charge(job: Job, change: int) -> None:
    """Add to the bytes that the job's submission keeps beside its uploads."""
    with writing():
        kept = KeptOutputs.objects.filter(submission=job.submission_id)
        if not kept.update(size=Greatest(F("size") + change, 0)):
            KeptOutputs.objects.create(submission_id=job.submission_id, size=max(change, 0))


def delete_on_commit(job: Job, path: Path) -> None:
    """Delete a file of the job's folder, if it is there, and give its owner the room back."""
    if path.exists():
        charge(job, -path.stat().st_size)
        transaction.on_commit(partial(path.unlink, missing_ok=True))
