"""The state of one negotiation: the auto-clusters that wait, what is free, who holds what, and the plan so far."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from caraway.errors import BadInput
from caraway.language.submitters import SubmitterName
from scheduler.negotiation.planner.candidates import homes_of
from scheduler.negotiation.planner.inventory import Inventory
from scheduler.negotiation.planner.job_matcher import Catalogue, JobMatcher
from scheduler.negotiation.planner.plan import Match, Plan, Refusal
from scheduler.negotiation.planner.shares import Shares, Standing
from scheduler.negotiation.planner.snapshot import AutoCluster, Availability, Resources, Slot, Snapshot, Turn


class Backlog:
    """An auto-cluster's jobs that are still waiting."""

    def __init__(self, matcher: JobMatcher, catalogue: Catalogue) -> None:
        self.matcher, self.auto_cluster, self.submitter = (
            matcher,
            matcher.auto_cluster,
            matcher.auto_cluster.submitter,
        )
        self.homes = homes_of(matcher, catalogue)
        self.left = sum(batch.count for batch in self.auto_cluster.idle)
        self._batches, self._started = deque(self.auto_cluster.idle), 0
        self.weight: float = 0
        self.limits: Resources = {}
        """With `weight`: what one of its jobs is charged on the smallest slot that suits it."""
        if self.homes:
            slot = catalogue.smallest(self.homes)
            verdict = matcher.verdict(slot)
            self.weight = catalogue.weight(slot, verdict.requests if slot.partitionable else slot.total)
            self.limits = verdict.limits

    @property
    def turn(self) -> Turn:
        return self._batches[0].turn(self._started)

    def advance(self) -> None:
        self.left -= 1
        self._started += 1
        if self._started == self._batches[0].count:
            self._batches.popleft()
            self._started = 0


class Table:
    def __init__(self, snapshot: Snapshot, timer: Callable[[], float]) -> None:
        self.snapshot, self.now, self.policy = snapshot, snapshot.now, snapshot.policy
        self.plan = Plan()
        self.auto_clusters = {auto_cluster.id: auto_cluster for auto_cluster in snapshot.auto_clusters}
        self.catalogue = Catalogue(snapshot.slots, snapshot.now)
        self.slots = self.catalogue.slots
        self.inventory = Inventory(self.catalogue, self.policy)
        self.shares = Shares(snapshot, sum(map(self._size, snapshot.slots)))
        self.backlogs: dict[int, Backlog] = {}
        self.placed: list[tuple[Match, Turn]] = []
        for auto_cluster in snapshot.auto_clusters:
            if auto_cluster.idle:
                with self.guarding(auto_cluster):
                    self.backlogs[auto_cluster.id] = Backlog(
                        JobMatcher(auto_cluster, self.catalogue, timer), self.catalogue
                    )

    def _size(self, slot: Slot) -> float:
        if slot.availability in (Availability.OPEN, Availability.DRAINING):
            return self.catalogue.weight(slot, slot.total)
        return sum(run.weight for run in slot.runs)

    @contextmanager
    def guarding(self, auto_cluster: AutoCluster) -> Iterator[None]:
        """An auto-cluster whose expressions fail leaves the negotiation, which goes on without it."""
        try:
            yield
        except BadInput as error:
            self.plan.faults[auto_cluster.id] = str(error)
            if auto_cluster.id in self.backlogs:
                self.backlogs[auto_cluster.id].left = 0

    def waiting(self) -> list[Backlog]:
        """The backlogs that still have jobs, and a slot to hope for."""
        return [backlog for backlog in self.backlogs.values() if backlog.left and backlog.homes]

    def demand(self, backlogs: Iterable[Backlog]) -> dict[str, float]:
        weights: defaultdict[SubmitterName, float] = defaultdict(float)
        for backlog in backlogs:
            weights[backlog.submitter] += backlog.left * backlog.weight
        return self.shares.demand(weights)

    def allot(self) -> dict[str, float]:
        """Share the pool among the groups by all that waits. Returns that demand."""
        demand = self.demand(self.waiting())
        self.shares.allot(demand)
        return demand

    def standing(self, backlog: Backlog) -> Standing | None:
        return self.shares.standing(backlog.submitter, backlog.weight, backlog.limits)

    def obstacle(self, backlog: Backlog) -> Refusal | None:
        return self.shares.obstacle(backlog.submitter, backlog.weight, backlog.limits)

    def may_start(self, backlog: Backlog, match: Match) -> bool:
        return self.shares.standing(backlog.submitter, match.weight, match.limits) is not None

    def by_standing(self) -> list[tuple[Standing, Backlog]]:
        """The waiting backlogs that lack only a slot, strongest claim first."""
        claims = [(standing, backlog) for backlog in self.waiting() if (standing := self.standing(backlog))]
        return sorted(claims, key=lambda claim: (claim[0], claim[1].turn, claim[1].auto_cluster.id))

    def start(self, backlog: Backlog, match: Match) -> None:
        self.plan.matches.append(match)
        self.placed.append((match, backlog.turn))
        self.inventory.take(match)
        self.shares.charge(backlog.submitter, match.weight, match.limits)
        backlog.advance()
