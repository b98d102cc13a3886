"""Sentences for a job that some machine could run, with who holds what it waits for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Q, Sum

from caraway.language.prose import counted, figure
from caraway.language.submitters import SubmitterName, readable
from scheduler.models import Run
from scheduler.negotiation.planner.plan import Cause, Refusal
from scheduler.negotiation.why.words import amount, listed

_WAITS_FOR_SLOTS = frozenset(
    {Cause.BUSY, Cause.FAIR_SHARE, Cause.RESERVED, Cause.PREEMPTING, Cause.INTERACTIVE_ROOM}
)


@dataclass(frozen=True)
class Holder:
    submitter: str
    amount: float
    """How much they hold: of the limit if the cause is one, or else of slot weight."""


def holders_of(refusal: Refusal, slots: frozenset[int]) -> list[Holder]:
    """Who holds the limit or the quota that the refusal names, or else these slots. The most comes first."""
    runs = Run.objects.open()
    amounts: Iterable[tuple[str, str, float]] = ()
    if refusal.cause == Cause.LIMIT:
        with_limits = runs.exclude(limits={}).values_list("group", "user", "limits")
        amounts = ((group, user, limits.get(refusal.subject, 0)) for group, user, limits in with_limits)
    elif refusal.cause == Cause.QUOTA:
        in_group = Q(group=refusal.subject) | Q(group__startswith=f"{refusal.subject}.")
        amounts = runs.filter(in_group).values_list("group", "user").annotate(Sum("weight"))
    elif refusal.cause in _WAITS_FOR_SLOTS:
        by_slot = runs.values_list("group", "user", "slot").annotate(Sum("weight"))
        amounts = ((group, user, weight) for group, user, slot, weight in by_slot if slot in slots)
    held: defaultdict[SubmitterName, float] = defaultdict(float)
    for group, user, taken in amounts:
        held[SubmitterName(group, user)] += taken
    holders = [Holder(str(name), taken) for name, taken in sorted(held.items()) if taken]
    return sorted(holders, key=lambda holder: -holder.amount)


def _all_busy(machines: int | None) -> str:
    if machines is None:
        return "Every machine that fits it is busy"
    if machines == 1:
        return "The one machine that fits it is busy"
    return f"All {machines:,} machines that fit it are busy"


def sentence_for(refusal: Refusal, holders: list[Holder], machines: int | None) -> str:
    """`machines` is how many could run the job, or None if they were not counted."""
    subject = refusal.subject
    submitter = readable(subject)
    size = figure(refusal.size)
    asked = figure(refusal.asked)
    cores = counted(refusal.size, "core")
    needs = counted(refusal.asked, "core")
    holdings = listed(f"{readable(it.submitter)} holds {figure(it.amount)}" for it in holders)
    held_by = f": {holdings}" if holdings else ""
    busy = _all_busy(machines)
    short = f": there are cores free, but not {amount(subject, refusal.asked)} with them" if subject else ""
    kept = f" What is free on {refusal.room_on} is kept for interactive jobs." if refusal.room_on else ""
    return {
        Cause.OVER_LIMIT: f"It needs {asked} of the limit {subject}, which is only {size} in all.",
        Cause.OVER_QUOTA: f"It needs {needs}, and the whole quota of its group {subject} is {cores}.",
        Cause.OVER_CEILING: f"It needs {needs}, and {submitter} may hold at most {cores} at once.",
        Cause.LIMIT: f"The limit {subject} is used up, and it needs {asked} of the {size}{held_by}.",
        Cause.QUOTA: f"Its group {subject} is at its quota of {cores}{held_by}.",
        Cause.CEILING: (
            f"{submitter} is at their ceiling of {cores}, so it waits for one of their jobs to end."
        ),
        Cause.RESERVED: f"{subject} is reserved for it, and it starts when enough running jobs have ended.",
        Cause.YIELDING: "There is room for it, but that is reserved for a job with a better claim.",
        Cause.INTERACTIVE_ROOM: f"{busy}.{kept}",
        Cause.ROOM_LIMIT: (
            f"Its owner already has {counted(refusal.size, 'job')} in the room that is kept for interactive "
            "jobs, which is the most for one user, and there is no other room for it."
        ),
        Cause.PREEMPTING: f"Jobs on {subject} are being evicted for it, as their retirement time ends.",
        Cause.FAIR_SHARE: f"{busy}, and {submitter} is ahead in fair share for the next free slot.{kept}",
        Cause.BUSY: f"{busy}{short}.",
        Cause.PENDING: "It is about to be matched to a machine.",
    }[refusal.cause]
