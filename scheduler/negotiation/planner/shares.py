"""Fair share: who holds how much while a plan is made, how much more each may take, and who comes next.

Slots go one at a time to the submitter with the least usage for their priority. The result is HTCondor's:
shares in inverse proportion to priority, with what one submitter cannot use going to the others.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from caraway.language import classads
from caraway.language.submitters import SubmitterName
from caraway.language.values import literal
from scheduler.negotiation.planner.plan import Cause, Refusal, Share
from scheduler.negotiation.planner.quotas import EPSILON, GroupTree
from scheduler.negotiation.planner.snapshot import ROOT, Resources, Snapshot, Submitter


class Tier(IntEnum):
    """The grounds on which a submitter may take a slot, strongest first."""

    FLOOR = 0  # the submitter is below their floor
    ALLOTMENT = 1  # their group is below what it was allotted
    REGROUP = 2  # their group has autoregroup, so they compete for what is left as if they had no group
    SURPLUS = 3  # no quota forbids it


Precedence = tuple[float, ...]
"""Sorts submitters for the next slot, by tier first. The least is served first."""

_NO_HEADROOM = -1  # less than any job's weight, which may be 0
_TOO_SMALL = {Cause.LIMIT: Cause.OVER_LIMIT, Cause.QUOTA: Cause.OVER_QUOTA, Cause.CEILING: Cause.OVER_CEILING}


class _Cap(NamedTuple):
    """A limit, quota or ceiling, with what one job asks of it."""

    cause: Cause
    subject: str
    asked: float
    size: float
    left: float


class Shares:
    """Amounts are in slot weight, except those of concurrency limits."""

    def __init__(self, snapshot: Snapshot, pool_size: float) -> None:
        self.policy = snapshot.policy
        self.tree = GroupTree(snapshot.groups, pool_size, self.policy.allow_quota_oversubscription)
        self.submitters = {submitter.name: submitter for submitter in snapshot.submitters}
        self.usage: defaultdict[SubmitterName, float] = defaultdict(float)
        self._against_ceiling: defaultdict[SubmitterName, float] = defaultdict(float)
        self.group_usage: defaultdict[str, float] = defaultdict(float)
        """What each group's own jobs hold, without its subgroups'."""
        self.limit_usage: defaultdict[str, float] = defaultdict(float)
        self.allotted: dict[str, float] = {}
        self._group_order: dict[str, int] = {}
        self._capping_groups = {name: self.tree.capping_groups(name) for name in self.tree.groups}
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

    def refund(self, name: SubmitterName, weight: float, limits: Resources) -> None:
        self.charge(name, weight, limits, times=-1)

    @contextmanager
    def without_run(self, name: SubmitterName, weight: float, limits: Resources) -> Iterator[None]:
        """As things would stand if one of the submitter's runs ended."""
        self.refund(name, weight, limits)
        yield
        self.charge(name, weight, limits)

    def demand(self, waiting: Mapping[SubmitterName, float]) -> dict[str, float]:
        """What each group's own jobs hold and wait for, given the weight of each submitter's waiting jobs."""
        demand = {name: self.group_usage[name] for name in self.tree.groups}
        for name, weight in waiting.items():
            submitter = self.submitters[name]
            demand[submitter.group] += max(0, min(weight, self._under_ceiling(submitter)))
        return demand

    def allot(self, demand: Mapping[str, float]) -> None:
        """Divide the pool among the groups, and fix the order in which they are served."""
        self.allotted = self.tree.allot(demand)
        self._group_order = {
            name: at for at, name in enumerate(sorted(self.tree.groups, key=self._group_sort_key))
        }
        self._regrouping = any(group.autoregroup and demand[name] for name, group in self.tree.groups.items())

    def _group_sort_key(self, name: str) -> tuple[bool, float, str]:
        """By GROUP_SORT_EXPR, or else the most starved first. Jobs with no group come last."""
        quota = self.tree.own_quota[name]
        used = self.group_usage[name]
        value = used / quota if quota > EPSILON else math.inf
        if self.policy.group_sort:
            attributes = {
                "accountinggroup": literal(name),
                "groupquota": literal(float(quota)),
                "groupresourcesinuse": literal(float(used)),
                "groupresourcesallocated": literal(float(self.allotted[name])),
            }
            found = classads.evaluate(self.policy.group_sort, attributes)
            value = found if isinstance(found, int | float) else math.inf
        return name == ROOT, value, name

    def _under_ceiling(self, submitter: Submitter) -> float:
        own = math.inf if submitter.ceiling is None else submitter.ceiling
        left = own - self._against_ceiling[submitter.name]
        return min(left, self._under_ceiling(submitter.within)) if submitter.within else left

    def _under_quota(self, capping: str, group: str) -> float:
        """What is left of the capping group's quota for the jobs of `group`, which is in its subtree.

        What other subgroups have won by autoregroup does not count against the quota.
        """
        left = self.tree.quota[capping]
        for name in self._subtrees[capping]:
            regrouped = name != group and self.tree.groups[name].autoregroup
            left -= min(self.group_usage[name], self.allotted[name] if regrouped else math.inf)
        return left

    def headroom(self, tier: Tier, name: SubmitterName) -> float:
        """The most weight that the submitter's next job may have in this tier."""
        submitter = self.submitters[name]
        group = submitter.group
        room = self._under_ceiling(submitter)
        if tier == Tier.REGROUP:
            regroups = self._regrouping and (group == ROOT or self.tree.groups[group].autoregroup)
            return room + EPSILON if regroups else _NO_HEADROOM
        if tier == Tier.FLOOR and self.usage[name] >= submitter.floor - EPSILON:
            return _NO_HEADROOM
        if tier == Tier.ALLOTMENT:
            if group == ROOT and self._regrouping:
                return _NO_HEADROOM
            if len(self.tree.groups) > 1:
                room = min(room, self.allotted[group] - self.group_usage[group])
        for capping in self._capping_groups[group]:
            room = min(room, self._under_quota(capping, group))
        return room + EPSILON

    def precedence_in(self, tier: Tier, name: SubmitterName) -> Precedence:
        """The submitter's precedence within one tier. It never improves as slots are given out."""
        submitter = self.submitters[name]
        among_groups: tuple[float, float] = (0, 0)
        if tier == Tier.ALLOTMENT:
            among_groups = (0, self._group_order[submitter.group])
        elif tier == Tier.SURPLUS:
            quota = self.tree.own_quota[submitter.group]
            usage_for_quota = (self.group_usage[submitter.group] + 0.5) / max(quota, EPSILON)
            among_groups = (quota < EPSILON, usage_for_quota)
        # The half makes priority count among those who hold nothing
        usage_for_priority = (self.usage[name] + 0.5) * submitter.priority
        return (tier, *among_groups, usage_for_priority, submitter.priority)

    def precedence(self, name: SubmitterName, weight: float, limits: Resources) -> Precedence | None:
        """The submitter's precedence in the first tier that allows one more such job. None if none does."""
        if self.exhausted_limit(limits):
            return None
        for tier in Tier:
            if weight <= self.headroom(tier, name):
                return self.precedence_in(tier, name)
        return None

    def exhausted_limit(self, limits: Resources) -> str | None:
        """The first of these concurrency limits that has less left than is asked of it."""
        for name, amount in limits.items():
            if self.limit_usage[name] + amount > self.policy.limit(name) + EPSILON:
                return name
        return None

    def cap_refusal(self, name: SubmitterName, weight: float, limits: Resources) -> Refusal | None:
        """The cap that forbids one more such job, if any. One that the job could never fit comes first."""
        if self.precedence(name, weight, limits):
            return None
        caps = list(self._caps(self.submitters[name], weight, limits))
        for cap in caps:
            if cap.asked > cap.size + EPSILON:
                return Refusal(_TOO_SMALL[cap.cause], cap.subject, asked=cap.asked, size=cap.size)
        for cap in caps:
            if cap.asked > cap.left + EPSILON:
                return Refusal(cap.cause, cap.subject, asked=cap.asked, size=cap.size)
        return None

    def _caps(self, submitter: Submitter, weight: float, limits: Resources) -> Iterator[_Cap]:
        for limit, amount in limits.items():
            size = self.policy.limit(limit)
            yield _Cap(Cause.LIMIT, limit, amount, size, size - self.limit_usage[limit])
        for capping in submitter.capped_by:
            if capping.ceiling is not None:
                left = capping.ceiling - self._against_ceiling[capping.name]
                yield _Cap(Cause.CEILING, str(capping.name), weight, capping.ceiling, left)
        if not self.tree.groups[submitter.group].autoregroup:
            for group in self._capping_groups[submitter.group]:
                left = self._under_quota(group, submitter.group)
                yield _Cap(Cause.QUOTA, group, weight, self.tree.quota[group], left)

    def group_shares(self, demand: Mapping[str, float]) -> dict[str, Share]:
        return {
            name: Share(
                quota=self.tree.quota[name],
                allotted=sum(self.allotted[below] for below in subtree),
                used=sum(self.group_usage[below] for below in subtree),
                demand=sum(demand[below] for below in subtree),
            )
            for name, subtree in self._subtrees.items()
        }
