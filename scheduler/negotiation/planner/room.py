"""The room that slots keep for interactive jobs, and what it leaves to the others while a plan is made.

The interactive jobs that are admitted to the room fill it first. What they leave of it stays empty.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

from scheduler.execution.room_rules import Admissions
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.plan import Match
from scheduler.negotiation.planner.snapshot import AutoCluster, Resources, Run, Slot


class Room:
    def __init__(
        self, catalogue: Catalogue, auto_clusters: Mapping[int, AutoCluster], jobs_per_owner: int
    ) -> None:
        self._auto_clusters = auto_clusters
        self._admissions = Admissions(jobs_per_owner)
        self._admitted_runs: set[Run] = set()
        # By slot. An amount is negative where the admitted jobs hold more than is kept
        self._unused = {slot.id: Counter(slot.room) for slot in catalogue.with_room}
        runs = [(slot, run) for slot in catalogue.with_room for run in slot.runs]
        for slot, run in sorted(runs, key=lambda pair: pair[1].id):
            if self._admit(slot, run):
                self._admitted_runs.add(run)

    def _admit(self, slot: Slot, claim: Run | Match) -> bool:
        auto_cluster = self._auto_clusters.get(claim.auto_cluster)
        if auto_cluster is None or not self._admissions.admit(auto_cluster.ad):
            return False
        self._unused[slot.id].subtract(Counter(slot.taken_by(claim.resources)))
        return True

    def take(self, slot: Slot, match: Match) -> None:
        if slot.room:
            self._admit(slot, match)

    def places_left(self, auto_cluster: AutoCluster) -> int:
        """How many more of its jobs may use the room."""
        return self._admissions.places_left(auto_cluster.ad)

    def unused(self, slot: Slot, ended: Collection[Run] = ()) -> Resources:
        """What stands empty of the slot's room, or would once these runs had ended."""
        unused = self._unused[slot.id].copy()
        for run in self._admitted_runs.intersection(ended, slot.runs) if ended else ():
            unused.update(Counter(slot.taken_by(run.resources)))
        return +unused

    def outside(self, slot: Slot, free: Resources, ended: Collection[Run] = ()) -> Resources:
        """What an ordinary job may take of so much that is free in the slot, once these runs have ended."""
        if not slot.room:
            return free
        unused = self.unused(slot, ended)
        return {name: amount - unused.get(name, 0) for name, amount in free.items()}

    def open_to(
        self, auto_cluster: AutoCluster, slot: Slot, free: Resources, ended: Collection[Run] = ()
    ) -> Resources:
        """The same for the auto-cluster's next job, which may be one that is admitted to the room."""
        return self.outside(slot, free, ended) if slot.room and not self.places_left(auto_cluster) else free
