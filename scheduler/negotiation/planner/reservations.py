"""Keeps room for wide jobs, which a stream of small ones would otherwise pass for ever."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from scheduler.negotiation.planner.job_matcher import fits
from scheduler.negotiation.planner.plan import CAPS, HOPELESS, Cause, Refusal
from scheduler.negotiation.planner.shares import Standing, Tier
from scheduler.negotiation.planner.snapshot import Reservation, Run, Slot
from scheduler.negotiation.planner.state import Backlog, Table


def honour(table: Table) -> list[Reservation]:
    """Start the jobs whose reserved room is free, and keep the rest of it. Returns what is still owed."""
    owed = []
    for reservation in table.snapshot.reservations:
        backlog = table.backlogs.get(reservation.auto_cluster)
        if backlog is None or reservation.slot not in backlog.homes:
            continue
        slot, jobs = table.slots[reservation.slot], min(reservation.jobs, backlog.left)
        with table.guarding(backlog.auto_cluster):
            while jobs and _redeem(table, backlog, slot):
                jobs -= 1
            obstacle = table.obstacle(backlog)
            # Room would be kept in vain while the job waits for a quota, a ceiling or a limit.
            if jobs and (reservation.preempting or not obstacle):
                needs = backlog.matcher.verdict(slot).requests if slot.partitionable else slot.total
                table.inventory.kept[slot.id][backlog.auto_cluster.id] = {
                    n: it * jobs for n, it in needs.items()
                }
            if jobs and (reservation.preempting or not (obstacle and obstacle.cause in HOPELESS)):
                owed.append(replace(reservation, jobs=jobs))
    return [it for it in owed if it.preempting or not _start_elsewhere(table, it)]


def _redeem(table: Table, backlog: Backlog, slot: Slot) -> bool:
    match = table.inventory.terms(backlog.matcher, slot, table.inventory.free[slot.id])
    if match is None or not table.may_start(backlog, match):
        return False
    table.start(backlog, match)
    return True


def _start_elsewhere(table: Table, reservation: Reservation) -> bool:
    backlog = table.backlogs[reservation.auto_cluster]
    with table.guarding(backlog.auto_cluster):
        if backlog.left and (
            match := table.inventory.best(backlog.matcher, partial(table.may_start, backlog))
        ):
            table.start(backlog, match)
            table.inventory.kept[reservation.slot].pop(reservation.auto_cluster, None)
            return True
    return False


@contextmanager
def charged(table: Table, reservations: list[Reservation]) -> Iterator[None]:
    """As if the wide jobs ran already, so that smaller ones leave them their part of each quota and limit."""
    backlogs = [table.backlogs[it.auto_cluster] for it in reservations if not it.preempting]
    for backlog in backlogs:
        table.shares.charge(backlog.submitter, backlog.weight, backlog.limits)
    yield
    for backlog in backlogs:
        table.shares.charge(backlog.submitter, backlog.weight, backlog.limits, -1)


def reserve(table: Table, owed: list[Reservation]) -> None:
    """One slot at a time for an auto-cluster. It is kept until a job starts, though the claim may weaken."""
    plan = table.plan
    standing = {r.auto_cluster: r for r in owed if not r.preempting and table.backlogs[r.auto_cluster].left}
    taken = {reservation.slot for reservation in [*plan.reservations, *standing.values()]}
    starts = _Starts(table)
    claims: list[tuple[Standing | None, Backlog]] = [*table.by_standing()]
    claims += [
        (None, backlog) for backlog in table.waiting() if plan.refusals[backlog.auto_cluster.id].cause in CAPS
    ]
    for claim, backlog in claims:
        key = backlog.auto_cluster.id
        refusal, reservation, since = plan.refusals[key], standing.get(key), backlog.auto_cluster.passed_since
        if refusal.cause == Cause.PREEMPTING:
            continue
        if reservation is None:
            with table.guarding(backlog.auto_cluster):
                passed_by = starts.passing(backlog, claim) if claim else starts.using_up(backlog, refusal)
                if next(passed_by, None) is None:
                    continue
                since = table.now if since is None else max(since, backlog.auto_cluster.waiting_since)
                if table.now - since >= table.policy.reserve_after:
                    reservation = _choose(table, backlog, taken)
        if reservation is None:
            plan.refusals[key] = replace(refusal, passed_since=since)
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
            name = table.auto_clusters[match.auto_cluster].submitter
            run = Run(
                0, match.auto_cluster, name, match.resources, match.weight, match.limits, 0, table.now, turn
            )
            runs.append((match.slot, run))
        self._alike: defaultdict[int, list[tuple[int, Run]]] = defaultdict(list)
        for slot, run in sorted(runs, key=lambda pair: -pair[1].started):
            if table.slots[slot].partitionable:
                self._alike[run.auto_cluster].append((slot, run))
        self._standings = {
            auto_cluster: table.shares.standing(runs[0][1].submitter, runs[0][1].weight, {})
            for auto_cluster, runs in self._alike.items()
        }

    def passing(self, backlog: Backlog, claim: Standing) -> Iterator[Run]:
        """Smaller jobs with less claim that have started, where it would fit, while it waited."""
        for auto_cluster, runs in self._alike.items():
            theirs, own = self._standings[auto_cluster], runs[0][1].submitter == backlog.submitter
            if auto_cluster == backlog.auto_cluster.id or (theirs and theirs <= claim and not own):
                continue
            for slot, run in runs:
                if run.started < backlog.auto_cluster.waiting_since:
                    break
                if slot in backlog.homes and (not own or run.turn > backlog.turn):
                    if fits(backlog.matcher.verdict(self._table.slots[slot]).requests, run.resources):
                        break
                    yield run

    def using_up(self, backlog: Backlog, refusal: Refusal) -> Iterator[Run]:
        """Smaller jobs with less claim that have started meanwhile on the quota, ceiling or limit."""
        shares, subject = self._table.shares, refusal.subject
        tier = Tier.ALLOTMENT if refusal.cause == Cause.QUOTA else Tier.REGROUP
        for runs in self._alike.values():
            run = runs[0][1]
            submitter = shares.submitters[run.submitter]
            if refusal.cause == Cause.LIMIT:
                taken = run.limits.get(subject, 0)
            elif refusal.cause == Cause.QUOTA:
                taken = run.weight * (subject in shares.tree.path[submitter.group])
            else:
                taken = run.weight * any(str(it.name) == subject for it in submitter.capped_by)
            if 0 < taken < refusal.asked and run.started >= backlog.auto_cluster.waiting_since:
                theirs, ours = shares.place(tier, run.submitter), shares.place(tier, backlog.submitter)
                if run.turn > backlog.turn if run.submitter == backlog.submitter else theirs > ours:
                    yield run


def _choose(table: Table, backlog: Backlog, taken: set[int]) -> Reservation | None:
    """The slot that should clear soonest. How long a job has run is the best guess at how long it will."""

    def wait(slot: Slot) -> tuple[float, int]:
        needs, free = backlog.matcher.verdict(slot).requests, dict(table.inventory.free[slot.id])
        age = 0.0
        for run in sorted(slot.runs, key=lambda run: -run.started):
            if fits(needs, free):
                break
            age = table.now - run.started
            for name, amount in run.resources.items():
                free[name] = free.get(name, 0) + amount
        return age, slot.id

    slots = (table.slots[key] for key in backlog.homes - taken)
    best = min((slot for slot in slots if slot.partitionable), key=wait, default=None)
    return Reservation(best.id, backlog.auto_cluster.id) if best else None
