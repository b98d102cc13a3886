"""What pages, REST routes and operations can ask of a pool, whether it is this one or an attached one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import ClassVar, NamedTuple

from django.db.models import QuerySet

from caraway.language.values import Ad
from scheduler.accounts import usage
from scheduler.execution.occupancy import Occupancy
from scheduler.models import AttachedPool, Job, RemoteSlot, Slot, Submission, User
from scheduler.models.jobs import JobQuerySet
from scheduler.models.submissions import SubmissionQuerySet
from scheduler.negotiation import why
from scheduler.negotiation.accountant import Priority
from scheduler.negotiation.fair_share import GroupStanding, LimitStanding


class Cores(NamedTuple):
    total: int
    used: int
    by_owner: dict[str, int]


class GroupShare(NamedTuple):
    """A group's figures as condor_userprio lists them, in slot weight."""

    name: str
    quota: float
    allotted: float
    used: float
    demand: float


class Source(ABC):
    """One pool's jobs, machines and shares. Every method only reads, and none calls another system."""

    has_agents: ClassVar[bool]
    """Its machines report here, so each has a page, a load, faults and runs."""
    has_negotiator: ClassVar[bool]
    """Its jobs are matched here, so its cycles and all its demand are known, and its shares are set here."""
    has_files: ClassVar[bool]
    """Its jobs' submit descriptions and outputs can be read here."""
    no_output_note: ClassVar[str]
    """What to say of a job's output when there is no run to read it from."""

    pool: AttachedPool | None
    """What its rows have in their `pool` column."""

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        """As a `pool` parameter gives it. This pool's is empty."""
        return self.pool.name if self.pool else ""

    # Jobs

    def jobs(self, by_index: bool = True) -> JobQuerySet:
        """Its jobs, queued or not. `JobQuerySet.of_pool` explains `by_index`."""
        return Job.objects.of_pool(self.pool, by_index)

    def submissions(self) -> SubmissionQuerySet:
        return Submission.objects.visible().filter(pool=self.pool)

    @abstractmethod
    def explain(self, by: User, job: Job) -> why.Explanation:
        """Why one of its jobs waits. Raises unless the job is idle and the user controls it."""

    @abstractmethod
    def summarise_waiting(self, by: User, submission: Submission) -> list[why.Waiting]:
        """The idle jobs of one of its submissions, by cause."""

    # Machines

    @abstractmethod
    def machines(self, containing: str) -> list[Occupancy]:
        """The machines whose names contain the text, in order of name."""

    @abstractmethod
    def machines_after(self, cursor: int, limit: int) -> list[Occupancy]:
        """The first machines whose ids are above the cursor, in order of id."""

    @abstractmethod
    def slots(self, containing: str) -> QuerySet[Slot] | QuerySet[RemoteSlot]:
        """The slots on offer by machines whose names contain the text. With `has_agents` each is a `Slot`."""

    @abstractmethod
    def slot_ads(self) -> Iterable[Ad]:
        """As condor_status would list them."""

    @abstractmethod
    def cores(self) -> Cores:
        """How many the pool has, and how many jobs hold."""

    # Shares

    @abstractmethod
    def groups(self) -> list[GroupStanding]:
        """The whole pool, then each group before its subgroups."""

    @abstractmethod
    def group_shares(self) -> list[GroupShare]: ...

    @abstractmethod
    def limits(self) -> list[LimitStanding]: ...

    @abstractmethod
    def priorities(self) -> list[Priority]:
        """The submitter with the best priority first."""

    @abstractmethod
    def usage_report(self, since: float, until: float) -> list[usage.Total]:
        """Each submitter's core-hours between the starts of two periods, most first."""

    @abstractmethod
    def usage_history(
        self, submitters: Collection[str], since: float, step: int, steps: int
    ) -> dict[str, list[usage.Point]]:
        """For each of the names that `priorities` gives, a point for each step from `since`."""
