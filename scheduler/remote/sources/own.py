"""This pool as a source."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable

from django.db.models import Exists, OuterRef, Q, QuerySet

from caraway.language.values import Ad
from scheduler.accounts import usage
from scheduler.execution import slot_ads
from scheduler.execution.occupancy import Occupancy, occupancies, summed
from scheduler.models import Job, Machine, Run, Slot, Submission, User
from scheduler.negotiation import accountant, fair_share, why
from scheduler.negotiation.planner.cycle import current_shares
from scheduler.negotiation.snapshots import load_snapshot
from scheduler.remote.sources.base import Cores, GroupShare, Source


def _listed_machines() -> QuerySet[Machine]:
    """A removed machine is listed for as long as jobs count as running there, so that the totals add up."""
    has_jobs = Exists(Run.objects.open().filter(machine=OuterRef("id")))
    return Machine.objects.filter(Q(removed_at=None) | has_jobs)


class OwnSource(Source):
    has_agents = True
    has_negotiator = True
    has_files = True
    no_output_note = "The job has not run."

    pool = None

    def explain(self, by: User, job: Job) -> why.Explanation:
        return why.explain(by, job)

    def summarise_waiting(self, by: User, submission: Submission) -> list[why.Waiting]:
        return why.summarise(by, submission)

    def machines(self, containing: str) -> list[Occupancy]:
        return occupancies(_listed_machines().filter(name__icontains=containing).order_by("name"))

    def machines_after(self, cursor: int, limit: int) -> list[Occupancy]:
        return occupancies(_listed_machines().filter(id__gt=cursor).order_by("id")[:limit])

    def slots(self, containing: str) -> QuerySet[Slot]:
        connected = Machine.objects.filter(name__icontains=containing).exclude(connection="")
        offered = Slot.objects.filter(retired=False, machine__in=connected)
        return offered.select_related("machine").defer("ad").order_by("machine__name", "number")

    def slot_ads(self) -> Iterable[Ad]:
        return slot_ads.slot_ads()

    def cores(self) -> Cores:
        pool = summed(occupancies(Machine.objects.all()))
        return Cores(pool.cpus, pool.used_cpus, pool.cpus_by_owner)

    def groups(self) -> list[fair_share.GroupStanding]:
        return fair_share.groups()

    def group_shares(self) -> list[GroupShare]:
        shares = current_shares(load_snapshot(time.time()), time.thread_time)
        return [
            GroupShare(name, share.quota, share.allotted, share.used, share.demand)
            for name, share in shares.items()
        ]

    def limits(self) -> list[fair_share.LimitStanding]:
        return fair_share.limits()

    def priorities(self) -> list[accountant.Priority]:
        return accountant.priorities()

    def usage_report(self, since: float, until: float) -> list[usage.Total]:
        return usage.report(since, until)

    def usage_history(
        self, submitters: Collection[str], since: float, step: int, steps: int
    ) -> dict[str, list[usage.Point]]:
        return usage.history(submitters, since, step, steps)
