"""Keeps each machine's Slot rows in step with its hardware and the configuration."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from caraway.errors import BadInput
from caraway.language.values import quote
from scheduler.config.slots import SlotLayout, lay_out, machine_knobs
from scheduler.config.stored import stored_settings
from scheduler.models import Machine, MachineTag, Run, Slot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """All of the configuration that bears on slots."""

    settings: dict[str, str]
    tags: dict[str, tuple[str, frozenset[int]]]  # each one's text and machines, in the order of reading

    @classmethod
    def load(cls) -> Inputs:
        machines = defaultdict(set)
        for tag, machine in MachineTag.machines.through.objects.values_list("machinetag_id", "machine_id"):
            machines[tag].add(machine)
        tags = {tag.name: (tag.text, frozenset(machines[tag.id])) for tag in MachineTag.objects.all()}
        return cls(stored_settings(), tags)

    def slots_of(self, machine: Machine) -> list[SlotLayout]:
        tags = {name: text for name, (text, machines) in self.tags.items() if machine.id in machines}
        hardware = machine.reported_hardware
        slots = lay_out(
            machine.name, hardware, machine_knobs(self.settings, tags.values(), machine.name, hardware)
        )
        for slot in slots:
            slot.ad = {name: text for name, text in slot.ad.items() if name.lower() not in _BOUND}
            slot.ad |= {"FileSystemDomain": quote(machine.domain), "MachineTags": quote(",".join(tags))}
        return slots

    def problem(self, machine: Machine) -> str:
        """Why the machine has no slots, if the configuration does not fit it."""
        try:
            if machine.hardware:
                self.slots_of(machine)
        except BadInput as error:
            return str(error)
        return ""


_BOUND = ("filesystemdomain", "machinetags")  # an admin sets these on the machine, and no knob does


def apply_layout(*machines: Machine) -> None:
    """Call as the writer. A machine that the configuration does not fit offers no slots."""
    inputs, rows = Inputs.load(), _offered(Slot.objects.filter(machine__in=machines))
    for machine in machines:
        if machine.hardware:
            try:
                wanted = inputs.slots_of(machine)
            except BadInput as error:
                log.warning("%s offers no slots: %s", machine.name, error)
                wanted = []
            _reconcile(machine, wanted, rows[machine.id])


def _offered(slots: QuerySet[Slot]) -> defaultdict[int, list[Slot]]:
    rows = defaultdict(list)
    for row in slots.filter(retired=False):
        rows[row.machine_id].append(row)
    return rows


def apply_to_all(before: Inputs, now: Inputs) -> None:
    """Call as the writer. Raises BadInput if the change would leave a machine without its slots."""
    rows = _offered(Slot.objects.all())
    for machine in Machine.objects.filter(hardware__isnull=False):
        try:
            wanted = now.slots_of(machine)
        except BadInput as error:
            if machine.lease_ends_at is not None and not before.problem(machine):
                raise BadInput(f"This does not fit the machine {machine.name}. {error}") from None
            wanted = []
        _reconcile(machine, wanted, rows[machine.id])


def _columns(slot: SlotLayout) -> dict[str, Any]:
    resources = {name.lower(): amount for name, amount in slot.amounts.items()}
    return {
        "partitionable": slot.partitionable,
        "cpus": resources.pop("cpus"),
        "memory_mb": resources.pop("memory"),
        "disk_kb": resources.pop("disk"),
        "resources": resources,
        "devices": {name.lower(): ids for name, ids in slot.devices.items()},
        "ad": slot.ad,
    }


def _reconcile(machine: Machine, wanted: Sequence[SlotLayout], rows: Sequence[Slot]) -> None:
    """A slot whose runs do not fit its successor is retired. They go on, and the machine waits for them."""
    unmet = {slot.number: _columns(slot) for slot in wanted}
    stale = []
    for row in rows:
        if all(getattr(row, name) == value for name, value in unmet.get(row.number, {"id": None}).items()):
            del unmet[row.number]
        else:
            stale.append(row)
    runs = defaultdict(list)
    for run in Run.objects.open().filter(machine=machine) if stale else ():
        runs[run.slot_id].append(run)
    for row in stale:
        new = unmet.get(row.number)
        alike = new is not None and new["partitionable"] == row.partitionable
        # A machine's only slot may shrink under its runs, since nothing else could be given their share.
        if new and alike and (len(wanted) == 1 or _fit(runs[row.id], new)):
            Slot.objects.filter(id=row.id).update(**unmet.pop(row.number), resized_at=time.time())
        else:
            Slot.objects.filter(id=row.id).update(retired=True)
    Slot.objects.bulk_create(Slot(machine=machine, number=number, **new) for number, new in unmet.items())


def _fit(runs: Sequence[Run], slot: dict[str, Any]) -> bool:
    """Disk is left out: it is what was free when the agent last said hello, so it is never the same twice."""
    return (
        sum(run.cpus for run in runs) <= slot["cpus"]
        and sum(run.memory_mb for run in runs) <= slot["memory_mb"]
        and all(
            sum(run.resources.get(name, 0) for run in runs) <= slot["resources"].get(name, 0)
            for name in {name for run in runs for name in run.resources}
        )
        and all(
            set(ids) <= set(slot["devices"].get(name, ()))
            for run in runs
            for name, ids in run.devices.items()
        )
    )
