"""What a pool's collector and negotiator say: its schedds, slots, priorities, quotas and limits."""

from __future__ import annotations

import time
from contextlib import nullcontext
from typing import Any

from caraway.language import classads
from scheduler import db, signals
from scheduler.models import AttachedPool, RemoteSlot, RemoteUsage, Schedd
from scheduler.models.usage import PERIOD
from scheduler.negotiation.planner.snapshot import ROOT
from scheduler.operations.config.changes import CONFIGURATION
from scheduler.remote.attached.job_rows import MOST_NAMES
from scheduler.remote.attached.schedd_poll import LONG_CALL_SECONDS
from scheduler.remote.backends.base import PermanentError
from scheduler.remote.htcondor.bindings_client import Link
from scheduler.remote.htcondor.foreign_ads import Foreign, within_limits

MOST_SCHEDDS = 98  # their blocks of cluster ids fill eleven digits
_SLOT = """Name Machine State Activity Arch OpSys PartitionableSlot NumDynamicSlots Start Cpus Memory
    TotalSlotCpus TotalSlotMemory TotalSlotDisk TotalSlotGPUs""".split()  # noqa: SIM905
_PASSING = frozenset(
    {
        "state",
        "activity",
        "numdynamicslots",
        "cpus",
        "memory",
        "disk",
        "gpus",
        "totalslotdisk",
        "requirements",
    }
)
_STANDING = """Priority PriorityFactor ResourcesUsed WeightedResourcesUsed WeightedAccumulatedUsage
    BeginUsageTime LastUsageTime Floor Ceiling ConfigQuota EffectiveQuota SubtreeQuota
    Requested""".split()  # noqa: SIM905
_NAMES = ("Name", "AccountingGroup", "SurplusPolicy")
_USED = "WeightedAccumulatedUsage"
_NEGOTIATOR_SECONDS = 2  # it may be deep in a cycle, and passes must not wait for that
_COLUMNS = (
    "machine",
    "state",
    "partitionable",
    "cpus",
    "used_cpus",
    "memory_mb",
    "used_memory_mb",
    "jobs",
    "ad",
)


def _keep(pool: AttachedPool, **fields: Any) -> None:
    if changed := {name: value for name, value in fields.items() if getattr(pool, name) != value}:
        pool.__dict__.update(changed)
        with db.writing():
            AttachedPool.objects.filter(id=pool.id).update(**changed)
            signals.announce(CONFIGURATION)


def read_schedds(pool: AttachedPool, link: Link) -> None:
    """One that the collector no longer lists is kept, since that says nothing of its jobs."""
    if new := set(link.call("schedds")) - set(pool.schedds.values_list("name", flat=True)):
        with db.writing():
            free = sorted(set(range(1, MOST_SCHEDDS + 1)) - set(Schedd.objects.values_list("id", flat=True)))
            named = zip(free, sorted(new), strict=False)
            Schedd.objects.bulk_create(Schedd(id=key, pool=pool, name=name) for key, name in named)
        if len(new) > len(free):
            raise PermanentError(f"At most {MOST_SCHEDDS} schedds can be mirrored, and there are more.")


def _slot_of(pool: AttachedPool, ad: Foreign) -> RemoteSlot:
    state, partitionable = ad.text("State"), ad.value("PartitionableSlot") is True
    cpus, memory = (ad.count(f"TotalSlot{name}") or ad.count(name) for name in ("Cpus", "Memory"))
    claimed = not partitionable and state in ("Claimed", "Preempting")
    disk = int(ad.number("TotalSlotDisk")) >> 20 << 20  # or each change in its disk would be written
    kept = {name: text for name, text in ad.ad.items() if name.lower() not in _PASSING}
    whole = {"Cpus": cpus, "Memory": memory, "Disk": disk or 1 << 20, "GPUs": ad.count("TotalSlotGPUs")}
    return RemoteSlot(
        pool=pool,
        name=ad.text("Name"),
        machine=ad.text("Machine"),
        state=state,
        partitionable=partitionable,
        cpus=cpus,
        used_cpus=max(cpus - ad.count("Cpus"), 0) if partitionable else cpus * claimed,
        memory_mb=memory,
        used_memory_mb=max(memory - ad.count("Memory"), 0) if partitionable else memory * claimed,
        jobs=ad.count("NumDynamicSlots") if partitionable else claimed,
        ad=within_limits(kept | {name: str(amount) for name, amount in whole.items()}),
    )


def read_slots(pool: AttachedPool, link: Link) -> None:
    projection = [*_SLOT, *sorted(set(pool.slot_attributes) - _PASSING)]
    asked = {"kind": "Startd", "constraint": "DynamicSlot =!= true", "projection": projection}
    ads = map(Foreign, link.call("ads", LONG_CALL_SECONDS, **asked))
    theirs = {slot.name: slot for slot in (_slot_of(pool, ad) for ad in ads)}
    ours = {slot.name: slot for slot in pool.slots.all()}
    changed = [
        slot
        for name, slot in theirs.items()
        if name not in ours or any(getattr(slot, it) != getattr(ours[name], it) for it in _COLUMNS)
    ]
    for chunk in db.chunks(changed, 500):
        with db.writing():
            RemoteSlot.objects.bulk_create(
                chunk, update_conflicts=True, unique_fields=["pool", "name"], update_fields=_COLUMNS
            )
            signals.announce(signals.MACHINES)
    for gone in db.chunks((slot.id for name, slot in ours.items() if name not in theirs), 5000):
        with db.writing():
            RemoteSlot.objects.filter(id__in=gone).delete()
            signals.announce(signals.MACHINES)
    texts = {text for slot in changed for text in slot.ad.values() if not text.startswith('"')}
    read = set(pool.job_attributes).union(*map(classads.target_references, texts))
    _keep(pool, job_attributes=sorted(read - {name.lower() for name in _SLOT} - {"currenttime"})[:MOST_NAMES])


def read_priorities(pool: AttachedPool, link: Link) -> None:
    """From the collector, since the negotiator answers nobody during a cycle."""
    projection = [*_STANDING, *_NAMES, "IsAccountingGroup"]
    rows: list[dict[str, Any]] = [
        {
            name: float(f"{ad.number(name):.4g}") if name == "Priority" else ad.number(name)
            for name in _STANDING
        }
        | {name: ad.text(name) for name in _NAMES}
        | {"IsAccountingGroup": ad.value("IsAccountingGroup") is True}
        for ad in map(Foreign, link.call("ads", kind="Accounting", constraint="true", projection=projection))
    ]
    with db.writing() if _growth(pool, rows) else nullcontext():
        _charge(pool, rows)
        _keep(pool, accounting=sorted(rows, key=lambda row: str(row["Name"])))


def _growth(pool: AttachedPool, rows: list[dict[str, Any]]) -> list[tuple[dict[str, Any], float]]:
    """Each submitter's new core-seconds. What was used before the pool was attached has no date."""
    before = {row["Name"]: row[_USED] for row in pool.accounting}
    grown = ((row, row[_USED] - before.get(row["Name"], 0)) for row in rows if not row["IsAccountingGroup"])
    return [(row, amount) for row, amount in grown if amount > 0] if before else []


def _charge(pool: AttachedPool, rows: list[dict[str, Any]]) -> None:
    start = time.time() // PERIOD * PERIOD
    for row, amount in _growth(pool, rows):
        usage, _ = RemoteUsage.objects.get_or_create(pool=pool, starts_at=start, submitter=row["Name"])
        usage.group = "" if row["AccountingGroup"] == ROOT else row["AccountingGroup"]
        usage.core_seconds += amount
        usage.real_priority = row["Priority"] / (row["PriorityFactor"] or 1)
        usage.save()


def read_limits(pool: AttachedPool, link: Link) -> None:
    limits = {}
    for knob, text in link.call("limits", _NEGOTIATOR_SECONDS).items():
        of_set = knob.removeprefix("CONCURRENCY_LIMIT_DEFAULT_")
        name = f"{of_set}.*" if of_set != knob else knob.removesuffix("_LIMIT")
        limits[name.lower()] = Foreign(f"Size = {text}").number("Size")
    _keep(pool, limits=limits)
