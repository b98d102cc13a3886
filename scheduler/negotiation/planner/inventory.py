"""What is free in each slot while a plan is made, and the best offer that each auto-cluster can get."""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from caraway.language import classads
from scheduler.negotiation.planner.job_matcher import (
    Catalogue,
    JobMatcher,
    Verdict,
    fits,
    number,
    picked,
    scope,
    with_amounts,
)
from scheduler.negotiation.planner.plan import Match
from scheduler.negotiation.planner.snapshot import Policy, Resources, Slot

_STEPS = {"memory": 128, "disk": 1024}  # HTCondor rounds a request up to these


class _Offer(NamedTuple):
    order: tuple[float, float, float]
    slot: int
    changes: int


class Inventory:
    def __init__(self, catalogue: Catalogue, policy: Policy) -> None:
        self._catalogue, self._policy = catalogue, policy
        self.free: dict[int, dict[str, float]] = {}
        self.kept: defaultdict[int, dict[int, Resources]] = defaultdict(dict)
        """By slot and auto-cluster: what reservations keep from other auto-clusters."""
        self._changed: list[int] = []
        self._changes: Counter[int] = Counter()
        self._offers: dict[int, tuple[list[_Offer], int]] = {}
        for slot in catalogue.slots.values():
            self.free[slot.id] = dict(slot.total)
            for run in slot.runs:
                self._subtract(slot, run.resources)
        self.with_room = {slot for slot in catalogue.open if self.free[slot]["cpus"] > 0}

    def _subtract(self, slot: Slot, resources: Resources) -> None:
        free = self.free[slot.id]
        for name, amount in (resources if slot.partitionable else slot.total).items():
            free[name] = free.get(name, 0) - amount

    def take(self, match: Match) -> None:
        self._subtract(self._catalogue.slots[match.slot], match.resources)
        if self.free[match.slot]["cpus"] <= 0:
            self.with_room.discard(match.slot)
        self._changed.append(match.slot)
        self._changes[match.slot] += 1

    def terms(self, matcher: JobMatcher, slot: Slot, free: Resources) -> Match | None:
        """What one of the auto-cluster's jobs would take of the slot with so much free, if they match."""
        verdict = matcher.verdict(slot, free)
        return self._match(matcher, slot, free, verdict) if _agreed(verdict, free) else None

    def _match(self, matcher: JobMatcher, slot: Slot, free: Resources, verdict: Verdict) -> Match:
        resources = dict(verdict.requests if slot.partitionable else slot.total)
        for name, step in _STEPS.items():
            resources[name] = min(math.ceil(resources[name] / step) * step, free[name])
        weight = self._catalogue.weight(slot, resources)
        return Match(
            matcher.auto_cluster.id, slot.id, resources, weight, verdict.limits, verdict.machine_rank
        )

    def free_for(self, auto_cluster: int, slot: int) -> Resources:
        if slot not in self.kept:
            return self.free[slot]
        free = dict(self.free[slot])
        for holder, kept in self.kept[slot].items():
            for name, amount in kept.items() if holder != auto_cluster else ():
                free[name] -= amount
        return free

    def best(self, matcher: JobMatcher, allowed: Callable[[Match], bool]) -> Match | None:
        """The allowed match on the slot that ranks highest now."""
        offers, passed, found = self._current_offers(matcher), [], None
        while offers and not found:
            offer = heapq.heappop(offers)
            if offer.changes == self._changes[offer.slot]:
                passed.append(offer)
                slot = self._catalogue.slots[offer.slot]
                match = self.terms(matcher, slot, self.free_for(matcher.auto_cluster.id, slot.id))
                found = match if match and allowed(match) else None
        for offer in passed:
            heapq.heappush(offers, offer)
        return found

    def _current_offers(self, matcher: JobMatcher) -> list[_Offer]:
        """A heap for each auto-cluster, which catches up only on the slots that changed since its last turn."""
        offers, seen = self._offers.get(matcher.auto_cluster.id, ([], None))
        slots = self.with_room if seen is None else self.with_room.intersection(self._changed[seen:])
        for key in slots & matcher.suitable:
            slot, free = self._catalogue.slots[key], self.free[key]
            verdict = matcher.verdict(slot, free)
            if _agreed(verdict, free) and slot.machine not in matcher.auto_cluster.avoids:
                heapq.heappush(offers, _Offer(self._order(matcher, slot, verdict), key, self._changes[key]))
        self._offers[matcher.auto_cluster.id] = offers, len(self._changed)
        return offers

    def _order(self, matcher: JobMatcher, slot: Slot, verdict: Verdict) -> tuple[float, float, float]:
        free, policy = self.free[slot.id], self._policy
        if policy.pre_job_rank:
            first = self._rank(policy.pre_job_rank, matcher, slot)
        else:
            first = 1e7 * verdict.machine_rank - 1e5 * free["cpus"] - free["memory"]
        last = self._rank(policy.post_job_rank, matcher, slot) if policy.post_job_rank else 0
        return -first, -verdict.job_rank, -last

    def _rank(self, text: str, matcher: JobMatcher, slot: Slot) -> float:
        items = picked(classads.own_references(text) | matcher.reads, self._catalogue.ad(slot))
        return number(scope(with_amounts(items, self.free[slot.id])).evaluate(text, scope(matcher.items)))


def _agreed(verdict: Verdict, free: Resources) -> bool:
    return verdict.job_accepts and verdict.slot_accepts and fits(verdict.requests, free)
