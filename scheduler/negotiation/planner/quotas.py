"""Divides the pool among accounting groups: quotas from the top down, then surplus from the bottom up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from scheduler.negotiation.planner.snapshot import ROOT, Group

EPSILON = 1e-6
"""Fractions of the pool are inexact: 0.29 of 100 cores must hold 29 jobs."""


class GroupTree:
    def __init__(self, groups: Sequence[Group], pool_size: float, oversubscribe: bool = True) -> None:
        self.groups = {ROOT: Group(ROOT, "", accept_surplus=True)} | {group.name: group for group in groups}
        self.children: dict[str, list[str]] = {name: [] for name in self.groups}
        for group in sorted(groups, key=lambda group: group.name):
            self.children[group.parent].append(group.name)
        self.quota: dict[str, float] = {}
        """Each group's quota, which covers its subgroups too."""
        self.own_quota: dict[str, float] = {}
        """What the subgroups leave for the group's own jobs."""
        self.path: dict[str, tuple[str, ...]] = {}
        """Each group, then its ancestors up to the root."""
        self._divide((ROOT,), pool_size, oversubscribe)

    def _divide(self, path: tuple[str, ...], quota: float, oversubscribe: bool) -> None:
        """Give the group at the head of the path its quota, and divide that among its subgroups."""
        name = path[0]
        children = [self.groups[child] for child in self.children[name]]
        static_total = sum(child.quota or 0 for child in children)
        fraction_total = sum(child.fraction or 0 for child in children if child.quota is None)
        scale = quota / static_total if static_total > quota and not oversubscribe else 1
        left = max(0, quota - static_total)
        for child in children:
            if child.quota is not None:
                part = child.quota * scale
            else:
                part = left * (child.fraction or 0) / max(1, fraction_total)
            self._divide((child.name, *path), part, oversubscribe)
        self.path[name] = path
        self.quota[name] = quota
        self.own_quota[name] = max(0, quota - sum(self.quota[child.name] for child in children))

    def subtree(self, name: str) -> list[str]:
        """The group and all those below it."""
        return [other for other, path in self.path.items() if name in path]

    def capping_groups(self, name: str) -> list[str]:
        """The groups whose quota a job of this group may not exceed, except by autoregroup."""
        return [above for above in self.path[name] if not self.groups[above].accept_surplus]

    def allot(self, demand: Mapping[str, float]) -> dict[str, float]:
        """The weight that each group's own jobs are entitled to, given how much they run and wish to run."""
        allotted = {name: min(quota, demand.get(name, 0)) for name, quota in self.own_quota.items()}
        self._share_surplus(ROOT, demand, allotted)
        return allotted

    def _share_surplus(self, name: str, demand: Mapping[str, float], allotted: dict[str, float]) -> float:
        """Share out the unused quota within the group's subtree. Returns the rest, for its parent."""
        surplus = self.own_quota[name] - allotted[name]
        surplus += sum(self._share_surplus(child, demand, allotted) for child in self.children[name])
        surplus = min(surplus, self.quota[name] - sum(allotted[below] for below in self.subtree(name)))
        return self._hand_down(name, max(0, surplus), demand, allotted)

    def _hand_down(
        self, name: str, surplus: float, demand: Mapping[str, float], allotted: dict[str, float]
    ) -> float:
        """Share surplus between the group's own jobs and the subgroups that accept it. Returns the rest."""
        if surplus < EPSILON:
            return 0
        takers = self._accepting_surplus(name)
        wanted = {child: self._unmet_demand(child, demand, allotted) for child in takers}
        wanted[name] = demand.get(name, 0) - allotted[name]
        weights = {child: self.quota[child] for child in takers} | {name: self.own_quota[name]}
        given = _split(surplus, wanted, weights)
        # Those with no quota share equally what the others do not want
        unweighted = {taker: 1 for taker, weight in weights.items() if weight < EPSILON}
        given |= _split(surplus - sum(given.values()), wanted, unweighted)
        allotted[name] += given.get(name, 0)
        for child in takers:
            self._hand_down(child, given.get(child, 0), demand, allotted)
        return surplus - sum(given.values())

    def _unmet_demand(self, name: str, demand: Mapping[str, float], allotted: Mapping[str, float]) -> float:
        """How much surplus the group could use, with the subgroups that accept it."""
        own = demand.get(name, 0) - allotted[name]
        return own + sum(
            self._unmet_demand(child, demand, allotted) for child in self._accepting_surplus(name)
        )

    def _accepting_surplus(self, parent: str) -> list[str]:
        return [child for child in self.children[parent] if self.groups[child].accept_surplus]


def _split(amount: float, wanted: Mapping[str, float], weights: Mapping[str, float]) -> dict[str, float]:
    """Split the amount in proportion to the weights, giving nobody more than they want."""
    takers = [name for name, weight in weights.items() if weight >= EPSILON]
    weight_left = sum(weights[name] for name in takers)
    given = {}
    for name in sorted(takers, key=lambda name: wanted[name] / weights[name]):
        given[name] = max(0, min(wanted[name], amount * weights[name] / weight_left))
        amount -= given[name]
        weight_left -= weights[name]
    return given
