"""Carries out a plan, as far as it still holds.

Only a cycle makes new claims, and cycles never overlap: a handover only renews one. So slots, limits and
quotas have at least the room that the snapshot showed. Only machines, slots and jobs are checked again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from caraway.protocol.hold_codes import HoldCode
from scheduler import db, signals
from scheduler.compiled_queries.negotiation import SLOT_TERMS, open_slot_terms
from scheduler.execution.placement import next_jobs, place
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Run, Slot
from scheduler.negotiation.planner.plan import Eviction, Match
from scheduler.negotiation.planner.snapshot import STANDARD_RESOURCES, AutoCluster, Snapshot
from scheduler.negotiation.snapshots import Machines

ACTOR = "negotiator"
CHUNK = 500  # jobs in one transaction


class Starter:
    """Starts the jobs of one plan's matches."""

    def __init__(self, machines: Machines, snapshot: Snapshot) -> None:
        self._machines = machines
        self._submitters = {
            auto_cluster.id: auto_cluster.submitter for auto_cluster in snapshot.auto_clusters
        }

    def start(self, ledger: Ledger, matches: Sequence[Match]) -> int:
        """Returns how many started. Matches must come grouped by auto-cluster, as from `in_chunks`.

        If a match's slot has changed or its job has gone, another cycle is asked for.
        """
        slots = self._unchanged_slots({match.slot for match in matches})
        ledger.load_slot_indexes({slot.machine_id for slot in slots.values()})
        devices = _free_devices(slots)
        started = 0
        for auto_cluster, own_matches in groupby(matches, key=lambda match: match.auto_cluster):
            valid = [match for match in own_matches if match.slot in slots]
            submitter = self._submitters[auto_cluster]
            for match, job in zip(valid, next_jobs(ledger, auto_cluster, len(valid)), strict=False):
                slot = slots[match.slot]
                taken = match.resources
                place(
                    ledger,
                    job,
                    self._machines.rows[slot.machine_id],
                    slot,
                    cpus=taken["cpus"],
                    memory_mb=taken["memory"],
                    disk_kb=taken["disk"],
                    resources={
                        name: amount for name, amount in taken.items() if name not in STANDARD_RESOURCES
                    },
                    devices={
                        name: list(islice(free, int(taken[name])))
                        for name, free in devices[slot.id].items()
                        if taken.get(name)
                    },
                    limits=match.limits,
                    group=submitter.group,
                    user=submitter.user,
                    weight=match.weight,
                    machine_rank=match.machine_rank,
                )
                started += 1
        if started < len(matches):
            ledger.wake(signals.NEGOTIATE)
        return started

    def _unchanged_slots(self, slot_ids: set[int]) -> dict[int, Slot]:
        """Those of the slots that are still open, and still as they were in the snapshot."""
        rows = self._machines.slot_rows
        return {
            slot_id: rows[slot_id]
            for slot_id, *terms in open_slot_terms(slot_ids)
            if terms == [getattr(rows[slot_id], name) for name in SLOT_TERMS]
        }


def _free_devices(slots: dict[int, Slot]) -> dict[int, dict[str, Iterator[str]]]:
    """By slot and resource, the ids that no run holds. One that is declared twice can go to two jobs."""
    free = {
        slot_id: {name: list(ids) for name, ids in slot.devices.items()} for slot_id, slot in slots.items()
    }
    with_devices = [slot_id for slot_id, slot in slots.items() if slot.devices]
    if with_devices:
        for slot_id, held in Run.objects.open().filter(slot__in=with_devices).values_list("slot", "devices"):
            for name, ids in held.items():
                for device in ids:
                    if device in free[slot_id].get(name, ()):
                        free[slot_id][name].remove(device)
    return {slot_id: {name: iter(ids) for name, ids in by_name.items()} for slot_id, by_name in free.items()}


def in_chunks(matches: Sequence[Match]) -> list[list[Match]]:
    """Divide the matches among transactions, with each auto-cluster's together and still in order."""
    by_auto_cluster = defaultdict(list)
    for match in matches:
        by_auto_cluster[match.auto_cluster].append(match)
    return list(db.chunks((match for group in by_auto_cluster.values() for match in group), CHUNK))


def recharge(auto_clusters: Sequence[AutoCluster]) -> None:
    """Charge these auto-clusters' runs to their present submitters, which handovers then copy."""
    for auto_cluster in auto_clusters:
        group, user = auto_cluster.submitter
        with db.writing():
            Run.objects.unended().filter(auto_cluster=auto_cluster.id).update(group=group, user=user)


def evict(evictions: Sequence[Eviction]) -> int:
    """Returns how many runs it evicted. Those that have ended or are already stopping are skipped."""
    evicted = 0
    for chunk in db.chunks(evictions, CHUNK):
        reasons = {eviction.run: eviction.reason for eviction in chunk}
        with open_ledger(ACTOR) as ledger:
            for job, run in ledger.load_runs(Run.objects.filter(id__in=reasons)):
                if not run.stopping:
                    lifecycle.evict(ledger, job, reasons[run.id])
                    evicted += 1
    return evicted


def hold(auto_cluster: int, error: str) -> None:
    """Hold the waiting jobs of an auto-cluster that cannot be matched."""
    reason = f"The job cannot be matched. {error}"
    held = CHUNK
    while held == CHUNK:
        with open_ledger(ACTOR) as ledger:
            jobs = next_jobs(ledger, auto_cluster, CHUNK)
            for job in jobs:
                lifecycle.hold(ledger, job, reason, HoldCode.JobPolicyUndefined)
        held = len(jobs)
