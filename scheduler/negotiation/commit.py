"""Carries out a plan, as far as it still holds.

Only a cycle makes new claims, and cycles never overlap: a hand-over just renews one. So slots, limits and
quotas have at least the room that the snapshot showed. Machines, slots and jobs need a second look.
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
from scheduler.negotiation.planner.snapshot import AutoCluster, Snapshot
from scheduler.negotiation.snapshots import Site

ACTOR = "negotiator"
CHUNK = 500
_STANDARD = ("cpus", "memory", "disk")


class Starter:
    def __init__(self, site: Site, snapshot: Snapshot) -> None:
        self._site = site
        self._charged = {auto_cluster.id: auto_cluster.submitter for auto_cluster in snapshot.auto_clusters}

    def start(self, ledger: Ledger, matches: Sequence[Match]) -> int:
        """Start jobs for matches that come grouped by auto-cluster. Any that fall through are planned again."""
        slots = self._unchanged({match.slot for match in matches})
        ledger.load_slot_indexes({slot.machine_id for slot in slots.values()})
        devices, started = _free_devices(slots), 0
        for auto_cluster, alike in groupby(matches, key=lambda match: match.auto_cluster):
            valid = [match for match in alike if match.slot in slots]
            submitter = self._charged[auto_cluster]
            for match, job in zip(valid, next_jobs(ledger, auto_cluster, len(valid)), strict=False):
                slot, taken = slots[match.slot], match.resources
                place(
                    ledger,
                    job,
                    self._site.machines[slot.machine_id],
                    slot,
                    cpus=taken["cpus"],
                    memory_mb=taken["memory"],
                    disk_kb=taken["disk"],
                    resources={name: amount for name, amount in taken.items() if name not in _STANDARD},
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

    def _unchanged(self, keys: set[int]) -> dict[int, Slot]:
        rows = self._site.rows
        return {
            key: rows[key]
            for key, *terms in open_slot_terms(keys)
            if terms == [getattr(rows[key], name) for name in SLOT_TERMS]
        }


def _free_devices(slots: dict[int, Slot]) -> dict[int, dict[str, Iterator[str]]]:
    """A device that is declared twice can be given to two jobs."""
    free = {key: {name: list(ids) for name, ids in slot.devices.items()} for key, slot in slots.items()}
    if with_devices := [key for key, slot in slots.items() if slot.devices]:
        for key, held in Run.objects.open().filter(slot__in=with_devices).values_list("slot", "devices"):
            for name, ids in held.items():
                for device in ids:
                    if device in free[key].get(name, ()):
                        free[key][name].remove(device)
    return {key: {name: iter(ids) for name, ids in each.items()} for key, each in free.items()}


def in_chunks(matches: Sequence[Match]) -> list[list[Match]]:
    """Each auto-cluster's together, still in the order in which its jobs get them."""
    by_auto_cluster = defaultdict(list)
    for match in matches:
        by_auto_cluster[match.auto_cluster].append(match)
    return list(db.chunks((match for each in by_auto_cluster.values() for match in each), CHUNK))


def recharge(auto_clusters: Sequence[AutoCluster]) -> None:
    """Charge these auto-clusters' runs to their present submitters, which hand-overs then copy."""
    for auto_cluster in auto_clusters:
        group, user = auto_cluster.submitter
        with db.writing():
            Run.objects.unended().filter(auto_cluster=auto_cluster.id).update(group=group, user=user)


def evict(evictions: Sequence[Eviction]) -> int:
    evicted = 0
    for chunk in db.chunks(evictions, CHUNK):
        reasons = {eviction.run: eviction.reason for eviction in chunk}
        with open_ledger(ACTOR) as ledger:
            for job, run in ledger.load_runs(Run.objects.filter(id__in=reasons)):
                if not run.stopping:
                    lifecycle.evict(ledger, job, reasons[run.id])
                    evicted += 1
    return evicted


def hold(auto_cluster: int, fault: str) -> None:
    """Hold the waiting jobs of an auto-cluster that cannot be matched."""
    held = CHUNK
    while held == CHUNK:
        with open_ledger(ACTOR) as ledger:
            jobs = next_jobs(ledger, auto_cluster, CHUNK)
            for job in jobs:
                lifecycle.hold(
                    ledger, job, f"The job cannot be matched. {fault}", HoldCode.JobPolicyUndefined
                )
        held = len(jobs)
