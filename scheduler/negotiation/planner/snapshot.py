"""The pool at one moment, as the planner sees it. Ads and resources are keyed by lower-case name."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from caraway.language.submitters import SubmitterName
from caraway.protocol import Accounts
from scheduler.accounts.real_priority import BEST_PRIORITY

ROOT = "<none>"
"""The group that holds the whole pool, and the jobs of no listed group."""
STANDARD_RESOURCES = ("cpus", "memory", "disk")
"""Every job requests some of each."""

Resources = Mapping[str, float]


class Availability(StrEnum):
    """Only an open slot takes new jobs."""

    OPEN = "open"
    DRAINING = "draining"
    OFF = "off"
    AWAY = "away"  # its agent is not connected
    SET_ASIDE = "set aside"  # its machine has a fault
    RETIRED = "retired"  # it is of its machine's old layout, and goes once its runs have ended


@dataclass(frozen=True)
class Group:
    """An accounting group. Its quota is a slot weight, or else a fraction of its parent's."""

    name: str
    parent: str = ROOT
    quota: float | None = None
    fraction: float | None = None
    accept_surplus: bool = False
    autoregroup: bool = False


@dataclass(frozen=True)
class Submitter:
    name: SubmitterName
    group: str = ROOT
    real_priority: float = BEST_PRIORITY
    factor: float = 1000
    floor: float = 0
    ceiling: float | None = None
    within: Submitter | None = None
    """For a user's nice jobs: that user, whose ceiling covers them too."""

    @property
    def capped_by(self) -> tuple[Submitter, ...]:
        """The submitters whose ceilings this one's runs count against."""
        return (self, self.within) if self.within else (self,)

    @property
    def priority(self) -> float:
        """The effective priority: lower is better."""
        return self.real_priority * self.factor


StartOrder = tuple[int, float]
"""Sorts one submitter's jobs: minus the job's priority, then its id. The least starts first."""


@dataclass(frozen=True)
class Batch:
    """Idle jobs of one auto-cluster and one job priority, whose ids are taken to be evenly spread."""

    count: int
    priority: int = 0
    first_job: int = 0
    last_job: int = 0

    def start_order(self, started: int) -> StartOrder:
        """That of the next job, once so many have started."""
        step = max(0, self.last_job - self.first_job) / max(1, self.count - 1)
        return -self.priority, self.first_job + started * step


@dataclass(frozen=True, eq=False)
class AutoCluster:
    """Jobs of one submitter that no machine can tell apart."""

    id: int
    submitter: SubmitterName
    ad: Mapping[str, str]
    idle: Sequence[Batch] = ()
    """In the order in which they are to start."""
    account: str | None = None
    waiting_since: float = 0
    """When its next job became idle."""
    passed_since: float | None = None
    """Since when smaller jobs have been passing it, as the last cycle recorded."""
    avoids: Mapping[str, str] = field(default_factory=dict)
    """Machines that are closed to these jobs alone, each with a reason that completes "It is ..."."""

    @property
    def idle_count(self) -> int:
        return sum(batch.count for batch in self.idle)


@dataclass(frozen=True, eq=False)
class Run:
    """An open run. `resources` is what it holds of its slot, and `limits` of each concurrency limit."""

    id: int
    auto_cluster: int
    submitter: SubmitterName
    resources: Resources
    weight: float = 1
    limits: Resources = field(default_factory=dict)
    machine_rank: float = 0
    started: float = 0
    start_order: StartOrder = (0, 0)
    stopping: bool = False


@dataclass(frozen=True)
class Reservation:
    """Room in a slot that is kept, as it comes free, for so many of one auto-cluster's jobs."""

    slot: int
    auto_cluster: int
    jobs: int = 1
    preempting: bool = False
    """Whether runs are being evicted to make the room."""


@dataclass(frozen=True, eq=False)
class Slot:
    id: int
    machine: str
    ad: Mapping[str, str]
    """As it is when the slot is wholly free."""
    total: Resources
    partitionable: bool = True
    runs: Sequence[Run] = ()
    availability: Availability = Availability.OPEN
    accounts: Accounts | None = None
    vacate_reason: str = ""
    """Why its runs are to be evicted as their retirement time ends, if they are."""
    fault: str = ""
    """Why its machine is set aside, if it is."""
    room: Resources = field(default_factory=dict)
    """What it keeps for interactive jobs. A static slot keeps all of itself, or nothing."""

    def beside_room(self) -> Resources:
        """The most that ordinary jobs may hold of it."""
        return {name: amount - self.room.get(name, 0) for name, amount in self.total.items()}

    def taken_by(self, requests: Resources) -> Resources:
        """What a job with these requests takes. A static slot goes whole to one job."""
        return requests if self.partitionable else self.total


@dataclass(frozen=True)
class Policy:
    """The negotiator's settings. An empty expression stands for the default behaviour."""

    pre_job_rank: str = ""
    post_job_rank: str = ""
    group_sort: str = ""
    consider_preemption: bool = True
    preemption_requirements: str = ""
    preemption_rank: str = ""
    allow_quota_oversubscription: bool = True
    reserve_after: float = 600
    room_jobs_per_owner: int = 1
    limits: Mapping[str, float] = field(default_factory=dict)
    limit_set_defaults: Mapping[str, float] = field(default_factory=dict)
    limit_default: float = math.inf

    def limit(self, name: str) -> float:
        """The size of a concurrency limit. One named `set.member` falls back on its set's default."""
        prefix, dot, _ = name.partition(".")
        default = self.limit_set_defaults.get(prefix, self.limit_default) if dot else self.limit_default
        return self.limits.get(name, default)


@dataclass(frozen=True)
class Snapshot:
    now: float
    slots: Sequence[Slot]
    auto_clusters: Sequence[AutoCluster]
    """Every auto-cluster that has an idle job or an open run."""
    submitters: Sequence[Submitter]
    groups: Sequence[Group] = ()
    policy: Policy = field(default_factory=Policy)
    reservations: Sequence[Reservation] = ()
