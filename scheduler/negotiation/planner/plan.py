"""What the planner proposes. The caller rechecks it against the database as it commits."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from scheduler.execution.permits import Permit
from scheduler.negotiation.planner.snapshot import Reservation, Resources


class Cause(StrEnum):
    """Why a job waits. `why/words.py` has a title for each. The values are stored, and shown by REST."""

    NO_MACHINES = "no_machines"
    TOO_LARGE = "too_large"
    REQUIREMENTS = "requirements"
    REFUSED = "refused"
    ACCOUNT = "account"
    OVER_LIMIT = "over_limit"  # for each OVER_ cause, one job alone takes more than is allowed
    OVER_QUOTA = "over_quota"
    OVER_CEILING = "over_ceiling"
    OVER_ROOM = "over_room"  # it fits no slot without the room that is kept for interactive jobs
    UNAVAILABLE = "unavailable"
    LIMIT = "limit"
    QUOTA = "quota"
    CEILING = "ceiling"
    RESERVED = "reserved"  # a slot is being cleared for it
    YIELDING = "yielding"  # it would start, were the room not reserved for another auto-cluster
    INTERACTIVE_ROOM = "interactive_room"  # it would start, were the room not kept for interactive jobs
    ROOM_LIMIT = "room_limit"  # it is interactive, but its owner has as many jobs in that room as they may
    PREEMPTING = "preempting"
    FAIR_SHARE = "fair_share"
    BUSY = "busy"
    # The planner never sees a job that waits for one of these.
    THROTTLED = "throttled"
    DEFERRED = "deferred"
    STOPPING = "stopping"
    PREFETCHED = "in_line"
    ELSEWHERE = "elsewhere"
    PENDING = "pending"


_NO_SLOT_SUITS = frozenset(
    {Cause.TOO_LARGE, Cause.REQUIREMENTS, Cause.REFUSED, Cause.ACCOUNT, Cause.OVER_ROOM}
)
MISMATCHES = _NO_SLOT_SUITS | {Cause.NO_MACHINES, Cause.UNAVAILABLE}
"""The causes that do not depend on what is running."""
HOPELESS = _NO_SLOT_SUITS | {Cause.OVER_LIMIT, Cause.OVER_QUOTA, Cause.OVER_CEILING}
"""Waiting will not help: the job or the pool has to change."""
CAPS = frozenset({Cause.LIMIT, Cause.QUOTA, Cause.CEILING})
"""A cap is a concurrency limit, a group's quota or a submitter's ceiling."""


@dataclass(frozen=True)
class Refusal:
    """Why the planner left an auto-cluster's jobs waiting."""

    cause: Cause
    subject: str = ""
    """The limit, group, submitter, machine or resource that the cause is about."""
    asked: float = 0
    size: float = 0
    """What one job takes of the limit, quota or ceiling, and how large that is."""
    passed_since: float | None = None
    """Since when smaller jobs that should come after this one have been starting where it would fit."""
    room_on: str = ""
    """A machine on which it would start, were the room there not kept for interactive jobs."""


@dataclass(frozen=True)
class Match:
    """The auto-cluster's next idle job is to start on the slot."""

    auto_cluster: int
    slot: int
    resources: Resources
    weight: float
    limits: Resources
    machine_rank: float


@dataclass(frozen=True)
class Eviction:
    run: int
    reason: str


@dataclass(frozen=True)
class Share:
    """A group's figures, in slot weight. Each covers its subgroups too."""

    quota: float
    allotted: float
    used: float
    demand: float


@dataclass
class Plan:
    matches: list[Match] = field(default_factory=list)
    evictions: list[Eviction] = field(default_factory=list)
    refusals: dict[int, Refusal] = field(default_factory=dict)
    """By auto-cluster, for each that still has idle jobs."""
    errors: dict[int, str] = field(default_factory=dict)
    """By auto-cluster: what is wrong with its expressions. Its jobs are to be held."""
    permits: dict[int, Permit] = field(default_factory=dict)
    """By auto-cluster."""
    reservations: list[Reservation] = field(default_factory=list)
    shares: dict[str, Share] = field(default_factory=dict)
    """By group."""
