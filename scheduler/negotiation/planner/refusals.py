"""Gives a cause for each auto-cluster that still has idle jobs once the slots have been given out."""

from __future__ import annotations

from caraway.language.submitters import SubmitterName
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Cause, Refusal
from scheduler.negotiation.planner.snapshot import Reservation
from scheduler.negotiation.planner.state import CycleState, IdleJobs


def mismatch(matcher: JobMatcher, catalogue: Catalogue) -> Cause | None:
    """Why no open slot could run the auto-cluster even if it were free. None if one could."""
    steps = (
        (catalogue.current, Cause.NO_MACHINES),
        (matcher.large_enough, Cause.TOO_LARGE),
        (matcher.accepted_by_job, Cause.REQUIREMENTS),
        (matcher.accepted_by_both, Cause.REFUSED),
        (matcher.suitable, Cause.ACCOUNT),
        (matcher.candidates, Cause.UNAVAILABLE),
    )
    return next((cause for slots, cause in steps if not slots), None)


def record(state: CycleState, unmet_reservations: list[Reservation]) -> None:
    """Add the refusals to the plan. Preemption and reservations may later replace some."""
    refusals = state.plan.refusals
    for auto_cluster_id, idle in state.idle_jobs.items():
        if not idle.count:
            continue
        if cause := mismatch(idle.matcher, state.catalogue):
            refusals[auto_cluster_id] = Refusal(cause)
        elif refusal := state.cap_refusal(idle):
            refusals[auto_cluster_id] = refusal

    awaited_slots: dict[SubmitterName, set[int]] = {}  # in order of precedence
    for _, idle in state.by_precedence():
        competitors = (name for name, slots in awaited_slots.items() if not slots.isdisjoint(idle.candidates))
        first = next(competitors, idle.submitter)
        refusal = _busy(state, idle) if first == idle.submitter else Refusal(Cause.FAIR_SHARE, str(first))
        if unmet_reservations and _could_start_but_for_reservations(state, idle):
            refusal = Refusal(Cause.YIELDING)
        refusals.setdefault(idle.auto_cluster.id, refusal)
        awaited_slots.setdefault(idle.submitter, set()).update(idle.candidates)


def _busy(state: CycleState, idle: IdleJobs) -> Refusal:
    """The refusal names a resource if every slot that has the cores lacks that one."""
    lacking: dict[str, float] = {}
    with state.isolating_errors(idle.auto_cluster):
        for slot_id in sorted(idle.candidates & state.inventory.with_free_cpus):
            free = state.inventory.free[slot_id]
            requests = idle.matcher.evaluate(state.slots[slot_id]).requests
            if requests["cpus"] > free["cpus"]:
                continue
            lacking = {
                name: asked for name, asked in (lacking or requests).items() if asked > free.get(name, 0)
            }
            if not lacking:
                break
    if not lacking:
        return Refusal(Cause.BUSY)
    resource = next(iter(lacking))
    return Refusal(Cause.BUSY, resource, lacking[resource])


def _could_start_but_for_reservations(state: CycleState, idle: IdleJobs) -> bool:
    inventory = state.inventory
    with state.isolating_errors(idle.auto_cluster):
        for slot_id in sorted(idle.candidates & inventory.with_free_cpus):
            match = inventory.match(idle.matcher, state.slots[slot_id], inventory.free[slot_id])
            if match and state.may_start(idle, match):
                return True
    return False
