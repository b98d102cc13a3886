"""The pool's slots, indexed for matching."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence

from caraway.language import classads
from scheduler.negotiation.planner.expressions import (
    AdItems,
    CachedExpression,
    SlotView,
    SlotViews,
    cached_scope,
    number_or_zero,
    reachable_items,
    with_amounts,
)
from scheduler.negotiation.planner.snapshot import STANDARD_RESOURCES, Availability, Resources, Slot


class Catalogue:
    """Answers questions about the slots as they are when wholly free, and caches each answer."""

    def __init__(self, slots: Sequence[Slot], now: float) -> None:
        self.now = now
        self.slots = {slot.id: slot for slot in slots}
        self.current = frozenset(slot.id for slot in slots if slot.availability != Availability.RETIRED)
        self.open = frozenset(slot.id for slot in slots if slot.availability == Availability.OPEN)
        self.resources = sorted({"gpus", *STANDARD_RESOURCES}.union(*(slot.total for slot in slots)))
        self.with_room = [slot for slot in slots if slot.room]
        """Those that keep room for interactive jobs."""
        self._attribute_names = frozenset({"currenttime"}.union(*(slot.ad for slot in slots)))
        self._distinct_totals = {
            name: sorted({slot.total.get(name, 0) for slot in slots}) for name in self.resources
        }
        self._cheapest_first = sorted(
            slots, key=lambda slot: (not slot.partitionable, slot.total["cpus"], slot.id)
        )
        self._ads: dict[int, dict[str, str]] = {}
        self._views: dict[frozenset[str], SlotViews] = {}
        self._expressions: dict[tuple[str, bool, AdItems], CachedExpression] = {}
        self._by_total: dict[tuple[str, int], frozenset[int]] = {}
        self._beside_room: dict[str, list[tuple[float, int]]] = {}
        self._by_account: dict[str | None, frozenset[int]] = {}

    def ad(self, slot: Slot) -> dict[str, str]:
        """The slot's ad, with the snapshot's time as CurrentTime."""
        if slot.id not in self._ads:
            self._ads[slot.id] = {**slot.ad, "currenttime": str(int(self.now))}
        return self._ads[slot.id]

    def views(self, names: frozenset[str]) -> SlotViews:
        """Divide the slots by their values for these attributes."""
        names &= self._attribute_names
        if names not in self._views:
            self._views[names] = self._divide(names)
        return self._views[names]

    def _divide(self, names: frozenset[str]) -> SlotViews:
        slots_by_items = defaultdict(list)
        for slot in self.slots.values():
            slots_by_items[reachable_items(names, self.ad(slot))].append(slot.id)
        views = []
        for items, slot_ids in slots_by_items.items():
            resources = tuple(name for name, _ in items if name in self._distinct_totals)
            views.append(SlotView(items, frozenset(slot_ids), resources))
        texts = {text for view in views for _, text in view.items}
        return SlotViews(
            distinct=views,
            by_slot={slot_id: view for view in views for slot_id in view.slots},
            job_references=frozenset().union(*map(classads.target_references, texts)),
        )

    def expression(self, text: str, of_job: bool, job_ad: Mapping[str, str]) -> CachedExpression:
        """Find all that the expression reads, by following references between the job's ad and the slots'."""
        own = classads.own_references(text)
        target = classads.target_references(text)
        job_names, slot_names = (own, target) if of_job else (target, own)
        while True:
            job_items = reachable_items(job_names, job_ad)
            slot_references = (classads.target_references(value) for _, value in job_items)
            views = self.views(slot_names.union(*slot_references))
            if views.job_references & job_ad.keys() <= job_names:
                break
            job_names |= views.job_references
        key = text, of_job, job_items
        if key not in self._expressions:
            self._expressions[key] = CachedExpression(text, of_job, job_items, views)
        return self._expressions[key]

    def slots_with(self, resource: str, amount: float) -> frozenset[int]:
        """The slots that have at least so much of the resource in all."""
        key = resource, bisect_left(self._distinct_totals[resource], amount)
        if key not in self._by_total:
            large_enough = (slot.id for slot in self.slots.values() if slot.total.get(resource, 0) >= amount)
            self._by_total[key] = frozenset(large_enough)
        return self._by_total[key]

    def short_beside_room(self, resource: str, amount: float) -> frozenset[int]:
        """The slots whose room for interactive jobs leaves less than so much of the resource."""
        if resource not in self._beside_room:
            left = ((slot.beside_room().get(resource, 0), slot.id) for slot in self.with_room)
            self._beside_room[resource] = sorted(left)
        rising = self._beside_room[resource]
        return frozenset(slot_id for _, slot_id in rising[: bisect_left(rising, (amount,))])

    def slots_for_account(self, account: str | None) -> frozenset[int]:
        """The slots whose agents take jobs of this Unix account."""
        if account not in self._by_account:
            self._by_account[account] = frozenset(
                slot.id
                for slot in self.slots.values()
                if not (slot.accounts and slot.accounts.refusal(account))
            )
        return self._by_account[account]

    def cheapest(self, slot_ids: frozenset[int]) -> Slot:
        """The one of these slots on which a job's weight is likely to be least."""
        return next(slot for slot in self._cheapest_first if slot.id in slot_ids)

    def weight(self, slot: Slot, amounts: Resources) -> float:
        """The SlotWeight of so much of the slot, which is what a submitter is charged for it."""
        if slot.ad.get("slotweight", "cpus").lower() == "cpus":
            return amounts["cpus"]
        taken = dict.fromkeys(slot.total, 0) | dict(amounts)
        items = with_amounts(reachable_items(["slotweight"], slot.ad), taken)
        weight = cached_scope(items).evaluate("SlotWeight")
        return max(0, number_or_zero(weight)) if isinstance(weight, int | float) else amounts["cpus"]
