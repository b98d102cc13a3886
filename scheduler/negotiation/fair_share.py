"""How the pool is shared at this moment, among groups and among the holders of limits."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from caraway.language.submitters import GroupNames, SubmitterName
from scheduler.models import Run
from scheduler.negotiation import backlog
from scheduler.negotiation.configuration import load_policy
from scheduler.negotiation.planner.snapshot import ROOT
from scheduler.negotiation.planner.state import CycleState
from scheduler.negotiation.snapshots import load_snapshot


@dataclass(frozen=True)
class GroupStanding:
    """A group's use of the pool. Amounts are in slot weight, and include the subgroups'."""

    name: str
    depth: int
    quota: float
    share: float
    used: float
    waiting: float
    """What its idle jobs ask for, whatever keeps them waiting."""
    idle_jobs: int
    fraction: float | None
    accept_surplus: bool
    autoregroup: bool


@dataclass
class Holder:
    """A submitter whose running jobs hold some of a limit."""

    submitter: str
    jobs: int = 0
    amount: float = 0


@dataclass(frozen=True)
class LimitStanding:
    """A concurrency limit, and who holds it."""

    name: str
    size: float
    holders: list[Holder]
    is_set_default: bool = False

    @property
    def used(self) -> float:
        return sum(holder.amount for holder in self.holders)

    @property
    def used_up(self) -> bool:
        return self.used >= self.size


def groups() -> list[GroupStanding]:
    """The whole pool, then each group before its subgroups, as the planner works them out."""
    state = CycleState(load_snapshot(time.time()), time.thread_time)
    tree = state.shares.tree
    waiting, idle_jobs = _backlog_by_group(state)
    standings = []
    for name, share in state.shares.group_shares(state.allot()).items():
        group = tree.groups[name]
        standings.append(
            GroupStanding(
                name=name,
                depth=len(tree.path[name]) - 1,
                quota=share.quota,
                share=share.allotted,
                used=share.used,
                waiting=waiting[name],
                idle_jobs=idle_jobs[name],
                fraction=group.fraction,
                accept_surplus=group.accept_surplus and name != ROOT,
                autoregroup=group.autoregroup,
            )
        )
    return sorted(standings, key=lambda it: (it.name != ROOT, it.name.lower().split(".")))


def _backlog_by_group(state: CycleState) -> tuple[dict[str, float], Counter[str]]:
    """The weight and the number of each group's idle jobs. One that no slot could run weighs its cores."""
    tree = state.shares.tree
    weights = {key: idle.weight for key, idle in state.idle_jobs.items() if idle.candidates}
    waiting = dict.fromkeys(tree.groups, 0.0)
    idle_jobs = Counter[str]()
    listed = GroupNames(tree.groups.keys() - {ROOT})
    for submitter, jobs, cores, auto_cluster_id in backlog.of_own_pool(listed):
        for name in tree.path.get(submitter.group, [ROOT]):
            waiting[name] += jobs * weights.get(auto_cluster_id or 0, cores)
            idle_jobs[name] += jobs
    return waiting, idle_jobs


def limits() -> list[LimitStanding]:
    """The limits that an admin has set, and any others that running jobs hold."""
    holders: defaultdict[str, dict[SubmitterName, Holder]] = defaultdict(dict)
    for group, user, held in Run.objects.open().exclude(limits={}).values_list("group", "user", "limits"):
        submitter = SubmitterName(group, user)
        for name, amount in held.items():
            holder = holders[name].setdefault(submitter, Holder(str(submitter)))
            holder.jobs += 1
            holder.amount += amount
    policy = load_policy()
    standings = [
        LimitStanding(f"{name}.*", size, holders=[], is_set_default=True)
        for name, size in policy.limit_set_defaults.items()
    ]
    for name in {*policy.limits, *holders}:
        most_first = sorted(holders[name].values(), key=lambda holder: (-holder.amount, holder.submitter))
        standings.append(LimitStanding(name, policy.limit(name), most_first))
    return sorted(standings, key=lambda limit: limit.name)
