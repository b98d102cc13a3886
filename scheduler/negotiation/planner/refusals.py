"""Gives a cause for each auto-cluster that still has idle jobs once the slots have been given out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from caraway.language.submitters import SubmitterName
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Cause, Refusal
from scheduler.negotiation.planner.snapshot import Reservation, Resources, Slot
from scheduler.negotiation.planner.state import CycleState, IdleJobs


def mismatch(matcher: JobMatcher, catalogue: Catalogue) -> Cause | None:
    """Why no open slot could run the auto-cluster even if it were free. None if one could."""
    steps = (
        (catalogue.current, Cause.NO_MACHINES),
        (matcher.large_enough, Cause.TOO_LARGE),
        (matcher.accepted_by_job, Cause.REQUIREMENTS),
        (matcher.accepted_by_both, Cause.REFUSED),
        (matcher.accepted_by_agent, Cause.ACCOUNT),
        (matcher.suitable, Cause.OVER_ROOM),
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
        elif not idle.candidates:
            refusals[auto_cluster_id] = _at_room_limit(state)
        elif refusal := state.cap_refusal(idle):
            refusals[auto_cluster_id] = refusal

    awaited_slots: dict[SubmitterName, set[int]] = {}  # in order of precedence
    for _, idle in state.by_precedence():
        competitors = (name for name, slots in awaited_slots.items() if not slots.isdisjoint(idle.candidates))
        first = next(competitors, idle.submitter)
        refusal = _busy(state, idle) if first == idle.submitter else Refusal(Cause.FAIR_SHARE, str(first))
        if unmet_reservations and _could_start_but_for_reservations(state, idle):
            refusal = Refusal(Cause.YIELDING)
        elif state.catalogue.with_room:
            refusal = _naming_room(state, idle, refusal)
        refusals.setdefault(idle.auto_cluster.id, refusal)
        awaited_slots.setdefault(idle.submitter, set()).update(idle.candidates)


def _busy(state: CycleState, idle: IdleJobs) -> Refusal:
    """The refusal names a resource if every slot that has the cores lacks that one."""
    lacking: dict[str, float] = {}
    with state.isolating_errors(idle.auto_cluster):
        for slot_id in sorted(idle.candidates & state.inventory.with_cpus_for(idle.auto_cluster)):
            free = state.inventory.free_for(idle.auto_cluster, state.slots[slot_id])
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
    slot_ids = idle.candidates & state.inventory.with_cpus_for(idle.auto_cluster)
    free_in = partial(state.inventory.free_for, idle.auto_cluster)
    return _first_that_fits(state, idle, slot_ids, free_in) is not None


def _naming_room(state: CycleState, idle: IdleJobs, refusal: Refusal) -> Refusal:
    """The refusal, with the room for interactive jobs if that is all that keeps the job from starting."""
    if state.room.places_left(idle.auto_cluster):
        return refusal
    inventory = state.inventory
    slot_ids = idle.matcher.candidates & inventory.with_free_cpus
    slot = _first_that_fits(state, idle, slot_ids, lambda it: inventory.free[it.id])
    if slot is None or not slot.room:
        return refusal
    if idle.matcher.is_interactive:
        return _at_room_limit(state)
    if refusal.cause == Cause.BUSY:
        refusal = Refusal(Cause.INTERACTIVE_ROOM)
    return replace(refusal, room_on=slot.machine)


def _at_room_limit(state: CycleState) -> Refusal:
    return Refusal(Cause.ROOM_LIMIT, size=state.policy.room_jobs_per_owner)


def _first_that_fits(
    state: CycleState, idle: IdleJobs, slot_ids: Iterable[int], free_in: Callable[[Slot], Resources]
) -> Slot | None:
    """The first of the slots on which the job could start, with so much free there."""
    with state.isolating_errors(idle.auto_cluster):
        for slot_id in sorted(slot_ids):
            slot = state.slots[slot_id]
            match = state.inventory.match(idle.matcher, slot, free_in(slot))
            if match and state.may_start(idle, match):
                return slot
    return None
