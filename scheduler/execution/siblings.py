"""How a job's siblings, the other jobs of its submission, have done on each machine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from django.db.models import Q

from caraway.protocol import Ending
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, Run

QUICK_SECONDS = 10  # a run that fails sooner has failed at once
NEIGHBOURS = 100  # siblings on each side of a job, by id, whose runs are read
SHORT_STREAK = 3  # failures in a row that are more than chance
LATEST_RUNS = 2000  # of the whole pool, among which other siblings are sought
OFTEN = 0.25  # the share of runs that must fail for that to count as often
_COLUMNS = (
    "job",
    "machine",
    "created_at",
    "started_at",
    "ended_at",
    "ending",
    "exit_code",
    "doubted",
    "excused",
)


class Fate(Enum):
    """What a run says about the health of its machine."""

    YOUNG = auto()  # it may yet fail at once
    GOOD = auto()  # it succeeded, or got well under way
    FAILED = auto()  # it failed at once, and that stands as its job's result
    UNKNOWN = auto()


def fate_of(run: Run, success_code: float, now: float) -> Fate:
    if run.doubted or run.excused:
        return Fate.UNKNOWN
    if run.started_at is not None and (run.ended_at or now) - run.started_at >= QUICK_SECONDS:
        return Fate.GOOD
    if run.ended_at is None:
        return Fate.YOUNG
    if run.started_at is None:  # it could not start, or it only delivered an earlier run's outputs
        return Fate.UNKNOWN
    if run.ending == Ending.EXITED:
        return Fate.GOOD if run.exit_code == success_code else Fate.FAILED
    if run.ending == Ending.FAILED:  # as when it has made no output
        return Fate.FAILED
    return Fate.UNKNOWN


class Sibling(NamedTuple):
    run: Run
    fate: Fate


class Siblings:
    """The runs of some jobs' neighbours in their submission, newest first.

    Those in `here` were on the given machine, and those in `elsewhere` on any other.
    """

    def __init__(self, jobs: Sequence[Job], machine_id: int, now: float) -> None:
        first = min(job.id for job in jobs)
        last = max(job.id for job in jobs)
        submitted = Job.objects.filter(submission=jobs[0].submission_id).values("id")
        around = Q(job__in=submitted.filter(id__lte=last).order_by("-id")[:NEIGHBOURS])
        around |= Q(job__in=submitted.filter(id__gt=first).order_by("id")[:NEIGHBOURS])
        self._success_code = JobAd(jobs[0]).success_code
        self._now = now
        found = self._read(around)
        self.here = [it for it in found if it.run.machine_id == machine_id]
        self.elsewhere = [it for it in found if it.run.machine_id != machine_id]
        if len(self.here) >= NEIGHBOURS and not self.elsewhere:  # a large machine ran all the neighbours
            lately = Q(id__gt=self.here[0].run.id - LATEST_RUNS, job__submission=jobs[0].submission_id)
            self.elsewhere = self._read(lately & ~Q(machine=machine_id))

    def _read(self, which: Q) -> list[Sibling]:
        """Newest first."""
        runs = Run.objects.exclude_prefetched().filter(which).only(*_COLUMNS)
        newest = runs.order_by("-id")[: 4 * NEIGHBOURS]
        return [Sibling(run, fate_of(run, self._success_code, self._now)) for run in newest]

    @property
    def often_fail_elsewhere(self) -> bool:
        failed = count(self.elsewhere, Fate.FAILED)
        return failed > OFTEN * (failed + count(self.elsewhere, Fate.GOOD))

    @property
    def do_well_elsewhere(self) -> bool:
        """Whether one did well on another machine, with no streak of failures there since."""
        failures = Counter[int]()
        for run, fate in self.elsewhere:
            if fate is Fate.GOOD and failures[run.machine_id] < SHORT_STREAK:
                return True
            if fate is Fate.FAILED or run.doubted:
                failures[run.machine_id] += 1
        return False

    @property
    def failed_again_elsewhere(self) -> int:
        """How many jobs were requeued from this machine, and failed at once on another too."""
        sent = {run.job_id for run, _ in self.here if run.excused}
        return sum(fate is Fate.FAILED and run.job_id in sent for run, fate in self.elsewhere)

    def did_well_here(self, since: float = 0) -> bool:
        return any(fate is Fate.GOOD and run.created_at >= since for run, fate in self.here)


def count(siblings: list[Sibling], fate: Fate) -> int:
    return sum(it.fate is fate for it in siblings)


def any_started(siblings: list[Sibling], since: float = 0) -> bool:
    return any(run.started_at is not None and run.created_at >= since for run, _ in siblings)
