"""Analyses a job against every machine, as condor_q -better-analyze does, with the planner's own matcher.

The result is a `Survey`, as REST names it. It takes each slot to be free.
"""

from __future__ import annotations

import difflib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from caraway.language import classads, images
from caraway.language.apps import app_of
from caraway.language.clauses import clauses
from caraway.language.prose import counted, excerpt
from caraway.language.values import Expr, constant, is_true
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.expressions import cached_scope, reachable_items
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.planner.refusals import mismatch
from scheduler.negotiation.planner.snapshot import Availability, Slot
from scheduler.negotiation.why.words import amount, amounts, listed

MOST_CLAUSES = 200
_QUOTED = 120  # characters of a clause, in a sentence
_STATES = {Availability.OFF: "off", Availability.DRAINING: "draining", Availability.AWAY: "not connected"}


@dataclass(frozen=True)
class Clause:
    """A clause of the job's requirements."""

    text: str
    machines: int
    """How many meet it."""
    together: int
    """How many meet it and all the clauses before it."""
    hint: str = ""


@dataclass(frozen=True)
class Size:
    """A request, beside the most that any slot has. Memory is in megabytes, and disk in kilobytes."""

    resource: str
    asked: float
    largest: float


@dataclass(frozen=True)
class Objection:
    """Why some machines that meet the job's requirements do not take it."""

    text: str
    machines: list[str]


@dataclass(frozen=True)
class Survey:
    """Each count of machines is of those that passed the test before it too."""

    machines: int
    large_enough: int
    wanted: int
    """Those that meet the job's requirements."""
    willing: int
    """Those whose own requirements the job meets."""
    suitable: int
    """Those that take the owner's Unix account, and fit the job beside any room for interactive jobs."""
    open: int
    sizes: list[Size]
    clauses: list[Clause]
    objections: list[Objection]
    cause: Cause | None
    sentence: str
    """Why no machine could run it now even if it were free. Empty if one could."""


class Analyser:
    def __init__(self, matcher: JobMatcher, catalogue: Catalogue, spellings: Mapping[str, str]) -> None:
        """`spellings` gives each of the machines' attributes as it is written, by its lower-case name."""
        self.matcher = matcher
        self.catalogue = catalogue
        self._spellings = spellings

    def with_attributes(self, attributes: Mapping[str, str]) -> Analyser:
        """An analyser of the job as it would be with these attributes, which are keyed in lower case."""
        auto_cluster = self.matcher.auto_cluster
        changed = replace(auto_cluster, ad={**auto_cluster.ad, **attributes})
        return Analyser(
            JobMatcher(changed, self.catalogue, time.thread_time), self.catalogue, self._spellings
        )

    def usable_slots(self) -> frozenset[int]:
        """The slots that are taking this owner's jobs, whatever those ask for."""
        auto_cluster = self.matcher.auto_cluster
        slots = self._slots(self.catalogue.open & self.catalogue.slots_for_account(auto_cluster.account))
        return frozenset(slot.id for slot in slots if slot.machine not in auto_cluster.avoids)

    def survey(self) -> Survey:
        matcher = self.matcher
        cause = mismatch(matcher, self.catalogue)
        sizes = self._sizes()
        tested = self._test_clauses()
        objections = self._objections()
        return Survey(
            machines=self._count_machines(self.catalogue.current),
            large_enough=self._count_machines(matcher.large_enough),
            wanted=self._count_machines(matcher.accepted_by_job),
            willing=self._count_machines(matcher.accepted_by_both),
            suitable=self._count_machines(matcher.suitable),
            open=self._count_machines(matcher.candidates),
            sizes=sizes,
            clauses=tested,
            objections=objections,
            cause=cause,
            sentence=self._sentence(cause, sizes, tested, objections) if cause else "",
        )

    def _slots(self, slot_ids: Iterable[int]) -> list[Slot]:
        return [self.catalogue.slots[slot_id] for slot_id in sorted(slot_ids)]

    def machine_names(self, slot_ids: Iterable[int]) -> list[str]:
        return sorted({self.catalogue.slots[slot_id].machine for slot_id in slot_ids})

    def _count_machines(self, slot_ids: Iterable[int]) -> int:
        return len(self.machine_names(slot_ids))

    def _sizes(self) -> list[Size]:
        slots = self._slots(self.catalogue.current)
        if not slots:
            return []
        largest = max(slots, key=lambda slot: (slot.total["cpus"], slot.total["memory"]))
        return [
            Size(name, asked, max(slot.total.get(name, 0) for slot in slots))
            for name, asked in self.matcher.evaluate(largest).requests.items()
        ]

    def _test_clauses(self) -> list[Clause]:
        tested = []
        meeting_all = self.catalogue.current
        for text in self.matcher.clauses[:MOST_CLAUSES]:
            meeting = self.matcher.slots_meeting(text)
            meeting_all &= meeting
            hint = self._hint(text) if self.catalogue.current and not meeting else ""
            tested.append(
                Clause(text, self._count_machines(meeting), self._count_machines(meeting_all), hint)
            )
        return tested

    def unknown_names(self, clause: str) -> dict[str, str | None]:
        """The clause's names that neither the job nor any machine has, each with its likely spelling."""
        names = classads.target_references(clause) - {"currenttime", *self._spellings}
        names -= classads.own_references(clause) & self.matcher.auto_cluster.ad.keys()
        return {name: self._likely_spelling(name) for name in sorted(names)[:5]}

    def _likely_spelling(self, name: str) -> str | None:
        if name.endswith("gpus") or app_of(name):  # not a slip for another: the pool has none
            return None
        close = difflib.get_close_matches(name, self._spellings, n=1, cutoff=0.75)
        return self._spellings[close[0]] if close else None

    def _hint(self, clause: str) -> str:
        """For a clause that no machine meets: a name that may be misspelt, or the machines' values."""
        for name, likely in self.unknown_names(clause).items():
            if name in map(str.lower, images.MACHINE_ATTRIBUTES):
                return "No machine has an Apptainer or a Podman that can run its image."
            if app := app_of(name):
                return f"The app {app} is not installed on any. Ask an admin, or choose an image that has it."
            start = clause.lower().find(name)
            as_written = clause[start : start + len(name)]
            guess = f" Did you mean {likely}?" if likely else ""
            return f"No machine has an attribute named {as_written}.{guess}"
        names = classads.target_references(clause) & self._spellings.keys()
        if not names or clause in self.matcher.size_clauses:
            return ""
        name = min(names)
        values = {slot.ad[name] for slot in self._slots(self.catalogue.current) if name in slot.ad}
        constants = sorted(excerpt(text, 40) for text in values if not isinstance(constant(text), Expr))
        return f"The machines have {self._spellings[name]} = {listed(constants)}." if constants else ""

    def _objections(self) -> list[Objection]:
        matcher = self.matcher
        slots_by_reason = defaultdict(set)
        for slot in self._slots(matcher.accepted_by_job - matcher.accepted_by_both):
            slots_by_reason[f"START needs {excerpt(self.refusing_clause(slot), _QUOTED)}"].add(slot.id)
        for slot in self._slots(matcher.accepted_by_both - matcher.accepted_by_agent):
            reason = slot.accounts.refusal(matcher.auto_cluster.account) if slot.accounts else None
            slots_by_reason[reason or ""].add(slot.id)
        for slot in self._slots(matcher.accepted_by_agent - matcher.suitable):
            slots_by_reason[f"keeps {amounts(slot.room)} for interactive jobs"].add(slot.id)
        refusing = [Objection(text, self.machine_names(slots)) for text, slots in slots_by_reason.items()]
        return refusing + self._closed_machines()

    def _closed_machines(self) -> list[Objection]:
        """The machines that could run the job, but are off, draining, away, set aside or avoided."""
        matcher = self.matcher
        slots_by_state = defaultdict(set)
        for slot in self._slots(matcher.suitable - matcher.candidates):
            state = _STATES.get(slot.availability) or slot.fault or matcher.auto_cluster.avoids[slot.machine]
            slots_by_state[state].add(slot.id)
        return [Objection(text, self.machine_names(slots)) for text, slots in slots_by_state.items()]

    def refusing_clause(self, slot: Slot) -> str:
        """The first clause of the slot's START that the job does not meet."""
        start = slot.ad.get("start", slot.ad.get("requirements", "undefined"))
        names = classads.own_references(start) | self.matcher.slot_references
        slot_scope = cached_scope(reachable_items(names, self.catalogue.ad(slot)))
        job_scope = cached_scope(self.matcher.items)
        unmet = (clause for clause in clauses(start) if not is_true(slot_scope.evaluate(clause, job_scope)))
        return next(unmet, start)

    def _sentence(
        self, cause: Cause, sizes: list[Size], tested: list[Clause], objections: list[Objection]
    ) -> str:
        if cause == Cause.NO_MACHINES:
            return "No machine offers a slot to the pool yet."
        if cause == Cause.TOO_LARGE:
            return _too_large(sizes, self._slots(self.usable_slots()))
        if cause == Cause.REQUIREMENTS:
            return self._unmet_requirements(tested)
        if cause == Cause.UNAVAILABLE:
            states = [
                f"{listed(it.machines)} {'is' if len(it.machines) == 1 else 'are'} {it.text}"
                for it in self._closed_machines()
            ]
            return f"No machine that fits it is taking jobs: {'; '.join(states)}."
        if cause == Cause.OVER_ROOM:
            return self._over_room()
        if cause == Cause.ACCOUNT:
            objection = next(it for it in objections if not it.text.startswith("START"))
            return f"It fits {objection.machines[0]}, but {objection.text}."
        count = self._count_machines(self.matcher.accepted_by_job)
        reasons = listed((it.text for it in objections), 2)
        if count == 1:
            return f"{objections[0].machines[0]} refuses it: {reasons}."
        return f"All {count:,} machines that fit it refuse it: {reasons}."

    def _over_room(self) -> str:
        slot = max(self._slots(self.matcher.only_with_room), key=lambda it: it.beside_room()["cpus"])
        left = slot.beside_room()
        requests = self.matcher.evaluate(slot, left).requests
        lacking = next(name for name in requests if requests[name] > left.get(name, 0))
        leaves = amount(lacking, left[lacking]) if left.get(lacking) else "none"
        return (
            "It fits only with room that is kept for interactive jobs: it asks for "
            f"{amount(lacking, requests[lacking])}, and {slot.machine} leaves {leaves} to other jobs."
        )

    def _unmet_requirements(self, tested: list[Clause]) -> str:
        for clause in tested:
            if not clause.machines:
                hint = f": {clause.hint[0].lower()}{clause.hint[1:]}" if clause.hint else "."
                return f"No machine meets its requirement {excerpt(clause.text, _QUOTED)}{hint}"
        for clause in tested:
            if not clause.together:
                return (
                    f"No machine meets all its requirements at once: {excerpt(clause.text, _QUOTED)} "
                    "rules out those that meet the ones before it."
                )
        large = counted(self._count_machines(self.matcher.large_enough), "machine")
        return f"Its requirements rule out the {large} large enough for it."


def _too_large(sizes: list[Size], usable: list[Slot]) -> str:
    for size in sizes:
        if size.asked > size.largest:
            asked = amount(size.resource, size.asked)
            largest = amount(size.resource, size.largest)
            if asked == largest:  # once they are rounded
                asked = f"just over {asked}"
            there_is = f"the largest slot has {largest}" if size.largest else "no machine has any"
            largest_usable = max((slot.total.get(size.resource, 0) for slot in usable), default=0)
            if 0 < largest_usable < size.largest:
                there_is = f"the largest slot that is taking jobs has {amount(size.resource, largest_usable)}"
            return f"No machine is large enough: it asks for {asked}, and {there_is}."
    together = listed((amount(size.resource, size.asked) for size in sizes), len(sizes))
    return f"No machine is large enough: no one slot has {together}."
