"""An attached pool's priorities, groups and limits, in the forms that this pool's negotiator gives them."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from django.db.models import Sum

from caraway.errors import BadInput
from caraway.language.concurrency import parse_limits
from scheduler.jobs.reader import Reader
from scheduler.models import AttachedPool
from scheduler.negotiation import backlog
from scheduler.negotiation.accountant import Priority
from scheduler.negotiation.fair_share import GroupStanding, Holder, LimitStanding
from scheduler.negotiation.planner.snapshot import ROOT
from scheduler.remote.attached import machines, usage

AccountingAd = dict[str, Any]
"""The negotiator's record of one submitter or group, as `AttachedPool.accounting` keeps it."""


def group_of(submitter: AccountingAd) -> str:
    return "" if submitter["AccountingGroup"] == ROOT else str(submitter["AccountingGroup"])


def real_priority_of(submitter: AccountingAd) -> float:
    """HTCondor publishes only the effective priority, which is the real one times the factor."""
    return float(submitter["Priority"] / (submitter["PriorityFactor"] or 1))


def _idle_jobs(pool: AttachedPool) -> Counter[str]:
    """By the submitter's name, in lower case and with no domain."""
    found = Counter[str]()
    for waiting in backlog.of_attached_pool(pool):
        found[str(waiting.submitter).lower()] += waiting.jobs
    return found


def priorities(pool: AttachedPool) -> list[Priority]:
    owners = usage.owner_names(pool)
    idle_jobs = _idle_jobs(pool)
    submitters = [
        Priority(
            name=ad["Name"],
            user=usage.split_name(ad["Name"], group_of(ad), owners).user,
            group=group_of(ad),
            real=real_priority_of(ad),
            factor=ad["PriorityFactor"],
            effective=ad["Priority"],
            floor=ad["Floor"],
            ceiling=ad["Ceiling"] or None,
            in_use=ad["WeightedResourcesUsed"],
            jobs=int(ad["ResourcesUsed"]),
            idle_jobs=idle_jobs[ad["Name"].partition("@")[0].lower()],
            weighted_seconds=ad["WeightedAccumulatedUsage"],
            first_used_at=ad["BeginUsageTime"] or None,
            last_used_at=ad["LastUsageTime"] or None,
        )
        for ad in pool.accounting
        if not ad["IsAccountingGroup"]
    ]
    return sorted(submitters, key=lambda submitter: (submitter.effective, submitter.name))


def groups(pool: AttachedPool) -> list[GroupStanding]:
    """The whole pool, then each group before its subgroups."""
    ads = {ad["Name"]: ad for ad in pool.accounting if ad["IsAccountingGroup"]}
    names = sorted(ads.keys() - {ROOT}, key=lambda name: name.lower().split("."))
    idle_jobs = _idle_jobs(pool)
    return [_whole_pool(pool, idle_jobs.total()), *(_group(name, ads, idle_jobs) for name in names)]


def _whole_pool(pool: AttachedPool, idle_jobs: int) -> GroupStanding:
    """The negotiator reports demand only for its groups, so the whole pool shows none."""
    cores = pool.slots.aggregate(total=Sum("cpus", default=0), used=Sum("used_cpus", default=0))
    return GroupStanding(
        name=ROOT,
        depth=0,
        quota=cores["total"],
        share=cores["total"],
        used=cores["used"],
        waiting=0,
        idle_jobs=idle_jobs,
        fraction=None,
        accept_surplus=False,
        autoregroup=False,
    )


def _group(name: str, ads: dict[str, AccountingAd], idle_jobs: Counter[str]) -> GroupStanding:
    ad = ads[name]
    subtree = [ads[other] for other in ads if f"{other}.".startswith(f"{name}.")]
    requested = sum(member["Requested"] for member in subtree)
    used = sum(member["WeightedResourcesUsed"] for member in subtree)
    return GroupStanding(
        name=name,
        depth=name.count(".") + 1,
        quota=ad["SubtreeQuota"],
        share=ad["EffectiveQuota"],
        used=used,
        waiting=max(requested - used, 0),
        idle_jobs=sum(
            jobs for submitter, jobs in idle_jobs.items() if submitter.startswith(f"{name.lower()}.")
        ),
        fraction=ad["ConfigQuota"] if 0 < ad["ConfigQuota"] < 1 else None,
        accept_surplus=ad["SurplusPolicy"] == "byquota",
        autoregroup=ad["SurplusPolicy"] == "regroup",
    )


def limits_needed(concurrency_limits: Any) -> dict[str, float]:
    """How much of each limit a job takes. A value that cannot be parsed takes none."""
    try:
        return parse_limits(concurrency_limits)
    except BadInput:
        return {}


def limits(pool: AttachedPool) -> list[LimitStanding]:
    """The sizes are the negotiator's, and the holders are counted from the running jobs."""
    holders = _holders_by_limit(pool)
    sizes = dict(pool.limits)
    for name in holders:
        default_of_set = f"{name.partition('.')[0]}.*"
        if "." in name and default_of_set in pool.limits:
            sizes.setdefault(name, pool.limits[default_of_set])
    standings = []
    for name, size in sorted(sizes.items()):
        most_first = sorted(holders[name].values(), key=lambda holder: -holder.amount)
        standings.append(LimitStanding(name, size, most_first, name.endswith("*")))
    return standings


def _holders_by_limit(pool: AttachedPool) -> defaultdict[str, dict[str, Holder]]:
    holders = defaultdict[str, dict[str, Holder]](dict)
    attributes = ["ConcurrencyLimits", "AccountingGroup", "Owner"]
    columns = Reader().read(machines.running_jobs(pool), "", attributes)[2]
    for concurrency_limits, accounting_group, owner in zip(*columns, strict=True):
        submitter = str(accounting_group or owner)
        for name, amount in limits_needed(concurrency_limits).items():
            holder = holders[name].setdefault(submitter, Holder(submitter))
            holder.jobs += 1
            holder.amount += amount
    return holders
