"""Carries out a plan, as far as it still holds.

Only a cycle makes new claims, and cycles never overlap: a hand-over just renews one. So slots, limits and
quotas have at least the room that the snapshot showed. Machines, slots and jobs need a second look.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from caraway.protocol.hold_codes import HoldCode
from scheduler import db, signals
from scheduler.db.prepared import Prepared
from scheduler.execution.placement import next_jobs, place
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, ledger
from scheduler.models import Machine, Run, Slot
from scheduler.negotiation.planner.plan import Eviction, Match
from scheduler.negotiation.planner.snapshot import Shape, Snapshot
from scheduler.negotiation.snapshots import Site

ACTOR = "negotiator"
CHUNK = 500
_STANDARD = ("cpus", "memory", "disk")
_TERMS = ("cpus", "memory_mb", "disk_kb", "resources", "devices", "ad")

_open_slots = Prepared(
    lambda keys: Slot.objects.filter(
        id__in=keys, retired=False, machine__in=Machine.objects.present().filter(mode=Machine.Mode.ON)
    ).values_list("id", *_TERMS)
)


class Starter:
    def __init__(self, site: Site, snapshot: Snapshot) -> None:
        self._site = site
        self._charged = {shape.id: shape.submitter for shape in snapshot.shapes}

    def start(self, book: Ledger, matches: Sequence[Match]) -> int:
        """Start jobs for matches that come grouped by shape. Any that fall through are planned again."""
        slots = self._unchanged({match.slot for match in matches})
        book.read_seats({slot.machine_id for slot in slots.values()})
        devices, started = _free_devices(slots), 0
        for shape, alike in groupby(matches, key=lambda match: match.shape):
            valid = [match for match in alike if match.slot in slots]
            submitter = self._charged[shape]
            for match, job in zip(valid, next_jobs(book, shape, len(valid)), strict=False):
                slot, taken = slots[match.slot], match.resources
                place(
                    book,
                    job,
                    self._site.machines[slot.machine_id],
                    slot,
                    cpus=taken["cpus"],
                    memory_mb=taken["memory"],
                    disk_kb=taken["disk"],
                    resources={name: amount for name, amount in taken.items() if name not in _STANDARD},
                    devices={
                        name: list(islice(free, int(taken[name])))
                        for name, free in devices[slot.id].items()
                        if taken.get(name)
                    },
                    limits=match.limits,
                    group=submitter.group,
                    user=submitter.user,
                    weight=match.weight,
                    machine_rank=match.machine_rank,
                )
                started += 1
        if started < len(matches):
            book.wake(signals.NEGOTIATE)
        return started

    def _unchanged(self, keys: set[int]) -> dict[int, Slot]:
        rows = self._site.rows
        return {
            key: rows[key]
            for key, *terms in _open_slots(keys)
            if terms == [getattr(rows[key], name) for name in _TERMS]
        }


def _free_devices(slots: dict[int, Slot]) -> dict[int, dict[str, Iterator[str]]]:
    """A device that is declared twice can be given to two jobs."""
    free = {key: {name: list(ids) for name, ids in slot.devices.items()} for key, slot in slots.items()}
    if with_devices := [key for key, slot in slots.items() if slot.devices]:
        for key, held in Run.objects.open().filter(slot__in=with_devices).values_list("slot", "devices"):
            for name, ids in held.items():
                for device in ids:
                    if device in free[key].get(name, ()):
                        free[key][name].remove(device)
    return {key: {name: iter(ids) for name, ids in each.items()} for key, each in free.items()}


def in_chunks(matches: Sequence[Match]) -> list[list[Match]]:
    """Each shape's together, still in the order in which its jobs get them."""
    by_shape = defaultdict(list)
    for match in matches:
        by_shape[match.shape].append(match)
    return list(db.chunks((match for each in by_shape.values() for match in each), CHUNK))


def recharge(shapes: Sequence[Shape]) -> None:
    """Charge these shapes' runs to their present submitters, which hand-overs then copy."""
    for shape in shapes:
        group, user = shape.submitter
        with db.writing():
            Run.objects.unended().filter(shape=shape.id).update(group=group, user=user)


def evict(evictions: Sequence[Eviction]) -> int:
    evicted = 0
    for chunk in db.chunks(evictions, CHUNK):
        reasons = {eviction.run: eviction.reason for eviction in chunk}
        with ledger(ACTOR) as book:
            for job, run in book.load_runs(Run.objects.filter(id__in=reasons)):
                if not run.stopping:
                    lifecycle.evict(book, job, reasons[run.id])
                    evicted += 1
    return evicted


def hold(shape: int, fault: str) -> None:
    """Hold the waiting jobs of a shape that cannot be matched."""
    held = CHUNK
    while held == CHUNK:
        with ledger(ACTOR) as book:
            jobs = next_jobs(book, shape, CHUNK)
            for job in jobs:
                lifecycle.hold(book, job, f"The job cannot be matched. {fault}", HoldCode.JobPolicyUndefined)
        held = len(jobs)
