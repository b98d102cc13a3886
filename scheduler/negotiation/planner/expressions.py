"""ClassAd expressions, evaluated once for each set of slots that they cannot tell apart."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.values import Value, is_true, literal
from scheduler.negotiation.planner.snapshot import Resources, Slot

AdItems = tuple[tuple[str, str], ...]
"""An ad's names and expressions, in a form that can be a dictionary's key."""
Timed = Callable[[Callable[[], Value]], Value]
"""Runs an evaluation, and counts its time against the auto-cluster that asked for it."""


@lru_cache(maxsize=8192)
def cached_scope(items: AdItems) -> classads.Scope:
    return classads.Scope(dict(items))


def number_or_zero(value: Value) -> float:
    """As HTCondor reads a rank."""
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0


def reachable_items(names: Iterable[str], ad: Mapping[str, str]) -> AdItems:
    """These attributes of the ad, and all that they refer to."""
    return tuple(sorted(classads.closure(names, ad).items()))


def with_amounts(items: AdItems, amounts: Resources) -> AdItems:
    """The same items, with these amounts as the values of any resources among them."""
    return tuple((name, literal(amounts[name]) if name in amounts else text) for name, text in items)


@dataclass(frozen=True, eq=False)
class SlotView:
    """The attributes that an expression reads of a slot, and all the slots that agree in them."""

    items: AdItems
    slots: frozenset[int]
    resources: tuple[str, ...]
    """The resources among the attributes. Their amounts fall as a partitionable slot fills."""

    def amounts(self, slot: Slot, free: Resources | None) -> tuple[float, ...]:
        """What is free of each of `resources`. Empty where the slot's own ad has the right values."""
        if free is None or not self.resources or not slot.partitionable:
            return ()
        return tuple(max(0, free.get(name, 0)) for name in self.resources)


@dataclass(frozen=True, eq=False)
class SlotViews:
    """All the slots, divided by their values for some attributes."""

    distinct: list[SlotView]
    by_slot: dict[int, SlotView]
    job_references: frozenset[str]
    """The job's attributes that those values refer to."""


class CachedExpression:
    """A job's or a slot's expression, shared by all the jobs that agree in the attributes that it reads."""

    def __init__(self, text: str, of_job: bool, job_items: AdItems, views: SlotViews) -> None:
        self.views = views
        self._text = text
        self._of_job = of_job
        self._job_items = job_items
        # Not `cached_scope`: a slot may have the same items, and the library cannot match an ad with itself.
        self._job = classads.Scope(dict(job_items))
        self._values: dict[tuple[SlotView, tuple[float, ...]], Value] = {}
        self._slots_where_true: frozenset[int] | None = None

    def value(self, view: SlotView, amounts: tuple[float, ...], timed: Timed) -> Value:
        """Raises BadInput if the job makes the expression unsafe to evaluate."""
        if (view, amounts) not in self._values:
            free = dict(zip(view.resources, amounts, strict=False))
            slot = cached_scope(with_amounts(view.items, free))
            my, target = (self._job, slot) if self._of_job else (slot, self._job)
            self._values[view, amounts] = timed(lambda: my.evaluate(self._text, target))
        value = self._values[view, amounts]
        if isinstance(value, classads.Unsafe) and self._is_job_at_fault():
            raise BadInput(value.explained("One of its expressions"))
        return value

    def _is_job_at_fault(self) -> bool:
        """A slot's expression that is unsafe by itself only keeps jobs off that slot."""
        return self._of_job or classads.could_be_unsafe(text for _, text in self._job_items)

    def slots_where_true(self, timed: Timed) -> frozenset[int]:
        """Each slot is taken to be wholly free."""
        if self._slots_where_true is None:
            passing = (view.slots for view in self.views.distinct if is_true(self.value(view, (), timed)))
            self._slots_where_true = frozenset().union(*passing)
        return self._slots_where_true
