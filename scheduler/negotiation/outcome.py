"""Stores what a cycle decided besides its matches: refusals, permits, reservations, and its own record."""

from __future__ import annotations

import time
from collections import Counter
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


def _plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value, order="deterministic"))


class Outcome:
    """Only what differs from the last cycle's is written, so a cycle that changes nothing writes nothing."""

    def __init__(self, snapshot: Snapshot, queue: Queue, plan: Plan, permit_seconds: float) -> None:
        self._snapshot, self._plan = snapshot, plan
        self._auto_clusters: dict[int, dict[str, Any]] = {}
        self._refusals_differ = False
        self._withdrawn: list[int] = []  # auto-clusters whose permit has ended or changed
        for key, row in queue.rows.items():
            columns: dict[str, Any] = {}
            if (refusal := plan.refusals.get(key)) and _plain(refusal) != row.refusal:
                columns["refusal"] = db.as_json(refusal)
                self._refusals_differ = True
            left = row.handover_until - snapshot.now
            terms = _plain(plan.permits.get(key))
            changed = terms != row.handover_terms
            if left > 0 and changed:
                self._withdrawn.append(key)
            if terms:
                if changed or left < permit_seconds / 2:
                    columns["handover_until"] = snapshot.now + permit_seconds
                    columns["handover_terms"] = db.as_json(terms)
            elif left > 0:
                columns["handover_until"] = 0
            if columns:
                self._auto_clusters[key] = columns
        self._reservations_differ = set(plan.reservations) != set(snapshot.reservations)

        started, self._waiting = Counter(match.auto_cluster for match in plan.matches), Counter[str]()
        for auto_cluster in (*queue.auto_clusters, *queue.local):
            if refusal := plan.refusals.get(auto_cluster.id):
                self._waiting[refusal.cause.value] += (
                    sum(it.count for it in auto_cluster.idle) - started[auto_cluster.id]
                )

    @property
    def differs(self) -> bool:
        return bool(self._auto_clusters) or self._reservations_differ

    def store(self) -> None:
        """Call as the writer."""
        db.update(AutoCluster, self._auto_clusters)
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
            signals.wake(signals.NEGOTIATE)  # room that is no longer kept is for others

    def record(self, matches: int, evictions: int) -> None:
        """Call as the writer."""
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
        if cycle.id % 100 == 0:
            NegotiationCycle.objects.filter(id__lte=cycle.id - KEPT_CYCLES).delete()
        signals.announce(CYCLES)
