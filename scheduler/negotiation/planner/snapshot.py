"""The pool at one moment, as the planner sees it. Ads and resources are keyed by lower-case name."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from caraway.language.submitters import SubmitterName
from caraway.protocol import Accounts

ROOT = "<none>"
"""The group that holds the whole pool, and the jobs of no listed group."""
BEST_PRIORITY = 0.5

Resources = Mapping[str, float]


class Availability(StrEnum):
    OPEN = "open"
    DRAINING = "draining"
    OFF = "off"
    AWAY = "away"  # its agent is not connected
    SET_ASIDE = "set aside"  # for a fault of its own
    RETIRED = "retired"  # the machine's layout has changed, and it waits for the runs of the old one


@dataclass(frozen=True)
class Group:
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
        """Those whose ceilings its runs count against."""
        return (self, self.within) if self.within else (self,)

    @property
    def priority(self) -> float:
        """The effective priority: lower is better."""
        return self.real_priority * self.factor


Turn = tuple[int, float]
"""A job's place among its submitter's: minus its priority, then its id. The least goes first."""


@dataclass(frozen=True)
class Batch:
    """Idle jobs of one auto-cluster and one job priority, with ids spread from the first to the last."""

    count: int
    priority: int = 0
    first_job: int = 0
    last_job: int = 0

    def turn(self, started: int) -> Turn:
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
    """Of its next job."""
    passed_since: float | None = None
    """From the last plan's refusal."""
    avoids: Mapping[str, str] = field(default_factory=dict)
    """Machines that are open to other jobs and not to these. Each has words that follow "It is"."""


@dataclass(frozen=True, eq=False)
class Run:
    id: int
    auto_cluster: int
    submitter: SubmitterName
    resources: Resources
    weight: float = 1
    limits: Resources = field(default_factory=dict)
    machine_rank: float = 0
    started: float = 0
    turn: Turn = (0, 0)
    stopping: bool = False


@dataclass(frozen=True)
class Reservation:
    """Room in a slot that is kept from other auto-clusters as it comes free, for so many of this one's jobs."""

    slot: int
    auto_cluster: int
    jobs: int = 1
    preempting: bool = False


@dataclass(frozen=True, eq=False)
class Slot:
    id: int
    machine: str
    ad: Mapping[str, str]
    """As when wholly free."""
    total: Resources
    partitionable: bool = True
    runs: Sequence[Run] = ()
    availability: Availability = Availability.OPEN
    accounts: Accounts | None = None
    vacating: str = ""
    """Why its runs are to be evicted as their retirement time ends, if they are."""
    fault: str = ""
    """Why its machine is set aside, if it is."""


@dataclass(frozen=True)
class Policy:
    """An empty expression stands for the default behaviour."""

    pre_job_rank: str = ""
    post_job_rank: str = ""
    group_sort: str = ""
    consider_preemption: bool = True
    preemption_requirements: str = ""
    preemption_rank: str = ""
    allow_quota_oversubscription: bool = True
    reserve_after: float = 600
    limits: Mapping[str, float] = field(default_factory=dict)
    limit_set_defaults: Mapping[str, float] = field(default_factory=dict)
    limit_default: float = math.inf

    def limit(self, name: str) -> float:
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
