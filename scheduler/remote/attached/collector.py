"""Mirrors what a pool's collector and negotiator say: its schedds, slots, priorities, quotas and limits."""

from __future__ import annotations

import time
from contextlib import nullcontext
from typing import Any

from caraway.language import classads
from scheduler import db, signals
from scheduler.models import AttachedPool, RemoteSlot, RemoteUsage, Schedd
from scheduler.models.usage import PERIOD
from scheduler.remote.attached.job_rows import MOST_ATTRIBUTES
from scheduler.remote.attached.schedd_poll import LONG_CALL_SECONDS
from scheduler.remote.attached.standings import AccountingAd, group_of, real_priority_of
from scheduler.remote.errors import PermanentError
from scheduler.remote.htcondor.bindings_client import BindingsClient
from scheduler.remote.htcondor.foreign_ads import ForeignAd, with_unsafe_as_error

MOST_SCHEDDS = 98  # with more, their cluster ids would not fit in eleven digits
_NEGOTIATOR_SECONDS = 2  # it may be deep in a cycle, and the other polls must not wait for that
_KB_PER_GB = 2**20
_SLOT_ATTRIBUTES = (
    "Name", "Machine", "State", "Activity", "Arch", "OpSys", "PartitionableSlot", "NumDynamicSlots", "Start",
    "Cpus", "Memory", "TotalSlotCpus", "TotalSlotMemory", "TotalSlotDisk", "TotalSlotGPUs",
)  # fmt: skip
# These change as jobs come and go. A stored ad leaves them out, so that it is seldom written
_VOLATILE = frozenset((
    "state", "activity", "numdynamicslots", "cpus", "memory", "disk", "gpus", "totalslotdisk", "requirements",
))  # fmt: skip
_SLOT_COLUMNS = (
    "machine", "state", "partitionable", "cpus", "used_cpus", "memory_mb", "used_memory_mb", "jobs", "ad",
)  # fmt: skip
_ACCOUNTING_NUMBERS = (
    "Priority", "PriorityFactor", "ResourcesUsed", "WeightedResourcesUsed", "WeightedAccumulatedUsage",
    "BeginUsageTime", "LastUsageTime", "Floor", "Ceiling", "ConfigQuota", "EffectiveQuota", "SubtreeQuota",
    "Requested",
)  # fmt: skip
_ACCOUNTING_TEXTS = ("Name", "AccountingGroup", "SurplusPolicy")


def read_schedds(pool: AttachedPool, client: BindingsClient) -> None:
    """Add the new schedds. One that the collector stops listing is kept, since its jobs may still exist."""
    new = set(client.call("schedds")) - set(pool.schedds.values_list("name", flat=True))
    if not new:
        return
    with db.writing():
        taken_ids = set(Schedd.objects.values_list("id", flat=True))
        free_ids = [key for key in range(1, MOST_SCHEDDS + 1) if key not in taken_ids]
        named = zip(free_ids, sorted(new), strict=False)
        Schedd.objects.bulk_create(Schedd(id=key, pool=pool, name=name) for key, name in named)
    if len(new) > len(free_ids):
        raise PermanentError(f"At most {MOST_SCHEDDS} schedds can be mirrored, and there are more.")


def read_slots(pool: AttachedPool, client: BindingsClient) -> None:
    """Write the slots that have changed, and delete those that the collector has dropped."""
    projection = [*_SLOT_ATTRIBUTES, *sorted(set(pool.slot_attributes) - _VOLATILE)]
    texts = client.call(
        "ads", LONG_CALL_SECONDS, kind="Startd", constraint="DynamicSlot =!= true", projection=projection
    )
    slots = (_slot_of(pool, ForeignAd(text)) for text in texts)
    listed = {slot.name: slot for slot in slots}
    stored = {slot.name: slot for slot in pool.slots.all()}
    changed = [slot for name, slot in listed.items() if _differs(slot, stored.get(name))]
    for chunk in db.chunks(changed, 500):
        with db.writing():
            RemoteSlot.objects.bulk_create(
                chunk, update_conflicts=True, unique_fields=["pool", "name"], update_fields=_SLOT_COLUMNS
            )
            signals.announce(signals.MACHINES)
    for gone in db.chunks((slot.id for name, slot in stored.items() if name not in listed), 5000):
        with db.writing():
            RemoteSlot.objects.filter(id__in=gone).delete()
            signals.announce(signals.MACHINES)
    _note_job_attributes(pool, changed)


def _slot_of(pool: AttachedPool, ad: ForeignAd) -> RemoteSlot:
    cpus = ad.count("TotalSlotCpus") or ad.count("Cpus")
    memory_mb = ad.count("TotalSlotMemory") or ad.count("Memory")
    disk_gb = int(ad.number("TotalSlotDisk")) // _KB_PER_GB or 1  # rounded, or each change would be written
    totals = {
        "Cpus": cpus,
        "Memory": memory_mb,
        "Disk": disk_gb * _KB_PER_GB,
        "GPUs": ad.count("TotalSlotGPUs"),
    }
    when_free = {name: text for name, text in ad.ad.items() if name.lower() not in _VOLATILE}
    when_free |= {name: str(amount) for name, amount in totals.items()}
    slot = RemoteSlot(
        pool=pool,
        name=ad.text("Name"),
        machine=ad.text("Machine"),
        state=ad.text("State"),
        partitionable=ad.value("PartitionableSlot") is True,
        cpus=cpus,
        memory_mb=memory_mb,
        ad=with_unsafe_as_error(when_free),
    )
    if slot.partitionable:  # its Cpus and Memory are what is left of it
        slot.jobs = ad.count("NumDynamicSlots")
        slot.used_cpus = max(cpus - ad.count("Cpus"), 0)
        slot.used_memory_mb = max(memory_mb - ad.count("Memory"), 0)
    else:
        slot.jobs = 1 if slot.state in ("Claimed", "Preempting") else 0
        slot.used_cpus = cpus * slot.jobs
        slot.used_memory_mb = memory_mb * slot.jobs
    return slot


def _differs(slot: RemoteSlot, stored: RemoteSlot | None) -> bool:
    return stored is None or any(getattr(slot, name) != getattr(stored, name) for name in _SLOT_COLUMNS)


def _note_job_attributes(pool: AttachedPool, slots: list[RemoteSlot]) -> None:
    """Have the mirror read the job attributes that these slots refer to, which explaining a wait needs."""
    expressions = {text for slot in slots for text in slot.ad.values() if not text.startswith('"')}
    referenced = set(pool.job_attributes).union(*map(classads.target_references, expressions))
    not_of_jobs = {name.lower() for name in _SLOT_ATTRIBUTES} | {"currenttime"}
    _save_if_changed(pool, "job_attributes", sorted(referenced - not_of_jobs)[:MOST_ATTRIBUTES])


def read_priorities(pool: AttachedPool, client: BindingsClient) -> None:
    """Save the negotiator's accounting ads, and charge each submitter for what they have used since.

    The ads come from the collector, since the negotiator answers nobody during a cycle.
    """
    projection = [*_ACCOUNTING_NUMBERS, *_ACCOUNTING_TEXTS, "IsAccountingGroup"]
    texts = client.call("ads", kind="Accounting", constraint="true", projection=projection)
    ads = [_accounting_ad(ForeignAd(text)) for text in texts]
    new_usage = _new_usage(pool, ads)
    with db.writing() if new_usage else nullcontext():  # in one commit, or usage could be charged twice
        for submitter, core_seconds in new_usage:
            _charge(pool, submitter, core_seconds)
        _save_if_changed(pool, "accounting", sorted(ads, key=lambda ad: str(ad["Name"])))


def _accounting_ad(ad: ForeignAd) -> AccountingAd:
    values: AccountingAd = {name: ad.number(name) for name in _ACCOUNTING_NUMBERS}
    # A priority decays all the time. Unrounded, it would be written at every poll.
    values["Priority"] = float(f"{values['Priority']:.4g}")
    values |= {name: ad.text(name) for name in _ACCOUNTING_TEXTS}
    values["IsAccountingGroup"] = ad.value("IsAccountingGroup") is True
    return values


def _new_usage(pool: AttachedPool, ads: list[AccountingAd]) -> list[tuple[AccountingAd, float]]:
    """Each submitter's core-seconds since the last read."""
    if not pool.accounting:  # what was used before the pool was attached has no date
        return []
    before = {ad["Name"]: ad["WeightedAccumulatedUsage"] for ad in pool.accounting}
    usage = []
    for ad in ads:
        core_seconds = ad["WeightedAccumulatedUsage"] - before.get(ad["Name"], 0)
        if core_seconds > 0 and not ad["IsAccountingGroup"]:
            usage.append((ad, core_seconds))
    return usage


def _charge(pool: AttachedPool, submitter: AccountingAd, core_seconds: float) -> None:
    period_start = time.time() // PERIOD * PERIOD
    usage, _ = RemoteUsage.objects.get_or_create(
        pool=pool, starts_at=period_start, submitter=submitter["Name"]
    )
    usage.group = group_of(submitter)
    usage.core_seconds += core_seconds
    usage.real_priority = real_priority_of(submitter)
    usage.save()


def read_limits(pool: AttachedPool, client: BindingsClient) -> None:
    """Save the sizes of the concurrency limits. The default for a set of limits is named SET.*."""
    limits = {}
    for knob, text in client.call("limits", _NEGOTIATOR_SECONDS).items():
        if knob.startswith("CONCURRENCY_LIMIT_DEFAULT_"):
            name = knob.removeprefix("CONCURRENCY_LIMIT_DEFAULT_") + ".*"
        else:
            name = knob.removesuffix("_LIMIT")
        limits[name.lower()] = ForeignAd(f"Size = {text}").number("Size")
    _save_if_changed(pool, "limits", limits)


def _save_if_changed(pool: AttachedPool, field: str, value: Any) -> None:
    if getattr(pool, field) != value:
        setattr(pool, field, value)
        with db.writing():
            AttachedPool.objects.filter(id=pool.id).update(**{field: value})
            signals.announce(signals.CONFIGURATION)
