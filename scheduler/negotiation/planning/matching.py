"""Whether a shape and a slot accept each other, and on what terms.

An evaluation costs far more than a look-up, so slots that agree on all that a shape reads are judged once,
and sizes are compared as numbers.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache

from scheduler.errors import BadInput
from scheduler.language import classads
from scheduler.language.values import Value, is_true, literal
from scheduler.negotiation.planning.clauses import clauses, for_gpus, joined, sized_resource
from scheduler.negotiation.planning.snapshot import Availability, Resources, Shape, Slot

Items = tuple[tuple[str, str], ...]
SLOWEST_SECONDS = 2
_LEAST = {"cpus": 1, "memory": 1, "disk": 1}
_LIMIT = re.compile(r"([\w.-]{1,200})(?::(\d{1,15}(?:\.\d*)?|\.\d+))?")


@lru_cache(maxsize=8192)
def scope(items: Items) -> classads.Scope:
    return classads.Scope(dict(items))


def number(value: Value) -> float:
    """As a rank is read: what is not a number counts as 0."""
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0


def excerpt(names: Iterable[str], ad: Mapping[str, str]) -> Items:
    """All of the ad that can be reached from the names."""
    return tuple(sorted(classads.closure(names, ad).items()))


def with_amounts(items: Items, amounts: Resources) -> Items:
    return tuple((name, literal(amounts[name]) if name in amounts else text) for name, text in items)


def fits(wanted: Resources, free: Resources) -> bool:
    return all(amount <= free.get(name, 0) for name, amount in wanted.items())


def parse_limits(value: Value) -> dict[str, float]:
    if value is None:
        return {}
    if not isinstance(value, str):
        raise BadInput(f"Its ConcurrencyLimits is {literal(value)[:80]}, which is not a text.")
    limits: dict[str, float] = defaultdict(float)
    for word in value.lower().replace(",", " ").split():
        if not (found := _LIMIT.fullmatch(word)):
            raise BadInput(f"Its ConcurrencyLimits holds {word[:80]}, which is neither name nor name:weight.")
        limits[found[1]] += float(found[2] or 1) or 1
    return dict(limits)


@dataclass(frozen=True, eq=False)
class View:
    """What a shape can see of some slots, which is the same for them all."""

    items: Items
    slots: frozenset[int]
    counted: tuple[str, ...]
    """The resources in it, whose amounts fall as a partitionable slot fills."""


@dataclass(frozen=True)
class Verdict:
    job_accepts: bool
    """Sizes aside."""
    slot_accepts: bool
    requests: Resources
    limits: Resources
    job_rank: float
    machine_rank: float


class Catalogue:
    """The pool's slots, indexed for matching."""

    def __init__(self, slots: Sequence[Slot], now: float) -> None:
        self.now = now
        self.slots = {slot.id: slot for slot in slots}
        self.current = frozenset(slot.id for slot in slots if slot.availability != Availability.RETIRED)
        self.open = frozenset(slot.id for slot in slots if slot.availability == Availability.OPEN)
        self.resources = sorted({"gpus", *_LEAST}.union(*(slot.total for slot in slots)))
        self._names = frozenset({"currenttime"}.union(*(slot.ad for slot in slots)))
        self._amounts = {name: sorted({s.total.get(name, 0) for s in slots}) for name in self.resources}
        self._by_size = sorted(slots, key=lambda slot: (not slot.partitionable, slot.total["cpus"], slot.id))
        self._holding: dict[tuple[str, int], frozenset[int]] = {}
        self._views: dict[frozenset[str], tuple[list[View], dict[int, View]]] = {}
        self._taking: dict[str | None, frozenset[int]] = {}

    def ad(self, slot: Slot) -> dict[str, str]:
        return {**slot.ad, "currenttime": str(int(self.now))}

    def views(self, names: frozenset[str]) -> tuple[list[View], dict[int, View]]:
        """The different views that the names give, and each slot's."""
        names = names & self._names | {"requirements", "rank"}
        if names not in self._views:
            alike = defaultdict(list)
            for slot in self.slots.values():
                alike[excerpt(names, self.ad(slot))].append(slot.id)
            views = [
                View(items, frozenset(slots), tuple(name for name, _ in items if name in self._amounts))
                for items, slots in alike.items()
            ]
            self._views[names] = views, {slot: view for view in views for slot in view.slots}
        return self._views[names]

    def holding(self, resource: str, amount: float) -> frozenset[int]:
        """The slots that have so much in all."""
        key = resource, bisect_left(self._amounts[resource], amount)
        if key not in self._holding:
            slots = self.slots.values()
            self._holding[key] = frozenset(slot.id for slot in slots if slot.total.get(resource, 0) >= amount)
        return self._holding[key]

    def taking(self, account: str | None) -> frozenset[int]:
        """The slots whose agents take jobs of this Unix account."""
        if account not in self._taking:
            self._taking[account] = frozenset(
                slot.id
                for slot in self.slots.values()
                if not (slot.accounts and slot.accounts.refusal(account))
            )
        return self._taking[account]

    def smallest(self, slots: frozenset[int]) -> Slot:
        """The one of them on which a job is likely to cost least."""
        return next(slot for slot in self._by_size if slot.id in slots)

    def weight(self, slot: Slot, amounts: Resources) -> float:
        """What so much of the slot costs."""
        if slot.ad.get("slotweight", "cpus").lower() == "cpus":
            return amounts["cpus"]
        taken = dict.fromkeys(slot.total, 0) | dict(amounts)
        weight = scope(with_amounts(excerpt(["slotweight"], slot.ad), taken)).evaluate("SlotWeight")
        return max(0, number(weight)) if isinstance(weight, int | float) else amounts["cpus"]


class Suitor:
    """One shape's dealings with the slots. Raises BadInput for expressions that cannot be used."""

    def __init__(self, shape: Shape, catalogue: Catalogue, timer: Callable[[], float] = float) -> None:
        self.shape, self._catalogue, self._timer = shape, catalogue, timer
        self.items: Items = tuple(shape.ad.items())
        self.clauses = clauses(shape.ad.get("requirements", "true"))
        if "requiregpus" in shape.ad:
            self.clauses += clauses(for_gpus(shape.ad["requiregpus"], frozenset(shape.ad)))
        sized = {clause: sized_resource(clause) for clause in self.clauses}
        self.sized = {clause: name for clause, name in sized.items() if name in catalogue.resources}
        self._conditions = joined([clause for clause in self.clauses if clause not in self.sized])
        texts = [self._conditions, *(text for name, text in self.items if name != "requirements")]
        self.reads = frozenset().union(*map(classads.target_references, texts))
        if "currenttime" in self.reads:
            self.items += (("currenttime", str(int(catalogue.now))),)
        self.views, self._view_of = catalogue.views(self.reads)
        self._verdicts: dict[tuple[View, tuple[float, ...]], Verdict] = {}
        self._seconds = 0.0

    def verdict(self, slot: Slot, free: Resources | None = None) -> Verdict:
        """On the slot with so much free, or wholly free."""
        view = self._view_of[slot.id]
        if free is None or not view.counted or not slot.partitionable:
            return self.on(view)
        return self.on(view, tuple(max(0, free.get(name, 0)) for name in view.counted))

    def on(self, view: View, amounts: tuple[float, ...] = ()) -> Verdict:
        if (view, amounts) not in self._verdicts:
            items = with_amounts(view.items, dict(zip(view.counted, amounts, strict=False)))
            with self._timed():
                self._verdicts[view, amounts] = self._judge(scope(self.items), scope(items))
        return self._verdicts[view, amounts]

    def meeting(self, clause: str) -> frozenset[int]:
        """The slots that meet one clause of the shape's requirements."""
        views, _ = self._catalogue.views(self.reads | classads.target_references(clause))
        slots: set[int] = set()
        for view in views:
            with self._timed():
                if is_true(scope(self.items).evaluate(clause, scope(view.items))):
                    slots |= view.slots
        return self._catalogue.current & slots

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = self._timer()
        yield
        self._seconds += self._timer() - began
        if self._seconds > SLOWEST_SECONDS:
            raise BadInput(f"Its expressions took more than {SLOWEST_SECONDS} seconds to match.")

    def _judge(self, job: classads.Scope, slot: classads.Scope) -> Verdict:
        accepts, requests = is_true(job.evaluate(self._conditions, slot)), dict[str, float](_LEAST)
        for name in self._catalogue.resources:
            amount = job.evaluate(f"MY.Request{name}", slot) if f"request{name}" in self.shape.ad else None
            if not isinstance(amount, int | float) or not math.isfinite(amount):
                accepts = accepts and name not in self.sized.values()
            elif amount > 0:
                requests[name] = math.ceil(amount)
        limited = "concurrencylimits" in self.shape.ad
        return Verdict(
            job_accepts=accepts,
            slot_accepts=is_true(slot.evaluate("MY.Requirements", job)),
            requests=requests,
            limits=parse_limits(job.evaluate("MY.ConcurrencyLimits", slot)) if limited else {},
            job_rank=number(job.evaluate("MY.Rank", slot)),
            machine_rank=number(slot.evaluate("MY.Rank", job)),
        )

    def _where(self, holds: Callable[[Verdict], bool]) -> frozenset[int]:
        return frozenset().union(*(view.slots for view in self.views if holds(self.on(view))))

    @cached_property
    def large_enough(self) -> frozenset[int]:
        holding = self._catalogue.holding
        parts = (
            view.slots.intersection(*(holding(*request) for request in self.on(view).requests.items()))
            for view in self.views
        )
        return frozenset().union(*parts) & self._catalogue.current

    @cached_property
    def wanted(self) -> frozenset[int]:
        return self.large_enough & self._where(lambda verdict: verdict.job_accepts)

    @cached_property
    def willing(self) -> frozenset[int]:
        return self.wanted & self._where(lambda verdict: verdict.slot_accepts)

    @cached_property
    def suitable(self) -> frozenset[int]:
        """The slots that could run it, were they free and open."""
        return self.willing & self._catalogue.taking(self.shape.account)
