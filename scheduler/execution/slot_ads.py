"""Slots as condor_status lists them: each partitionable one with what is left of it, and one for each run."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.values import Ad, Value, is_true, literal, lowered
from scheduler.config import knobs
from scheduler.execution import faults
from scheduler.jobs.ads import overlaid
from scheduler.jobs.queries import check_columns
from scheduler.models import Machine, Run, Slot
from scheduler.models.jobs import job_label

MAX_SECONDS = 20
_ACTIVITIES = {"run": "Busy", "suspend": "Suspended", "stop": "Vacating", "kill": "Killing"}


def slot_ads() -> Iterator[Ad]:
    """The ads of all connected machines' slots. A machine that is off shows only those that are claimed."""
    domain = knobs().text("UID_DOMAIN")
    runs = Run.objects.open().filter(slot__isnull=False).select_related("auto_cluster__owner")
    runs_by_slot = defaultdict(list)
    for run in runs.order_by("slot_index"):
        runs_by_slot[run.slot_id].append(run)
    slots = Slot.objects.filter(machine__in=Machine.objects.exclude(connection="")).select_related("machine")
    for slot in slots.order_by("machine__name", "number"):
        claims = runs_by_slot[slot.id]
        offered = not slot.retired and slot.machine.mode != Machine.Mode.OFF
        if offered and (slot.partitionable or not claims):
            yield _ad(slot, _unclaimed(slot, claims))
        for run in claims:
            yield _ad(slot, _claimed(slot, run, domain))


def _ad(slot: Slot, attributes: dict[str, Value]) -> Ad:
    """The slot's stored ad, with these attributes laid over it. One whose value is None is removed."""
    machine = slot.machine
    attributes |= {
        "TotalLoadAvg": machine.load,
        "LastHeardFrom": int(machine.last_contact or 0),
        "MyCurrentTime": int(time.time()),
        "EnteredCurrentState": attributes["EnteredCurrentActivity"],
    }
    spellings = {name.lower(): name for name in slot.ad}
    changes = {spellings.get(name.lower(), name): literal(value) for name, value in attributes.items()}
    return {
        name: text for name, text in overlaid(slot.ad, changes).items() if changes.get(name) != "undefined"
    }


def _unclaimed(slot: Slot, claims: list[Run]) -> dict[str, Value]:
    draining = slot.machine.mode == Machine.Mode.DRAINING
    attributes: dict[str, Value] = {
        "State": "Drained" if draining else "Unclaimed",
        "Activity": "Retiring" if draining and claims else "Idle",
        "Draining": draining or None,
        "EnteredCurrentActivity": int(slot.resized_at),
        "LoadAvg": 0.0,
        "NumDynamicSlots": len(claims) if slot.partitionable else None,
        "Cpus": max(slot.cpus - sum(run.cpus for run in claims), 0),
        "Memory": max(slot.memory_mb - sum(run.memory_mb for run in claims), 0),
        "Disk": max(slot.disk_kb - sum(run.disk_kb for run in claims), 0),
    }
    if found := faults.confirmed(slot.machine):
        attributes["SlotBrokenReason"] = "; ".join(fault.summary for fault in found)
        if not draining and any(fault.owner_id is None for fault in found):
            attributes |= {"State": "Owner", "Activity": "Broken"}
    for name, amount in slot.resources.items():
        attributes[name] = amount - sum(run.resources.get(name, 0) for run in claims)
    return attributes


def _claimed(slot: Slot, run: Run, domain: str) -> dict[str, Value]:
    user = f"{run.auto_cluster.owner.username}@{domain}"
    charged = f"{run.submitter}@{domain}"
    cpu_seconds = run.user_cpu + run.system_cpu
    age = max(time.time() - run.created_at, 1)
    attributes: dict[str, Value] = {
        "Name": run.host,
        "State": "Preempting" if run.stopping else "Claimed",
        "Activity": _ACTIVITIES[run.order],
        "EnteredCurrentActivity": int(run.created_at),
        "JobStart": int(run.started_at or run.created_at),
        "LoadAvg": round(cpu_seconds / age, 3),
        "JobId": job_label(run.job_id),
        "RemoteOwner": user,
        "RemoteUser": user,
        "AccountingGroup": None if charged == user else charged,
        "RemoteGroup": run.group or None,
        "CurrentRank": run.machine_rank,
    }
    if slot.partitionable:
        attributes |= {
            "SlotType": "Dynamic",
            "DynamicSlot": True,
            "PartitionableSlot": None,
            "DSlotId": run.slot_index,
        }
        attributes |= {"Cpus": run.cpus, "Memory": run.memory_mb, "Disk": run.disk_kb}
        attributes |= {name: run.resources.get(name, 0) for name in slot.resources}
        attributes |= {
            f"Assigned{name}": ",".join(run.devices.get(name, ())) or None for name in slot.devices
        }
    return attributes


def query(
    ads: Iterable[Ad], constraint: str, columns: Sequence[str] | None, raw: bool = False
) -> list[tuple[Any, ...]]:
    """For each ad that meets the constraint: its name and its columns' values, or with no columns its ad.

    With `raw`, a column that is an attribute's name gives its source text.
    """
    constraint = constraint or "true"
    classads.check(constraint)
    check_columns(list(columns or ()))
    rows: list[tuple[Any, ...]] = []
    deadline = time.monotonic() + MAX_SECONDS
    for ad in ads:
        if time.monotonic() > deadline:
            raise BadInput(f"The query is too slow: it took more than {MAX_SECONDS} seconds.")
        lowered_ad = lowered(ad)
        if not is_true(classads.evaluate(constraint, lowered_ad)):
            continue
        values = [ad] if columns is None else [_cell(text, lowered_ad, raw) for text in columns]
        rows.append((classads.attribute("Name", lowered_ad), *values))
    return rows


def _cell(text: str, ad: Ad, raw: bool) -> Value:
    if not text.isidentifier():
        return text if raw else classads.evaluate(text, ad)
    return ad.get(text.lower(), "undefined") if raw else classads.attribute(text, ad)
