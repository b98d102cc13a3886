"""An attached HTCondor pool as a source. Its answers are as old as the mirror's last poll."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from django.db.models import QuerySet, Sum

from caraway.language.values import Ad
from scheduler.accounts.usage import Point, Total
from scheduler.execution.occupancy import Occupancy
from scheduler.models import AttachedPool, Job, RemoteSlot, Submission, User
from scheduler.models.submissions import SubmissionQuerySet
from scheduler.negotiation.accountant import Priority
from scheduler.negotiation.fair_share import GroupStanding, LimitStanding
from scheduler.negotiation.why import Explanation, Waiting
from scheduler.remote.attached import machines, standings, usage, why
from scheduler.remote.sources.base import Cores, GroupShare, Source


class AttachedSource(Source):
    has_agents = False
    has_negotiator = False
    has_files = False
    no_output_note = "It stays with its HTCondor pool."

    pool: AttachedPool

    def __init__(self, pool: AttachedPool) -> None:
        self.pool = pool

    def submissions(self) -> SubmissionQuerySet:
        """Through the pool, so that each row has its pool without a query."""
        return self.pool.submissions.visible()

    def explain(self, by: User, job: Job) -> Explanation:
        return why.explain(self.pool, by, job)

    def summarise_waiting(self, by: User, submission: Submission) -> list[Waiting]:
        return why.summarise(self.pool, by, submission)

    def machines(self, containing: str) -> list[Occupancy]:
        return machines.occupancies(self.pool, containing)

    def machines_after(self, cursor: int, limit: int) -> list[Occupancy]:
        rest = [entry for entry in self.machines("") if entry.machine.id > cursor]
        return sorted(rest, key=lambda entry: entry.machine.id)[:limit]

    def slots(self, containing: str) -> QuerySet[RemoteSlot]:
        return self.pool.slots.filter(machine__icontains=containing).defer("ad").order_by("machine", "name")

    def slot_ads(self) -> Iterable[Ad]:
        return map(machines.slot_ad, self.pool.slots.order_by("name"))

    def cores(self) -> Cores:
        """The cores in use are the slots' own figure, since jobs may flock into the pool and out of it."""
        slots = self.pool.slots.aggregate(total=Sum("cpus", default=0), used=Sum("used_cpus", default=0))
        running = machines.running_jobs(self.pool).filter(cpus__gt=0)
        by_owner = dict(running.values_list("owner__username").annotate(Sum("cpus")))
        return Cores(slots["total"], slots["used"], by_owner)

    def groups(self) -> list[GroupStanding]:
        return standings.groups(self.pool)

    def group_shares(self) -> list[GroupShare]:
        return [
            GroupShare(group.name, group.quota, group.share, group.used, group.used + group.waiting)
            for group in self.groups()
        ]

    def limits(self) -> list[LimitStanding]:
        return standings.limits(self.pool)

    def priorities(self) -> list[Priority]:
        return standings.priorities(self.pool)

    def usage_report(self, since: float, until: float) -> list[Total]:
        return usage.report(self.pool, since, until)

    def usage_history(
        self, submitters: Collection[str], since: float, step: int, steps: int
    ) -> dict[str, list[Point]]:
        return usage.history(self.pool, submitters, since, step, steps)
