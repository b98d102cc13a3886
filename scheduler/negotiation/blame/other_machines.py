"""Whether a job that has failed on some machines has another to try."""

from __future__ import annotations

import time
from functools import cached_property

from caraway.errors import BadInput
from caraway.language.submitters import SubmitterName
from caraway.language.values import quote
from scheduler.execution import faults
from scheduler.models import AutoCluster
from scheduler.negotiation.planner import snapshot
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.snapshots import Site, load_site


class OtherMachines:
    """Reads the machines at the first question, and answers each only once."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._answers: dict[tuple[int, str, bool], bool] = {}

    @cached_property
    def _site(self) -> Site:
        return load_site(with_runs=False)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self._site.slots, self._now)

    def could_run(self, auto_cluster_id: int, failed_on: str, even_if_closed: bool) -> bool:
        question = auto_cluster_id, failed_on, even_if_closed
        if question not in self._answers:
            self._answers[question] = self._answer(*question)
        return self._answers[question]

    def _answer(self, auto_cluster_id: int, failed_on: str, even_if_closed: bool) -> bool:
        row = AutoCluster.objects.select_related("owner").get(id=auto_cluster_id)
        ad = row.ad | {faults.FAILED_ON.lower(): quote(failed_on)}
        auto_cluster = snapshot.AutoCluster(
            0, SubmitterName("", ""), ad, account=row.owner.unix_account or None
        )
        try:
            matcher = JobMatcher(
                self._site.with_avoided(auto_cluster, row.owner_id), self._catalogue, time.thread_time
            )
            slots = matcher.suitable if even_if_closed else matcher.candidates
        except BadInput:
            return False
        machines = {self._catalogue.slots[key].machine for key in slots}
        return bool(machines - faults.failed_on(ad))
