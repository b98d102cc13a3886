"""How an attached pool is used and shared, in the forms that this pool's pages and REST calls have."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from django.db.models import Count, Sum

from caraway.errors import BadInput
from caraway.language.concurrency import parse_limits
from caraway.language.values import Ad, quote
from scheduler.execution.occupancy import Occupancy, Status
from scheduler.jobs.reader import Reader
from scheduler.models import AttachedPool, Job, Machine, RemoteSlot, State
from scheduler.models.jobs import ACTIVE, FIRST_MIRRORED_KEY, JobQuerySet
from scheduler.negotiation.accountant import Priority
from scheduler.negotiation.fair_share import GroupStanding, Holder, LimitStanding
from scheduler.negotiation.planner.snapshot import ROOT
from scheduler.remote.attached import filters

_AMOUNTS = ("cpus", "used_cpus", "memory_mb", "used_memory_mb", "jobs")


def running(name: str) -> JobQuerySet:
    return Job.objects.filter(filters.jobs_in(name), id__gte=FIRST_MIRRORED_KEY, state__in=ACTIVE)


def priorities(pool: AttachedPool) -> list[Priority]:
    rows = [
        Priority(
            name=row["Name"],
            group="" if row["AccountingGroup"] == ROOT else row["AccountingGroup"],
            real=row["Priority"] / (row["PriorityFactor"] or 1),
            factor=row["PriorityFactor"],
            effective=row["Priority"],
            floor=row["Floor"],
            ceiling=row["Ceiling"] or None,
            in_use=row["WeightedResourcesUsed"],
            jobs=int(row["ResourcesUsed"]),
            weighted_seconds=row["WeightedAccumulatedUsage"],
            first_used_at=row["BeginUsageTime"] or None,
            last_used_at=row["LastUsageTime"] or None,
        )
        for row in pool.accounting
        if not row["IsAccountingGroup"]
    ]
    return sorted(rows, key=lambda row: (row.effective, row.name))


def groups(pool: AttachedPool) -> list[GroupStanding]:
    """The whole pool, then each group before its subgroups."""
    rows = {row["Name"]: row for row in pool.accounting if row["IsAccountingGroup"]}
    whole = totals(pool)
    standings = [
        GroupStanding(ROOT, 0, whole["cpus"], whole["cpus"], whole["used_cpus"], 0, None, False, False)
    ]
    for name in sorted(rows.keys() - {ROOT}, key=lambda name: name.lower().split(".")):
        row = rows[name]
        family = [it for inner, it in rows.items() if f"{inner}.".startswith(f"{name}.")]
        asked, used = (sum(it[figure] for it in family) for figure in ("Requested", "WeightedResourcesUsed"))
        standings.append(
            GroupStanding(
                name=name,
                depth=name.count(".") + 1,
                quota=row["SubtreeQuota"],
                share=row["EffectiveQuota"],
                used=used,
                waiting=max(asked - used, 0),
                fraction=row["ConfigQuota"] if 0 < row["ConfigQuota"] < 1 else None,
                accept_surplus=row["SurplusPolicy"] == "byquota",
                autoregroup=row["SurplusPolicy"] == "regroup",
            )
        )
    return standings


def limits_of(value: Any) -> dict[str, float]:
    try:
        return parse_limits(value)
    except BadInput:
        return {}


def limits(pool: AttachedPool) -> list[LimitStanding]:
    """Sizes are the negotiator's, and holders are counted from the running jobs."""
    holders: defaultdict[str, dict[str, Holder]] = defaultdict(dict)
    columns = Reader().read(running(pool.name), "", ["ConcurrencyLimits", "AccountingGroup", "Owner"])[2]
    for held, charged, owner in zip(*columns, strict=True):
        for name, amount in limits_of(held).items():
            holder = holders[name].setdefault(str(charged or owner), Holder(str(charged or owner)))
            holder.jobs += 1
            holder.amount += amount
    by_set = {name: pool.limits.get(f"{name.partition('.')[0]}.*") for name in holders if "." in name}
    sizes = {name: size for name, size in by_set.items() if size is not None} | pool.limits
    return [
        LimitStanding(
            name, size, sorted(holders[name].values(), key=lambda it: -it.amount), name.endswith("*")
        )
        for name, size in sorted(sizes.items())
    ]


def totals(pool: AttachedPool) -> dict[str, int]:
    sums = pool.slots.aggregate(Count("machine", distinct=True), *(Sum(name) for name in _AMOUNTS))
    return {name.partition("__")[0]: amount or 0 for name, amount in sums.items()}


def occupancies(pool: AttachedPool, named: str = "") -> list[Occupancy]:
    """Its machines whose names hold the text. Their records are made up for the occasion, and never saved."""
    found: dict[str, Occupancy] = {}
    unowned = Counter[str]()
    for slot in pool.slots.filter(machine__icontains=named).defer("ad").order_by("machine", "id"):
        machine = Machine(id=slot.id, name=slot.machine, last_contact=pool.heard_at)
        status: Status = (
            "unreachable" if pool.trouble else "draining" if slot.state == "Drained" else "online"
        )
        entry = found.setdefault(slot.machine, Occupancy(machine, status))
        for name in _AMOUNTS[:-1]:
            setattr(entry, name, getattr(entry, name) + getattr(slot, name))
        entry.room += slot.cpus - slot.used_cpus if slot.partitionable else not slot.jobs
        unowned[slot.machine] += slot.jobs
    for host, state, owner in running(pool.name).values_list("host", "state", "owner__username"):
        if unowned[name := host.rpartition("@")[2]]:
            unowned[name] -= 1
            found[name].runs["suspend" if state == State.SUSPENDED else "run", owner] += 1
    for name, count in (+unowned).items():  # jobs that flocked there from another pool's schedd
        found[name].runs["run", "others"] += count
    return list(found.values())


def slot_ad(slot: RemoteSlot) -> Ad:
    """As condor_status would show it now."""
    free = (slot.cpus - slot.used_cpus, slot.memory_mb - slot.used_memory_mb)
    cpus, memory_mb = free if slot.partitionable else (slot.cpus, slot.memory_mb)
    return {**slot.ad, "State": quote(slot.state), "Cpus": str(cpus), "Memory": str(memory_mb)}
