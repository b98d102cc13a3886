"""What is free in each slot while a plan is made, and the best match that each auto-cluster can get."""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from caraway.language import classads
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.expressions import (
    cached_scope,
    number_or_zero,
    reachable_items,
    with_amounts,
)
from scheduler.negotiation.planner.job_matcher import Evaluation, JobMatcher
from scheduler.negotiation.planner.plan import Match
from scheduler.negotiation.planner.room import Room
from scheduler.negotiation.planner.snapshot import AutoCluster, Policy, Resources, Slot

_QUANTA = {"memory": 128, "disk": 1024}  # HTCondor rounds a request up to a multiple of these


class _Offer(NamedTuple):
    """A slot that matches an auto-cluster. The least is the best."""

    sort_key: tuple[float, float, float]
    slot_id: int
    slot_version: int
    """The offer is out of date once the slot's version has moved on."""


class Inventory:
    def __init__(self, catalogue: Catalogue, policy: Policy, room: Room) -> None:
        self._catalogue = catalogue
        self._policy = policy
        self._room = room
        self.free: dict[int, dict[str, float]] = {}
        self.reserved: defaultdict[int, dict[int, Resources]] = defaultdict(dict)
        """By slot and auto-cluster: what reservations keep from other auto-clusters."""
        for slot in catalogue.slots.values():
            self.free[slot.id] = dict(slot.total)
            for run in slot.runs:
                self._subtract(slot, run.resources)
        self.with_free_cpus = {slot_id for slot_id in catalogue.open if self.free[slot_id]["cpus"] > 0}
        self._with_ordinary_cpus = self.with_free_cpus.copy()  # outside the room for interactive jobs
        for slot in catalogue.with_room:
            self._drop_if_full(slot)
        self._taken_from: list[int] = []  # the slot of each match so far
        self._slot_versions: Counter[int] = Counter()
        # By auto-cluster: a heap of offers, and how much of `_taken_from` it reflects
        self._offers: dict[int, tuple[list[_Offer], int]] = {}

    def _subtract(self, slot: Slot, resources: Resources) -> None:
        free = self.free[slot.id]
        for name, amount in slot.taken_by(resources).items():
            free[name] = free.get(name, 0) - amount

    def _drop_if_full(self, slot: Slot) -> None:
        free = self.free[slot.id]
        if free["cpus"] <= 0:
            self.with_free_cpus.discard(slot.id)
        if self._room.outside(slot, free)["cpus"] <= 0:
            self._with_ordinary_cpus.discard(slot.id)

    def with_cpus_for(self, auto_cluster: AutoCluster) -> set[int]:
        """The slots that have a free core which its next job may take."""
        return self.with_free_cpus if self._room.places_left(auto_cluster) else self._with_ordinary_cpus

    def free_for(self, auto_cluster: AutoCluster, slot: Slot) -> Resources:
        """What is free in the slot, less any room for interactive jobs that its next job may not use."""
        return self._room.open_to(auto_cluster, slot, self.free[slot.id])

    def take(self, match: Match) -> None:
        slot = self._catalogue.slots[match.slot]
        self._subtract(slot, match.resources)
        self._room.take(slot, match)
        self._drop_if_full(slot)
        self._taken_from.append(match.slot)
        self._slot_versions[match.slot] += 1

    def match(self, matcher: JobMatcher, slot: Slot, free: Resources) -> Match | None:
        """What one of the auto-cluster's jobs would take of the slot with so much free, if they match."""
        evaluation = matcher.evaluate(slot, free)
        if not evaluation.matches(free):
            return None
        resources = dict(slot.taken_by(evaluation.requests))
        for name, quantum in _QUANTA.items():
            resources[name] = min(math.ceil(resources[name] / quantum) * quantum, free[name])
        return Match(
            auto_cluster=matcher.auto_cluster.id,
            slot=slot.id,
            resources=resources,
            weight=self._catalogue.weight(slot, resources),
            limits=evaluation.limits,
            machine_rank=evaluation.machine_rank,
        )

    def best_match(self, matcher: JobMatcher, is_allowed: Callable[[Match], bool]) -> Match | None:
        """The allowed match on the slot that ranks highest now."""
        offers = self._current_offers(matcher)
        tried = []
        best = None
        while offers and best is None:
            offer = heapq.heappop(offers)
            if offer.slot_version != self._slot_versions[offer.slot_id]:
                continue
            tried.append(offer)
            slot = self._catalogue.slots[offer.slot_id]
            match = self.match(matcher, slot, self._unreserved(slot, matcher.auto_cluster))
            if match and is_allowed(match):
                best = match
        for offer in tried:
            heapq.heappush(offers, offer)
        return best

    def _unreserved(self, slot: Slot, auto_cluster: AutoCluster) -> Resources:
        """What is free for the auto-cluster in the slot, less what is reserved for others."""
        if slot.id not in self.reserved:
            return self.free_for(auto_cluster, slot)
        free = dict(self.free_for(auto_cluster, slot))
        for holder_id, reserved in self.reserved[slot.id].items():
            if holder_id != auto_cluster.id:
                for name, amount in reserved.items():
                    free[name] -= amount
        if slot.room and self._room.places_left(auto_cluster):  # no reservation takes the room from it
            for name, unused in self._room.unused(slot).items():
                free[name] = max(free[name], min(unused, self.free[slot.id][name]))
        return free

    def _current_offers(self, matcher: JobMatcher) -> list[_Offer]:
        """The auto-cluster's heap. Only the slots that have changed since the last call are ranked again."""
        auto_cluster = matcher.auto_cluster
        with_cpus = self.with_cpus_for(auto_cluster)
        if auto_cluster.id in self._offers:
            offers, seen = self._offers[auto_cluster.id]
            to_rank = with_cpus.intersection(self._taken_from[seen:])
        else:
            offers = []
            to_rank = with_cpus
        for slot_id in to_rank & matcher.suitable:
            slot = self._catalogue.slots[slot_id]
            free = self.free_for(auto_cluster, slot)
            evaluation = matcher.evaluate(slot, free)
            if evaluation.matches(free) and slot.machine not in auto_cluster.avoids:
                sort_key = self._sort_key(matcher, slot, evaluation)
                heapq.heappush(offers, _Offer(sort_key, slot_id, self._slot_versions[slot_id]))
        self._offers[auto_cluster.id] = offers, len(self._taken_from)
        return offers

    def _sort_key(
        self, matcher: JobMatcher, slot: Slot, evaluation: Evaluation
    ) -> tuple[float, float, float]:
        """By NEGOTIATOR_PRE_JOB_RANK, the job's rank and NEGOTIATOR_POST_JOB_RANK, highest first."""
        policy = self._policy
        if policy.pre_job_rank:
            pre_job_rank = self._rank(policy.pre_job_rank, matcher, slot)
        else:  # HTCondor's default: the machine's own rank, then the tightest fit
            free = self.free[slot.id]
            pre_job_rank = 1e7 * evaluation.machine_rank - 1e5 * free["cpus"] - free["memory"]
        post_job_rank = self._rank(policy.post_job_rank, matcher, slot) if policy.post_job_rank else 0
        return -pre_job_rank, -evaluation.job_rank, -post_job_rank

    def _rank(self, text: str, matcher: JobMatcher, slot: Slot) -> float:
        names = classads.own_references(text) | matcher.slot_references
        items = with_amounts(reachable_items(names, self._catalogue.ad(slot)), self.free[slot.id])
        return number_or_zero(cached_scope(items).evaluate(text, cached_scope(matcher.items)))
