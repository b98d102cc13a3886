"""Stores what a cycle decided besides its matches: refusals, permits, reservations, and its own record."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

import msgspec

from scheduler import db, signals
from scheduler.db import create
from scheduler.jobs import lifecycle
from scheduler.models import AutoCluster, NegotiationCycle, Reservation, Run
from scheduler.negotiation.planner.plan import Plan
from scheduler.negotiation.planner.snapshot import Snapshot
from scheduler.negotiation.snapshots import Queue

CYCLES = "cycles"
"""The topic that is announced when a cycle has been recorded."""
KEPT_CYCLES = 1000
_PRUNE_EVERY = 100  # cycles


def _as_stored(value: object) -> Any:
    """As the value would be read back from a JSONField."""
    return msgspec.json.decode(msgspec.json.encode(value, order="deterministic"))


class Outcome:
    """Only what differs from the last cycle's is written, so a cycle that changes nothing writes nothing."""

    def __init__(self, snapshot: Snapshot, queue: Queue, plan: Plan, permit_seconds: float) -> None:
        self._snapshot = snapshot
        self._queue = queue
        self._plan = plan
        self._changes: defaultdict[int, dict[str, Any]] = defaultdict(dict)  # of each auto-cluster's columns
        self._refusals_differ = False
        self._withdrawn: list[int] = []  # auto-clusters whose permit has ended or changed
        for row in queue.rows.values():
            self._compare_refusal(row)
            self._compare_permit(row, permit_seconds)
        self._reservations_differ = set(plan.reservations) != set(snapshot.reservations)
        self._waiting = self._count_waiting()

    def _compare_refusal(self, row: AutoCluster) -> None:
        refusal = self._plan.refusals.get(row.id)
        if refusal and _as_stored(refusal) != row.refusal:
            self._changes[row.id]["refusal"] = db.as_json(refusal)
            self._refusals_differ = True

    def _compare_permit(self, row: AutoCluster, permit_seconds: float) -> None:
        now = self._snapshot.now
        seconds_left = row.handover_until - now
        terms = _as_stored(self._plan.permits.get(row.id))
        terms_differ = terms != row.handover_terms
        if seconds_left > 0 and terms_differ:
            self._withdrawn.append(row.id)
        if terms:
            if terms_differ or seconds_left < permit_seconds / 2:
                self._changes[row.id]["handover_until"] = now + permit_seconds
                self._changes[row.id]["handover_terms"] = db.as_json(terms)
        elif seconds_left > 0:
            self._changes[row.id]["handover_until"] = 0

    def _count_waiting(self) -> Counter[str]:
        """The jobs that the plan leaves idle, by cause."""
        started = Counter(match.auto_cluster for match in self._plan.matches)
        waiting: Counter[str] = Counter()
        for auto_cluster in (*self._queue.auto_clusters, *self._queue.local):
            if refusal := self._plan.refusals.get(auto_cluster.id):
                waiting[refusal.cause.value] += auto_cluster.idle_count - started[auto_cluster.id]
        return waiting

    @property
    def has_changes(self) -> bool:
        return bool(self._changes) or self._reservations_differ

    def store_changes(self) -> None:
        """Write the refusals, permits and reservations. Call it in a writer's transaction."""
        db.update(AutoCluster, self._changes)
        if self._withdrawn:
            lifecycle.recall_prefetched(Run.objects.filter(auto_cluster__in=db.listed(self._withdrawn)))
        if self._refusals_differ:
            signals.announce(signals.JOBS)
        if self._reservations_differ:
            Reservation.objects.all().delete()
            Reservation.objects.bulk_create(
                Reservation(
                    slot_id=it.slot, auto_cluster_id=it.auto_cluster, jobs=it.jobs, preempting=it.preempting
                )
                for it in self._plan.reservations
            )
            signals.announce(signals.MACHINES)
            signals.wake(signals.NEGOTIATE)  # other jobs may now use the room that was reserved

    def record_cycle(self, matches: int, evictions: int) -> None:
        """Add the cycle to the history, if it did anything. Call it in a writer's transaction."""
        if not (matches or evictions or self._refusals_differ):
            return
        cycle = NegotiationCycle(
            started_at=self._snapshot.now,
            seconds=time.time() - self._snapshot.now,
            matches=matches,
            evictions=evictions,
            refusals=self._waiting,
            shares={name: asdict(share) for name, share in self._plan.shares.items()},
        )
        create([cycle])
        if cycle.id % _PRUNE_EVERY == 0:
            NegotiationCycle.objects.filter(id__lte=cycle.id - KEPT_CYCLES).delete()
        signals.announce(CYCLES)
