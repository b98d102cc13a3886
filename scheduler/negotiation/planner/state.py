"""The state of one negotiation cycle: what waits, what is free, who holds what, and the plan so far."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from caraway.errors import BadInput
from caraway.language.submitters import SubmitterName
from scheduler.negotiation.planner.catalogue import Catalogue
from scheduler.negotiation.planner.inventory import Inventory
from scheduler.negotiation.planner.job_matcher import JobMatcher
from scheduler.negotiation.planner.plan import Match, Plan, Refusal
from scheduler.negotiation.planner.room import Room
from scheduler.negotiation.planner.shares import Precedence, Shares
from scheduler.negotiation.planner.snapshot import (
    AutoCluster,
    Availability,
    Resources,
    Slot,
    Snapshot,
    StartOrder,
)

_INTERACTIVE_PRIORITY = 2**32  # added to a job's own, which is of 32 bits


class IdleJobs:
    """The jobs of one auto-cluster that the plan has yet to start."""

    def __init__(self, matcher: JobMatcher, catalogue: Catalogue, room: Room) -> None:
        self.matcher = matcher
        self.auto_cluster = matcher.auto_cluster
        self.submitter = matcher.auto_cluster.submitter
        self.candidates = matcher.candidates
        if matcher.is_interactive and not room.places_left(self.auto_cluster):
            self.candidates -= matcher.only_with_room
        self.count = self.auto_cluster.idle_count
        self._batches = deque(self.auto_cluster.idle)
        self._started_of_batch = 0
        # What one of the jobs would be charged on the cheapest of its candidate slots
        self.weight: float = 0
        self.limits: Resources = {}
        if self.candidates:
            slot = catalogue.cheapest(self.candidates)
            evaluation = matcher.evaluate(slot)
            self.weight = catalogue.weight(slot, slot.taken_by(evaluation.requests))
            self.limits = evaluation.limits

    @property
    def start_order(self) -> StartOrder:
        """That of the next job. An interactive job goes ahead of its submitter's others."""
        order = self._batches[0].start_order(self._started_of_batch)
        return (order[0] - _INTERACTIVE_PRIORITY, order[1]) if self.matcher.is_interactive else order

    def remove_next(self) -> None:
        self.count -= 1
        self._started_of_batch += 1
        if self._started_of_batch == self._batches[0].count:
            self._batches.popleft()
            self._started_of_batch = 0


class CycleState:
    """Each step of the planner reads this, and adds its decisions to `plan`."""

    def __init__(self, snapshot: Snapshot, timer: Callable[[], float]) -> None:
        self.snapshot = snapshot
        self.now = snapshot.now
        self.policy = snapshot.policy
        self.plan = Plan()
        self.auto_clusters = {auto_cluster.id: auto_cluster for auto_cluster in snapshot.auto_clusters}
        self.catalogue = Catalogue(snapshot.slots, snapshot.now)
        self.slots = self.catalogue.slots
        self.room = Room(self.catalogue, self.auto_clusters, self.policy.room_jobs_per_owner)
        self.inventory = Inventory(self.catalogue, self.policy, self.room)
        self.shares = Shares(snapshot, pool_size=sum(map(self._usable_weight, snapshot.slots)))
        self.started: list[tuple[Match, StartOrder]] = []
        self.idle_jobs: dict[int, IdleJobs] = {}
        """By auto-cluster."""
        for auto_cluster in snapshot.auto_clusters:
            if auto_cluster.idle:
                with self.isolating_errors(auto_cluster):
                    matcher = JobMatcher(auto_cluster, self.catalogue, timer)
                    self.idle_jobs[auto_cluster.id] = IdleJobs(matcher, self.catalogue, self.room)

    def _usable_weight(self, slot: Slot) -> float:
        """What the slot adds to the pool that the groups' quotas divide."""
        if slot.availability in (Availability.OPEN, Availability.DRAINING):
            return self.catalogue.weight(slot, slot.total)
        return sum(run.weight for run in slot.runs)

    @contextmanager
    def isolating_errors(self, auto_cluster: AutoCluster) -> Iterator[None]:
        """If the auto-cluster's expressions fail, note the error in the plan and go on without its jobs."""
        try:
            yield
        except BadInput as error:
            self.plan.errors[auto_cluster.id] = str(error)
            if auto_cluster.id in self.idle_jobs:
                self.idle_jobs[auto_cluster.id].count = 0

    def matchable(self) -> list[IdleJobs]:
        """The auto-clusters that still have jobs, and a slot that could run them."""
        return [idle for idle in self.idle_jobs.values() if idle.count and idle.candidates]

    def demand(self, idle_jobs: Iterable[IdleJobs]) -> dict[str, float]:
        """The weight that each group's own jobs would hold if these all started."""
        weights: defaultdict[SubmitterName, float] = defaultdict(float)
        for idle in idle_jobs:
            weights[idle.submitter] += idle.count * idle.weight
        return self.shares.demand(weights)

    def allot(self) -> dict[str, float]:
        """Divide the pool among the groups by their whole demand, and return that demand."""
        demand = self.demand(self.matchable())
        self.shares.allot(demand)
        return demand

    def precedence(self, idle: IdleJobs) -> Precedence | None:
        return self.shares.precedence(idle.submitter, idle.weight, idle.limits)

    def cap_refusal(self, idle: IdleJobs) -> Refusal | None:
        return self.shares.cap_refusal(idle.submitter, idle.weight, idle.limits)

    def may_start(self, idle: IdleJobs, match: Match) -> bool:
        """Whether every limit, quota and ceiling allows the match."""
        return self.shares.precedence(idle.submitter, match.weight, match.limits) is not None

    def by_precedence(self) -> list[tuple[Precedence, IdleJobs]]:
        """The auto-clusters that lack only a free slot, in the order in which they would be served."""
        allowed = [(precedence, idle) for idle in self.matchable() if (precedence := self.precedence(idle))]
        return sorted(allowed, key=lambda pair: (pair[0], pair[1].start_order, pair[1].auto_cluster.id))

    def start(self, idle: IdleJobs, match: Match) -> None:
        """Add the match to the plan, take its resources and charge its submitter."""
        self.plan.matches.append(match)
        self.started.append((match, idle.start_order))
        self.inventory.take(match)
        self.shares.charge(idle.submitter, match.weight, match.limits)
        idle.remove_next()
