"""Whether a job that has failed on some machines has another to try."""

from __future__ import annotations

import time
from functools import cached_property

from caraway.errors import BadInput
from caraway.language.values import quote
from scheduler.execution import faults
from scheduler.models import AutoCluster
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.snapshots import Machines, load_machines


class OtherMachines:
    """Reads the machines when it is first asked, and caches each answer."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._answers: dict[tuple[int, str, bool], bool] = {}

    @cached_property
    def _machines(self) -> Machines:
        return load_machines(with_runs=False)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self._machines.slots, self._now)

    def could_run(self, auto_cluster_id: int, failed_on: str, even_if_closed: bool) -> bool:
        """`failed_on` names the machines to leave out, as the job attribute FailedOnMachines does."""
        question = auto_cluster_id, failed_on, even_if_closed
        if question not in self._answers:
            self._answers[question] = self._answer(*question)
        return self._answers[question]

    def _answer(self, auto_cluster_id: int, failed_on: str, even_if_closed: bool) -> bool:
        row = AutoCluster.objects.select_related("owner").get(id=auto_cluster_id)
        ad = row.ad | {faults.FAILED_ON.lower(): quote(failed_on)}
        auto_cluster = self._machines.auto_cluster_for(ad, row.owner)
        try:
            matcher = JobMatcher(auto_cluster, self._catalogue, time.thread_time)
            slots = matcher.suitable if even_if_closed else matcher.candidates
        except BadInput:
            return False
        machines = {self._catalogue.slots[slot_id].machine for slot_id in slots}
        return bool(machines - faults.failed_on(ad))
