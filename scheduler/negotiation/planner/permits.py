"""Says which runs may hand their slots straight on: those whose slots a cycle would give straight back."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from caraway.language.submitters import SubmitterName
from scheduler.negotiation.planner.plan import Match, Permit
from scheduler.negotiation.planner.snapshot import Run, Turn
from scheduler.negotiation.planner.state import Backlog, Table

Charge = tuple[SubmitterName, float, tuple[tuple[str, float], ...]]
"""A submitter, a weight and limits: all that decides a claim's standing."""


@dataclass
class _Rivals:
    """Waiting auto-clusters that are charged alike."""

    backlogs: list[Backlog] = field(default_factory=list)
    homes: set[int] = field(default_factory=set)
    capped: bool = False
    """They wait for a limit, a quota or a ceiling, so they could take any slot that suits them."""


def grant(table: Table) -> None:
    rivals: defaultdict[Charge, _Rivals] = defaultdict(_Rivals)
    for backlog in table.waiting():
        alike = rivals[_charge(backlog.submitter, backlog)]
        alike.backlogs.append(backlog)
        alike.homes |= backlog.homes
        alike.capped = table.standing(backlog) is None
    for alike in rivals.values():
        alike.backlogs.sort(key=lambda backlog: backlog.turn)

    claims: defaultdict[int, list[tuple[int, Run | Match]]] = defaultdict(list)
    for slot in table.slots:
        for run in table.slots[slot].runs:
            claims[run.auto_cluster].append((slot, run))
    for match in table.plan.matches:
        claims[match.auto_cluster].append((match.slot, match))

    outcomes: dict[Charge, tuple[set[int], list[_Rivals]] | None] = {}
    reserved = {reservation.slot for reservation in table.plan.reservations}
    for backlog in table.waiting():
        barred, own = set(), {}
        with table.guarding(backlog.auto_cluster):
            for slot, claim in claims.get(backlog.auto_cluster.id, ()):
                charge = _charge(backlog.submitter, claim)
                if charge not in outcomes:
                    outcomes[charge] = _contest(table, charge, rivals)
                outcome = outcomes[charge]
                if (
                    not outcome
                    or slot in outcome[0]
                    or slot in reserved
                    or not _holds(table, backlog, slot, claim)
                ):
                    barred.add(slot)
                else:
                    own[charge] = outcome[1]
            slots = {slot for slot, _ in claims.get(backlog.auto_cluster.id, ())} - barred
            if slots:
                before = _next_of_own(backlog, slots, [alike for each in own.values() for alike in each])
                table.plan.permits[backlog.auto_cluster.id] = Permit(frozenset(barred), before)


def _charge(submitter: SubmitterName, claim: Backlog | Run | Match) -> Charge:
    return submitter, claim.weight, tuple(claim.limits.items())


def _contest(
    table: Table, charge: Charge, rivals: dict[Charge, _Rivals]
) -> tuple[set[int], list[_Rivals]] | None:
    """If such a run ended: the slots that others would win, and the submitter's own auto-clusters that could start.

    None if the submitter would not get another such run anywhere.
    """
    name, weight, limits = charge[0], charge[1], dict(charge[2])
    lost, own = set[int](), []
    with table.shares.without(name, weight, limits):
        standing = table.shares.standing(name, weight, limits)
        if standing is None:
            return None
        for alike in rivals.values():
            theirs = table.standing(alike.backlogs[0])
            if theirs and alike.backlogs[0].submitter == name:
                own.append(alike)
            elif theirs and theirs < standing:
                if alike.capped:
                    return None
                lost |= alike.homes
    return lost, own


def _holds(table: Table, backlog: Backlog, key: int, claim: Run | Match) -> bool:
    """Whether the auto-cluster would still match the slot as it is configured now, and fit in the claim."""
    if key not in backlog.homes:
        return False
    free = {name: left + claim.resources.get(name, 0) for name, left in table.inventory.free[key].items()}
    verdict = backlog.matcher.verdict(table.slots[key], free)
    return (
        verdict.job_accepts
        and verdict.slot_accepts
        and verdict.limits == claim.limits
        and all(
            amount <= min(free[name], claim.resources.get(name, 0))
            for name, amount in verdict.requests.items()
        )
    )


def _next_of_own(backlog: Backlog, slots: set[int], own: list[_Rivals]) -> Turn | None:
    turns = []
    for alike in own:
        competing = (
            other.turn
            for other in alike.backlogs
            if other is not backlog and other.left and (alike.capped or not slots.isdisjoint(other.homes))
        )
        turns.append(next(competing, None))
    return min(filter(None, turns), default=None)
