"""Grants handover permits, under which a slot goes from a run that ends to its auto-cluster's next job.

That saves a cycle for each job. So that it changes no one's share, a permit covers only the slots that a
cycle would give straight back to the same auto-cluster.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from caraway.language.submitters import SubmitterName
from scheduler.execution.permits import Permit
from scheduler.negotiation.planner.plan import Match
from scheduler.negotiation.planner.snapshot import Run, StartOrder
from scheduler.negotiation.planner.state import CycleState, IdleJobs

Claim = Run | Match
"""A part of a slot that is in use, or that this plan puts to use."""


class _Charge(NamedTuple):
    """All that decides a job's precedence."""

    submitter: SubmitterName
    weight: float
    limits: tuple[tuple[str, float], ...]


@dataclass
class _Competitors:
    """The auto-clusters with idle jobs that have the same charge."""

    idle_jobs: list[IdleJobs] = field(default_factory=list)
    """In start order."""
    candidates: set[int] = field(default_factory=set)
    capped: bool = False
    """They wait for a limit, a quota or a ceiling. So they could use a run's end whatever its slot."""


class _Competition(NamedTuple):
    """What would follow the end of a run with some charge."""

    lost_slots: set[int]
    """Those that another submitter would get."""
    own: list[_Competitors]
    """The same submitter's jobs that could then start."""


def grant(state: CycleState) -> None:
    competitors = _competitors(state)
    claims = _claims(state)
    reserved = {reservation.slot for reservation in state.plan.reservations}
    competitions: dict[_Charge, _Competition | None] = {}
    for idle in state.matchable():
        if idle.matcher.is_interactive:  # only a cycle admits a job to the room, and none is prefetched
            continue
        own_claims = claims.get(idle.auto_cluster.id, ())
        barred = set()
        own: dict[_Charge, list[_Competitors]] = {}
        with state.isolating_errors(idle.auto_cluster):
            for slot_id, claim in own_claims:
                charge = _charge(idle.submitter, claim)
                if charge not in competitions:
                    competitions[charge] = _competition(state, charge, competitors)
                competition = competitions[charge]
                if (
                    competition is None
                    or slot_id in competition.lost_slots
                    or slot_id in reserved
                    or not _still_matches(state, idle, slot_id, claim)
                ):
                    barred.add(slot_id)
                else:
                    own[charge] = competition.own
            if permitted := {slot_id for slot_id, _ in own_claims} - barred:
                own_competitors = [group for groups in own.values() for group in groups]
                before = _first_competing_job(idle, permitted, own_competitors)
                state.plan.permits[idle.auto_cluster.id] = Permit(frozenset(barred), before)


def _charge(submitter: SubmitterName, job: IdleJobs | Claim) -> _Charge:
    return _Charge(submitter, job.weight, tuple(job.limits.items()))


def _competitors(state: CycleState) -> list[_Competitors]:
    by_charge: defaultdict[_Charge, _Competitors] = defaultdict(_Competitors)
    for idle in state.matchable():
        group = by_charge[_charge(idle.submitter, idle)]
        group.idle_jobs.append(idle)
        group.candidates |= idle.candidates
        group.capped = state.precedence(idle) is None
    for group in by_charge.values():
        group.idle_jobs.sort(key=lambda idle: idle.start_order)
    return list(by_charge.values())


def _claims(state: CycleState) -> dict[int, list[tuple[int, Claim]]]:
    """By auto-cluster, each with its slot's id."""
    claims: defaultdict[int, list[tuple[int, Claim]]] = defaultdict(list)
    for slot in state.slots.values():
        for run in slot.runs:
            claims[run.auto_cluster].append((slot.id, run))
    for match in state.plan.matches:
        claims[match.auto_cluster].append((match.slot, match))
    return claims


def _competition(state: CycleState, charge: _Charge, competitors: list[_Competitors]) -> _Competition | None:
    """None if, once such a run had ended, its submitter would not get another like it on any slot."""
    limits = dict(charge.limits)
    competition = _Competition(lost_slots=set(), own=[])
    with state.shares.without_run(charge.submitter, charge.weight, limits):
        ours = state.shares.precedence(charge.submitter, charge.weight, limits)
        if ours is None:
            return None
        for group in competitors:
            theirs = state.precedence(group.idle_jobs[0])
            if theirs is None:
                continue
            if group.idle_jobs[0].submitter == charge.submitter:
                competition.own.append(group)
            elif theirs < ours:
                if group.capped:
                    return None
                competition.lost_slots.update(group.candidates)
    return competition


def _still_matches(state: CycleState, idle: IdleJobs, slot_id: int, claim: Claim) -> bool:
    """Whether the auto-cluster would match the slot as it is configured now, and fit in the claim."""
    if slot_id not in idle.candidates:
        return False
    slot = state.slots[slot_id]
    held = claim.resources
    spare = state.inventory.free_for(idle.auto_cluster, slot)
    if any(spare[name] < 0 < held.get(name, 0) for name in slot.room):
        return False  # the claim is older than the room for interactive jobs, and holds some of it
    free = {name: amount + held.get(name, 0) for name, amount in spare.items()}
    evaluation = idle.matcher.evaluate(slot, free)
    return (
        evaluation.job_accepts
        and evaluation.slot_accepts
        and evaluation.limits == claim.limits
        and all(asked <= min(free[name], held.get(name, 0)) for name, asked in evaluation.requests.items())
    )


def _first_competing_job(idle: IdleJobs, slots: set[int], own: list[_Competitors]) -> StartOrder | None:
    """The submitter's first job of another auto-cluster that could start if one of these slots came free."""
    firsts = []
    for group in own:
        for other in group.idle_jobs:
            if other is not idle and other.count and (group.capped or not slots.isdisjoint(other.candidates)):
                firsts.append(other.start_order)
                break
    return min(firsts, default=None)
