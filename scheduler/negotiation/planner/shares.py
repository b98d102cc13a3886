"""Who holds how much while a plan is made, how much more each may take, and whose turn it is.

Slots go one at a time to the submitter with the least usage for their priority. That arrives at HTCondor's
slices, in inverse proportion to priority, and passes on by itself what somebody cannot use.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum

from caraway.language import classads
from caraway.language.submitters import SubmitterName
from caraway.language.values import literal
from scheduler.negotiation.planner.plan import Cause, Refusal, Share
from scheduler.negotiation.planner.quotas import EPSILON, GroupTree
from scheduler.negotiation.planner.snapshot import ROOT, Resources, Snapshot, Submitter


class Tier(IntEnum):
    """The grounds on which a submitter may take a slot, strongest first."""

    FLOOR = 0
    ALLOTMENT = 1
    REGROUP = 2
    SURPLUS = 3


Standing = tuple[float, ...]
"""The least is served first."""


class Shares:
    def __init__(self, snapshot: Snapshot, pool_size: float) -> None:
        self.policy = snapshot.policy
        self.tree = GroupTree(snapshot.groups, pool_size, self.policy.allow_quota_oversubscription)
        self.submitters = {submitter.name: submitter for submitter in snapshot.submitters}
        self.usage: defaultdict[SubmitterName, float] = defaultdict(float)
        self._against_ceiling: defaultdict[SubmitterName, float] = defaultdict(float)
        self.group_usage: defaultdict[str, float] = defaultdict(float)
        """Of each group's own jobs."""
        self.limit_usage: defaultdict[str, float] = defaultdict(float)
        self.allotted: dict[str, float] = {}
        self._order: dict[str, int] = {}
        self._caps = {name: self.tree.caps(name) for name in self.tree.groups}
        self._subtrees = {name: self.tree.subtree(name) for name in self.tree.groups}
        self._regrouping = False
        for slot in snapshot.slots:
            for run in slot.runs:
                self.charge(run.submitter, run.weight, run.limits)

    def charge(self, name: SubmitterName, weight: float, limits: Resources, times: int = 1) -> None:
        self.usage[name] += weight * times
        submitter = self.submitters[name]
        self.group_usage[submitter.group] += weight * times
        for capping in submitter.capped_by:
            self._against_ceiling[capping.name] += weight * times
        for limit, amount in limits.items():
            self.limit_usage[limit] += amount * times

    @contextmanager
    def without(self, name: SubmitterName, weight: float, limits: Resources) -> Iterator[None]:
        """As things would stand if one of the submitter's runs ended."""
        self.charge(name, weight, limits, -1)
        yield
        self.charge(name, weight, limits)

    def demand(self, waiting: Mapping[SubmitterName, float]) -> dict[str, float]:
        """Each group's own, given the weight of each submitter's waiting jobs."""
        demand = {name: self.group_usage[name] for name in self.tree.groups}
        for name, weight in waiting.items():
            submitter = self.submitters[name]
            demand[submitter.group] += max(0, min(weight, self._under_ceiling(submitter)))
        return demand

    def allot(self, demand: Mapping[str, float]) -> None:
        self.allotted = self.tree.allot(demand)
        self._order = {name: at for at, name in enumerate(sorted(self.tree.groups, key=self._sort_key))}
        self._regrouping = any(group.autoregroup and demand[name] for name, group in self.tree.groups.items())

    def _sort_key(self, name: str) -> tuple[bool, float, str]:
        quota, used = self.tree.own_quota[name], self.group_usage[name]
        value = used / quota if quota > EPSILON else math.inf
        if self.policy.group_sort:
            facts = {
                "accountinggroup": literal(name),
                "groupquota": literal(float(quota)),
                "groupresourcesinuse": literal(float(used)),
                "groupresourcesallocated": literal(float(self.allotted[name])),
            }
            found = classads.evaluate(self.policy.group_sort, facts)
            value = found if isinstance(found, int | float) else math.inf
        return name == ROOT, value, name

    def _under_ceiling(self, submitter: Submitter) -> float:
        own = math.inf if submitter.ceiling is None else submitter.ceiling
        left = own - self._against_ceiling[submitter.name]
        return min(left, self._under_ceiling(submitter.within)) if submitter.within else left

    def _under_quota(self, cap: str, group: str) -> float:
        """What other subgroups have won by regrouping does not count against the quota."""
        left = self.tree.quota[cap]
        for name in self._subtrees[cap]:
            regrouped = name != group and self.tree.groups[name].autoregroup
            left -= min(self.group_usage[name], self.allotted[name] if regrouped else math.inf)
        return left

    def room(self, tier: Tier, name: SubmitterName) -> float:
        """The most weight that the submitter's next job may have, on these grounds."""
        submitter = self.submitters[name]
        group, room = submitter.group, self._under_ceiling(submitter)
        if tier == Tier.REGROUP:
            regroups = self._regrouping and (group == ROOT or self.tree.groups[group].autoregroup)
            return room + EPSILON if regroups else -1
        if tier == Tier.FLOOR and self.usage[name] >= submitter.floor - EPSILON:
            return -1
        if tier == Tier.ALLOTMENT:
            if group == ROOT and self._regrouping:
                return -1
            if len(self.tree.groups) > 1:
                room = min(room, self.allotted[group] - self.group_usage[group])
        return min([room, *(self._under_quota(cap, group) for cap in self._caps[group])]) + EPSILON

    def place(self, tier: Tier, name: SubmitterName) -> Standing:
        """It never improves as slots are given out."""
        submitter = self.submitters[name]
        among_groups: tuple[float, float] = (0, 0)
        if tier == Tier.ALLOTMENT:
            among_groups = (0, self._order[submitter.group])
        elif tier == Tier.SURPLUS:
            quota = self.tree.own_quota[submitter.group]
            among_groups = (quota < EPSILON, (self.group_usage[submitter.group] + 0.5) / max(quota, EPSILON))
        return (tier, *among_groups, (self.usage[name] + 0.5) * submitter.priority, submitter.priority)

    def standing(self, name: SubmitterName, weight: float, limits: Resources) -> Standing | None:
        """The strength of the submitter's claim to run one more such job. None if they may not."""
        if self.spent_limit(limits):
            return None
        return next((self.place(tier, name) for tier in Tier if weight <= self.room(tier, name)), None)

    def spent_limit(self, limits: Resources) -> str | None:
        for name, amount in limits.items():
            if self.limit_usage[name] + amount > self.policy.limit(name) + EPSILON:
                return name
        return None

    def obstacle(self, name: SubmitterName, weight: float, limits: Resources) -> Refusal | None:
        """What forbids one more such job, whatever is free."""
        if self.standing(name, weight, limits):
            return None
        submitter = self.submitters[name]
        caps = [] if self.tree.groups[submitter.group].autoregroup else self._caps[submitter.group]
        bounds = [
            (
                Cause.LIMIT,
                limit,
                amount,
                self.policy.limit(limit),
                self.policy.limit(limit) - self.limit_usage[limit],
            )
            for limit, amount in limits.items()
        ]
        bounds += [
            (Cause.CEILING, str(it.name), weight, it.ceiling, it.ceiling - self._against_ceiling[it.name])
            for it in submitter.capped_by
            if it.ceiling is not None
        ]
        bounds += [
            (Cause.QUOTA, cap, weight, self.tree.quota[cap], self._under_quota(cap, submitter.group))
            for cap in caps
        ]
        for cause, subject, asked, size, _ in bounds:
            if asked > size + EPSILON:
                return Refusal(_TOO_SMALL[cause], subject, asked=asked, size=size)
        for cause, subject, asked, size, left in bounds:
            if asked > left + EPSILON:
                return Refusal(cause, subject, asked=asked, size=size)
        return None

    def of_groups(self, demand: Mapping[str, float]) -> dict[str, Share]:
        return {
            name: Share(
                quota=self.tree.quota[name],
                allotted=sum(self.allotted[below] for below in subtree),
                used=sum(self.group_usage[below] for below in subtree),
                demand=sum(demand[below] for below in subtree),
            )
            for name, subtree in self._subtrees.items()
        }


_TOO_SMALL = {Cause.LIMIT: Cause.OVER_LIMIT, Cause.QUOTA: Cause.OVER_QUOTA, Cause.CEILING: Cause.OVER_CEILING}
