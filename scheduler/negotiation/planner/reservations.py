"""Reserves room for large jobs, which a stream of small ones would otherwise starve."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from scheduler.negotiation.planner.job_matcher import fits
from scheduler.negotiation.planner.plan import CAPS, HOPELESS, Cause, Refusal
from scheduler.negotiation.planner.shares import Precedence, Tier
from scheduler.negotiation.planner.snapshot import Reservation, Run, Slot
from scheduler.negotiation.planner.state import CycleState, IdleJobs


def start_reserved_jobs(state: CycleState) -> list[Reservation]:
    """Start the jobs whose reserved room has come free, and keep the rest of that room from other jobs.

    Returns the reservations that are still unmet.
    """
    unmet = []
    for reservation in state.snapshot.reservations:
        idle = state.idle_jobs.get(reservation.auto_cluster)
        if idle is None or reservation.slot not in idle.candidates:
            continue
        slot = state.slots[reservation.slot]
        jobs = min(reservation.jobs, idle.count)
        with state.isolating_errors(idle.auto_cluster):
            while jobs and _start_on(state, idle, slot):
                jobs -= 1
            if not jobs:
                continue
            # Room would be kept in vain while the job waits for a quota, a ceiling or a limit.
            cap = None if reservation.preempting else state.cap_refusal(idle)
            if cap is None:
                needs = slot.taken_by(idle.matcher.evaluate(slot).requests)
                reserved = {name: amount * jobs for name, amount in needs.items()}
                state.inventory.reserved[slot.id][idle.auto_cluster.id] = reserved
            if cap is None or cap.cause not in HOPELESS:
                unmet.append(replace(reservation, jobs=jobs))
    return [it for it in unmet if it.preempting or not _start_elsewhere(state, it)]


def _start_on(state: CycleState, idle: IdleJobs, slot: Slot) -> bool:
    match = state.inventory.match(idle.matcher, slot, state.inventory.free_for(idle.auto_cluster, slot))
    if match is None or not state.may_start(idle, match):
        return False
    state.start(idle, match)
    return True


def _start_elsewhere(state: CycleState, reservation: Reservation) -> bool:
    """Start the job on any slot that has room for it, and give up its reservation."""
    idle = state.idle_jobs[reservation.auto_cluster]
    if not idle.count:
        return False
    with state.isolating_errors(idle.auto_cluster):
        if match := state.inventory.best_match(idle.matcher, partial(state.may_start, idle)):
            state.start(idle, match)
            state.inventory.reserved[reservation.slot].pop(reservation.auto_cluster, None)
            return True
    return False


@contextmanager
def charged_in_advance(state: CycleState, reservations: list[Reservation]) -> Iterator[None]:
    """Charge for the reserved jobs, so that smaller ones leave them their part of each quota and limit."""
    reserved_jobs = [state.idle_jobs[it.auto_cluster] for it in reservations if not it.preempting]
    for idle in reserved_jobs:
        state.shares.charge(idle.submitter, idle.weight, idle.limits)
    yield
    for idle in reserved_jobs:
        state.shares.refund(idle.submitter, idle.weight, idle.limits)


def reserve(state: CycleState, unmet: list[Reservation]) -> None:
    """Reserve a slot for each auto-cluster that smaller jobs have been passing for RESERVATION_DELAY.

    It has one reservation at a time, and keeps that until a job starts, even if its precedence worsens.
    """
    plan = state.plan
    existing = {
        it.auto_cluster: it for it in unmet if not it.preempting and state.idle_jobs[it.auto_cluster].count
    }
    reserved_slots = {reservation.slot for reservation in [*plan.reservations, *existing.values()]}
    runs = _RecentRuns(state)
    waiting: list[tuple[Precedence | None, IdleJobs]] = [*state.by_precedence()]
    capped = [idle for idle in state.matchable() if plan.refusals[idle.auto_cluster.id].cause in CAPS]
    waiting += [(None, idle) for idle in capped]
    for precedence, idle in waiting:
        auto_cluster = idle.auto_cluster
        refusal = plan.refusals[auto_cluster.id]
        if refusal.cause == Cause.PREEMPTING:
            continue
        reservation = existing.get(auto_cluster.id)
        since = auto_cluster.passed_since
        if reservation is None:
            with state.isolating_errors(auto_cluster):
                is_passed = (
                    runs.pass_on_slots(idle, precedence) if precedence else runs.use_up_cap(idle, refusal)
                )
                if not is_passed:
                    continue
                since = state.now if since is None else max(since, auto_cluster.waiting_since)
                if state.now - since >= state.policy.reserve_after:
                    reservation = _choose_slot(state, idle, reserved_slots)
        if reservation is None:
            plan.refusals[auto_cluster.id] = replace(refusal, passed_since=since)
        else:
            reserved_slots.add(reservation.slot)
            plan.reservations.append(reservation)
            machine = state.slots[reservation.slot].machine
            plan.refusals[auto_cluster.id] = Refusal(Cause.RESERVED, machine, passed_since=since)


class _RecentRuns:
    """The runs on partitionable slots, and those that this plan starts. They may have passed a larger job."""

    def __init__(self, state: CycleState) -> None:
        self._state = state
        runs = [(slot.id, run) for slot in state.slots.values() for run in slot.runs]
        for match, start_order in state.started:
            run = Run(
                id=0,
                auto_cluster=match.auto_cluster,
                submitter=state.auto_clusters[match.auto_cluster].submitter,
                resources=match.resources,
                weight=match.weight,
                limits=match.limits,
                started=state.now,
                start_order=start_order,
            )
            runs.append((match.slot, run))
        # By auto-cluster, latest first, each with its slot's id
        self._runs: defaultdict[int, list[tuple[int, Run]]] = defaultdict(list)
        self._latest: dict[int, Run] = {}
        for slot_id, run in sorted(runs, key=lambda pair: -pair[1].started):
            if state.slots[slot_id].partitionable:
                self._runs[run.auto_cluster].append((slot_id, run))
                self._latest.setdefault(run.auto_cluster, run)
        self._precedences = {
            auto_cluster_id: state.shares.precedence(run.submitter, run.weight, {})
            for auto_cluster_id, run in self._latest.items()
        }

    def pass_on_slots(self, idle: IdleJobs, precedence: Precedence) -> bool:
        """Whether a smaller job that should come after these has started on their slots while they waited."""
        for auto_cluster_id, runs in self._runs.items():
            theirs = self._precedences[auto_cluster_id]
            same_submitter = self._latest[auto_cluster_id].submitter == idle.submitter
            rightly_first = not same_submitter and theirs is not None and theirs <= precedence
            if auto_cluster_id == idle.auto_cluster.id or rightly_first:
                continue
            for slot_id, run in runs:
                if run.started < idle.auto_cluster.waiting_since:
                    break
                if slot_id not in idle.candidates or (same_submitter and run.start_order <= idle.start_order):
                    continue
                if fits(idle.matcher.evaluate(self._state.slots[slot_id]).requests, run.resources):
                    break  # that auto-cluster's jobs are no smaller
                return True
        return False

    def use_up_cap(self, idle: IdleJobs, refusal: Refusal) -> bool:
        """The same, for the quota, ceiling or limit that these jobs wait for."""
        shares = self._state.shares
        tier = Tier.ALLOTMENT if refusal.cause == Cause.QUOTA else Tier.REGROUP
        for run in self._latest.values():
            is_smaller = 0 < self._part_of_cap(run, refusal) < refusal.asked
            if not is_smaller or run.started < idle.auto_cluster.waiting_since:
                continue
            if run.submitter == idle.submitter:
                comes_after = run.start_order > idle.start_order
            else:
                theirs = shares.precedence_in(tier, run.submitter)
                comes_after = theirs > shares.precedence_in(tier, idle.submitter)
            if comes_after:
                return True
        return False

    def _part_of_cap(self, run: Run, refusal: Refusal) -> float:
        """How much the run holds of the quota, ceiling or limit that the refusal names."""
        if refusal.cause == Cause.LIMIT:
            return run.limits.get(refusal.subject, 0)
        shares = self._state.shares
        submitter = shares.submitters[run.submitter]
        if refusal.cause == Cause.QUOTA:
            counts = refusal.subject in shares.tree.path[submitter.group]
        else:
            counts = any(str(it.name) == refusal.subject for it in submitter.capped_by)
        return run.weight if counts else 0


def _choose_slot(state: CycleState, idle: IdleJobs, reserved_slots: set[int]) -> Reservation | None:
    """The slot that should have room soonest. A run's age is the best guess at its remaining time."""

    def expected_wait(slot: Slot) -> tuple[float, int]:
        needs = idle.matcher.evaluate(slot).requests
        free = dict(state.inventory.free_for(idle.auto_cluster, slot))
        seconds = 0.0
        for run in sorted(slot.runs, key=lambda run: -run.started):
            if fits(needs, free):
                break
            seconds = state.now - run.started
            for name, amount in run.resources.items():
                free[name] = free.get(name, 0) + amount
        return seconds, slot.id

    slots = (state.slots[slot_id] for slot_id in idle.candidates - reserved_slots)
    best = min((slot for slot in slots if slot.partitionable), key=expected_wait, default=None)
    return Reservation(best.id, idle.auto_cluster.id) if best else None
