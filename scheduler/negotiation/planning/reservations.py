"""Keeps room for wide jobs, which a stream of small ones would otherwise pass for ever."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from scheduler.negotiation.planning.matching import fits
from scheduler.negotiation.planning.plan import Cause, Refusal
from scheduler.negotiation.planning.shares import Standing
from scheduler.negotiation.planning.snapshot import Reservation, Run, Slot
from scheduler.negotiation.planning.table import Line, Table


def honour(table: Table) -> list[Reservation]:
    """Start the jobs whose reserved room is free, and keep the rest of it. Returns what is still owed."""
    owed = []
    for reservation in table.snapshot.reservations:
        line = table.lines.get(reservation.shape)
        if line is None or reservation.slot not in line.homes:
            continue
        slot, jobs = table.slots[reservation.slot], min(reservation.jobs, line.left)
        with table.guarding(line.shape):
            while jobs and _redeem(table, line, slot):
                jobs -= 1
            if jobs and (reservation.preempting or table.standing(line)):
                needs = line.suitor.verdict(slot).requests if slot.partitionable else slot.total
                table.inventory.kept[slot.id][line.shape.id] = {
                    n: amount * jobs for n, amount in needs.items()
                }
                owed.append(replace(reservation, jobs=jobs))
    return owed


def _redeem(table: Table, line: Line, slot: Slot) -> bool:
    match = table.inventory.terms(line.suitor, slot, table.inventory.free[slot.id])
    if match is None or not table.shares.standing(line.submitter, match.weight, match.limits):
        return False
    table.start(line, match)
    return True


def reserve(table: Table, owed: list[Reservation]) -> None:
    """One slot at a time for a shape. It is kept until a job starts there, though the claim may weaken."""
    plan = table.plan
    standing = {r.shape: r for r in owed if not r.preempting and table.lines[r.shape].left}
    taken = {reservation.slot for reservation in [*plan.reservations, *standing.values()]}
    starts = _Starts(table)
    for claim, line in table.by_standing():
        key = line.shape.id
        if plan.refusals[key].cause == Cause.PREEMPTING:
            continue
        reservation, since = standing.get(key), line.shape.passed_since
        if reservation is None:
            passed_on = starts.passing(line, claim)
            if next(passed_on, None) is None:
                continue
            since = table.now if since is None else max(since, line.shape.waiting_since)
            if table.now - since >= table.policy.reserve_after:
                reservation = _choose(table, line, taken)
        if reservation is None:
            plan.refusals[key] = replace(plan.refusals[key], passed_since=since)
        else:
            taken.add(reservation.slot)
            plan.reservations.append(reservation)
            machine = table.slots[reservation.slot].machine
            plan.refusals[key] = Refusal(Cause.RESERVED, machine, passed_since=since)


class _Starts:
    """The runs on partitionable slots, this plan's among them, by submitter and size, latest first."""

    def __init__(self, table: Table) -> None:
        self._table = table
        runs = [(slot.id, run) for slot in table.slots.values() for run in slot.runs]
        for match, turn in table.placed:
            name = table.shapes[match.shape].submitter
            run = Run(0, match.shape, name, match.resources, match.weight, started=table.now, turn=turn)
            runs.append((match.slot, run))
        self._alike: defaultdict[int, list[tuple[int, Run]]] = defaultdict(list)
        for slot, run in sorted(runs, key=lambda pair: -pair[1].started):
            if table.slots[slot].partitionable:
                self._alike[run.shape].append((slot, run))
        self._standings = {
            shape: table.shares.standing(runs[0][1].submitter, runs[0][1].weight, {})
            for shape, runs in self._alike.items()
        }

    def passing(self, line: Line, claim: Standing) -> Iterator[Run]:
        """Smaller jobs with less claim that have started, where it would fit, while it waited."""
        for shape, runs in self._alike.items():
            theirs, own = self._standings[shape], runs[0][1].submitter == line.submitter
            if shape == line.shape.id or (theirs and theirs <= claim and not own):
                continue
            for slot, run in runs:
                if run.started < line.shape.waiting_since:
                    break
                if slot in line.homes and (not own or run.turn > line.turn):
                    if fits(line.suitor.verdict(self._table.slots[slot]).requests, run.resources):
                        break
                    yield run


def _choose(table: Table, line: Line, taken: set[int]) -> Reservation | None:
    """The slot that should clear soonest. How long a job has run is the best guess at how long it will."""

    def wait(slot: Slot) -> tuple[float, int]:
        needs, free = line.suitor.verdict(slot).requests, dict(table.inventory.free[slot.id])
        age = 0.0
        for run in sorted(slot.runs, key=lambda run: -run.started):
            if fits(needs, free):
                break
            age = table.now - run.started
            for name, amount in run.resources.items():
                free[name] = free.get(name, 0) + amount
        return age, slot.id

    slots = (table.slots[key] for key in line.homes - taken)
    best = min((slot for slot in slots if slot.partitionable), key=wait, default=None)
    return best and Reservation(best.id, line.shape.id)
