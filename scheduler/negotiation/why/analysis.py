"""How a job fares against each machine, by the planner's own tests, whatever is running."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from caraway.language import classads
from caraway.language.clauses import clauses
from caraway.language.prose import counted, excerpt
from caraway.language.values import Expr, constant, is_true
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.expressions import cached_scope, reachable_items
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.planner.refusals import mismatch
from scheduler.negotiation.planner.snapshot import Availability, Slot
from scheduler.negotiation.why.words import amount, listed

MOST_CLAUSES = 200
_QUOTED = 120  # characters of a clause
_STATES = {Availability.OFF: "off", Availability.DRAINING: "draining", Availability.AWAY: "not connected"}


@dataclass(frozen=True)
class Clause:
    text: str
    machines: int
    """Those that meet it."""
    together: int
    """Those that meet it and all the clauses before it."""
    hint: str = ""


@dataclass(frozen=True)
class Size:
    """Memory is in megabytes, and disk in kilobytes."""

    resource: str
    asked: float
    largest: float


@dataclass(frozen=True)
class Objection:
    """Of machines that meet the job's requirements."""

    text: str
    machines: list[str]


@dataclass(frozen=True)
class Survey:
    """Each count of machines is of those that passed the test before it too."""

    machines: int
    large_enough: int
    wanted: int
    willing: int
    suitable: int
    open: int
    sizes: list[Size]
    clauses: list[Clause]
    objections: list[Objection]
    cause: Cause | None
    sentence: str
    """Why no machine could run it now even if it were free. Empty if one could."""


class Surveyor:
    def __init__(self, matcher: JobMatcher, catalogue: Catalogue, spellings: Mapping[str, str]) -> None:
        """`spellings` gives each of the machines' attributes as it is written, by its lower-case name."""
        self.matcher, self.catalogue, self._spellings = matcher, catalogue, spellings

    def survey(self) -> Survey:
        matcher, catalogue = self.matcher, self.catalogue
        cause, sizes = mismatch(matcher, catalogue), self._sizes()
        tested, objections = self._clauses(), self._objections()
        steps = (
            catalogue.current,
            matcher.large_enough,
            matcher.accepted_by_job,
            matcher.accepted_by_both,
            matcher.suitable,
        )
        machines, large_enough, wanted, willing, suitable = (len(self.machines(slots)) for slots in steps)
        available = len(self.machines(matcher.candidates))
        sentence = self._sentence(cause, sizes, tested, objections) if cause else ""
        return Survey(
            machines,
            large_enough,
            wanted,
            willing,
            suitable,
            available,
            sizes,
            tested,
            objections,
            cause,
            sentence,
        )

    def _slots(self, keys: Iterable[int]) -> list[Slot]:
        return [self.catalogue.slots[key] for key in sorted(keys)]

    def machines(self, slots: Iterable[int]) -> list[str]:
        return sorted({self.catalogue.slots[key].machine for key in slots})

    def _sizes(self) -> list[Size]:
        if not (slots := self._slots(self.catalogue.current)):
            return []
        roomiest = max(slots, key=lambda slot: (slot.total["cpus"], slot.total["memory"]))
        return [
            Size(name, asked, max(slot.total.get(name, 0) for slot in slots))
            for name, asked in self.matcher.evaluate(roomiest).requests.items()
        ]

    def _clauses(self) -> list[Clause]:
        tested, remaining = [], self.catalogue.current
        for text in self.matcher.clauses[:MOST_CLAUSES]:
            slots = self.matcher.slots_meeting(text)
            remaining &= slots
            hint = "" if slots or not self.catalogue.current else self._hint(text)
            tested.append(Clause(text, len(self.machines(slots)), len(self.machines(remaining)), hint))
        return tested

    def unknown_names(self, clause: str) -> dict[str, str | None]:
        """The clause's names that neither the job nor any machine has, each with its likely spelling."""
        names = classads.target_references(clause) - {"currenttime", *self._spellings}
        names -= classads.own_references(clause) & self.matcher.auto_cluster.ad.keys()
        likely = {
            name: difflib.get_close_matches(name, self._spellings, 1, 0.75) for name in sorted(names)[:5]
        }
        return {name: self._spellings[found[0]] if found else None for name, found in likely.items()}

    def _hint(self, clause: str) -> str:
        for name, likely in self.unknown_names(clause).items():
            at = clause.lower().find(name)
            guess = f" Did you mean {likely}?" if likely else ""
            return f"No machine has an attribute named {clause[at : at + len(name)]}.{guess}"
        for name in sorted(classads.target_references(clause) & self._spellings.keys()):
            if clause not in self.matcher.size_clauses:
                values = {slot.ad[name] for slot in self._slots(self.catalogue.current) if name in slot.ad}
                plain = sorted(excerpt(text, 40) for text in values if not isinstance(constant(text), Expr))
                return f"The machines have {self._spellings[name]} = {listed(plain)}." if plain else ""
        return ""

    def _objections(self) -> list[Objection]:
        matcher, grounds = self.matcher, defaultdict(set)
        for slot in self._slots(matcher.accepted_by_job - matcher.accepted_by_both):
            grounds[f"START needs {excerpt(self.refusing_clause(slot), _QUOTED)}"].add(slot.id)
        for slot in self._slots(matcher.accepted_by_both - matcher.suitable):
            grounds[(slot.accounts and slot.accounts.refusal(matcher.auto_cluster.account)) or ""].add(
                slot.id
            )
        return [*(Objection(text, self.machines(slots)) for text, slots in grounds.items()), *self._closed()]

    def _closed(self) -> list[Objection]:
        """Of the machines that could run it, and are not taking it."""
        matcher, states = self.matcher, defaultdict(set)
        for slot in self._slots(matcher.suitable - matcher.candidates):
            state = _STATES.get(slot.availability) or slot.fault or matcher.auto_cluster.avoids[slot.machine]
            states[state].add(slot.id)
        return [Objection(text, self.machines(slots)) for text, slots in states.items()]

    def refusing_clause(self, slot: Slot) -> str:
        start = slot.ad.get("start", slot.ad.get("requirements", "undefined"))
        own = cached_scope(
            reachable_items(
                classads.own_references(start) | self.matcher.slot_references, self.catalogue.ad(slot)
            )
        )
        job = cached_scope(self.matcher.items)
        return next((clause for clause in clauses(start) if not is_true(own.evaluate(clause, job))), start)

    def _sentence(
        self, cause: Cause, sizes: list[Size], tested: list[Clause], against: list[Objection]
    ) -> str:
        if cause == Cause.NO_MACHINES:
            return "No machine offers a slot to the pool yet."
        if cause == Cause.TOO_LARGE:
            return _too_large(sizes)
        if cause == Cause.REQUIREMENTS:
            return self._unmet(tested)
        if cause == Cause.UNAVAILABLE:
            states = [
                f"{listed(it.machines)} {'is' if len(it.machines) == 1 else 'are'} {it.text}"
                for it in self._closed()
            ]
            return f"No machine that fits it is taking jobs: {'; '.join(states)}."
        if cause == Cause.ACCOUNT:
            objection = next(it for it in against if not it.text.startswith("START"))
            return f"It fits {objection.machines[0]}, but {objection.text}."
        count = len(self.machines(self.matcher.accepted_by_job))
        who = (
            against[0].machines[0] + " refuses"
            if count == 1
            else f"All {count:,} machines that fit it refuse"
        )
        return f"{who} it: {listed((it.text for it in against), 2)}."

    def _unmet(self, tested: list[Clause]) -> str:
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
        large = counted(len(self.machines(self.matcher.large_enough)), "machine")
        return f"Its requirements rule out the {large} large enough for it."


def _too_large(sizes: list[Size]) -> str:
    for size in sizes:
        if size.asked > size.largest:
            asked, largest = amount(size.resource, size.asked), amount(size.resource, size.largest)
            if asked == largest:
                asked = f"just over {asked}"
            there_is = f"the largest slot has {largest}" if size.largest else "no machine has any"
            return f"No machine is large enough: it asks for {asked}, and {there_is}."
    together = listed((amount(size.resource, size.asked) for size in sizes), len(sizes))
    return f"No machine is large enough: no one slot has {together}."
