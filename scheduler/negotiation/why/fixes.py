"""What would let a job run: changes that together suit it to a machine which is taking jobs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from django.utils.text import capfirst

from caraway.language.values import Ad, lowered
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Refusal
from scheduler.negotiation.planner.snapshot import Availability, Slot
from scheduler.negotiation.why import changes
from scheduler.negotiation.why.analysis import MOST_CLAUSES, Analyser
from scheduler.negotiation.why.changes import Change
from scheduler.negotiation.why.words import listed

MOST_SLOTS_TRIED = 20
MOST_CHANGES = 8
_REOPEN_LABELS = {Availability.OFF: "Turn on", Availability.DRAINING: "Stop draining"}

CapCheck = Callable[[JobMatcher], Refusal | None]
"""Gives the limit, quota or ceiling that is too small for even one such job, if there is one."""


@dataclass(frozen=True)
class Fix:
    label: str
    attributes: Ad = field(default_factory=dict)
    """The attributes to set on the job."""
    turn_on: str = ""
    """Or else the name of a machine for an operator to turn on."""


@dataclass(frozen=True)
class _Trial:
    """The job as it would be after some changes."""

    analyser: Analyser
    made: dict[str, Change] = field(default_factory=dict)
    """By subject."""
    attributes: Ad = field(default_factory=dict)

    def after(self, change: Change) -> _Trial:
        analyser = self.analyser.with_attributes(lowered(change.attributes))
        return _Trial(analyser, self.made | {change.subject: change}, self.attributes | change.attributes)

    @property
    def label(self) -> str:
        """As in "Drop HasFoo, and ask for 2 cores and 8 GB of memory"."""
        by_verb = defaultdict(list)
        for change in self.made.values():
            by_verb[change.verb].append(change.words)
        phrases = (f"{verb} {listed(words, len(words))}" for verb, words in by_verb.items())
        return str(capfirst(", and ".join(phrases)))


def reopen_machine(analyser: Analyser, names: Collection[str]) -> Fix | None:
    """Have one of these machines take jobs again, if it suits the job."""
    slots = [analyser.catalogue.slots[slot_id] for slot_id in analyser.matcher.suitable]
    for state, verb in _REOPEN_LABELS.items():
        if closed := [slot.machine for slot in slots if slot.availability == state and slot.machine in names]:
            return Fix(f"{verb} {min(closed)}", turn_on=min(closed))
    return None


def change_job(analyser: Analyser, too_small_cap: CapCheck) -> Fix | None:
    """The fewest changes after which an open slot would take the job, and no cap would forbid it."""
    usable = analyser.usable_slots()
    droppable = set(filter(changes.may_drop, changes.own_clauses(analyser.matcher)))
    corrected = _with_corrections(analyser, usable)
    for slot in _nearest(corrected.analyser, usable, droppable)[:MOST_SLOTS_TRIED]:
        if trial := _suited_to(slot, corrected, droppable, too_small_cap):
            return Fix(trial.label, trial.attributes) if trial.made else None
    return None


def _with_corrections(analyser: Analyser, usable: frozenset[int]) -> _Trial:
    """Spelling is corrected first, since a misspelt clause would be dropped to suit any one slot."""
    trial = _Trial(analyser)
    matcher = analyser.matcher
    own = changes.own_clauses(matcher)[:MOST_CLAUSES]
    unmet = [clause for clause in own if matcher.slots_meeting(clause).isdisjoint(usable)]
    for clause in unmet[:MOST_CHANGES]:
        if change := changes.correction(trial.analyser, clause, usable):
            trial = trial.after(change)
    return trial


def _slots_by_clause(matcher: JobMatcher) -> dict[str, frozenset[int]]:
    """The slots that meet each clause, other than those that compare a request."""
    tested = (clause for clause in matcher.clauses[:MOST_CLAUSES] if clause not in matcher.size_clauses)
    return {clause: matcher.slots_meeting(clause) for clause in tested}


def _lacking(matcher: JobMatcher, slot: Slot) -> dict[str, float]:
    """The resources of which the slot has less than the job asks for, each with what it has."""
    requests = matcher.evaluate(slot).requests
    offered = slot.total if matcher.is_interactive else slot.beside_room()
    has = {name: offered.get(name, 0) for name in requests}
    return {name: has[name] for name, asked in requests.items() if asked > has[name]}


def _nearest(analyser: Analyser, usable: frozenset[int], droppable: Collection[str]) -> list[Slot]:
    """The slots that the job could be suited to, those that need the least change first.

    Of slots that need the same kinds of change, only the largest is listed.
    """
    matcher = analyser.matcher
    meeting = _slots_by_clause(matcher)
    possible = usable.intersection(*(slots for clause, slots in meeting.items() if clause not in droppable))
    alike = defaultdict(list)
    for slot_id in possible:
        slot = analyser.catalogue.slots[slot_id]
        lacking = _lacking(matcher, slot)
        if not all(lacking.values()):  # a job cannot do without a resource altogether
            continue
        unmet = tuple(index for index, slots in enumerate(meeting.values()) if slot_id not in slots)
        refusing = "" if matcher.evaluate(slot).slot_accepts else slot.ad.get("start", "false")
        count = len(unmet) + len(lacking) + bool(refusing)
        alike[count, len(lacking), unmet, tuple(lacking), refusing].append((*lacking.values(), slot_id))
    return [analyser.catalogue.slots[int(max(alike[needs])[-1])] for needs in sorted(alike)]


def _suited_to(
    slot: Slot, trial: _Trial, droppable: Collection[str], too_small_cap: CapCheck
) -> _Trial | None:
    """Add one change after another until the slot would take the job. None if it never would."""
    for _ in range(MOST_CHANGES + 1):
        matcher = trial.analyser.matcher
        if slot.id not in matcher.candidates:
            change = _next_change(trial.analyser, slot, droppable)
        elif refusal := too_small_cap(matcher):
            change = changes.under_cap(matcher, slot, refusal)
        else:
            return trial
        if change is None or change in trial.made.values():
            return None
        trial = trial.after(change)
    return None


def _next_change(analyser: Analyser, slot: Slot, droppable: Collection[str]) -> Change | None:
    matcher = analyser.matcher
    for resource, has in _lacking(matcher, slot).items():
        return changes.ask_for(resource, has) if has else None
    for clause, slots in _slots_by_clause(matcher).items():
        if slot.id not in slots:
            return changes.drop(matcher, clause) if clause in droppable else None
    return changes.as_start_asks(analyser, slot)
