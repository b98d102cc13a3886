"""Keeps each machine's Slot rows, and its agent's settings, in step with its hardware and the knobs."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from django.db.models import QuerySet

from caraway.errors import BadInput
from caraway.language.values import quote
from caraway.protocol import MachineSettings
from scheduler import signals
from scheduler.config.machine_settings import machine_settings
from scheduler.config.slots import SlotLayout, lay_out, machine_knobs
from scheduler.config.stored import stored_settings
from scheduler.execution import health
from scheduler.models import App, Machine, MachineTag, Run, Slot

log = logging.getLogger(__name__)

_SET_ON_THE_MACHINE = ("filesystemdomain", "machinetags")  # by an admin, and never by a knob


class Layout(NamedTuple):
    """What the configuration makes of one machine."""

    slots: list[SlotLayout]
    settings: MachineSettings


def _without_slots(machine: Machine) -> Layout:
    """The layout of a machine that offers nothing. The runs that it still has keep their settings."""
    return Layout([], machine.agent_settings)


@dataclass(frozen=True)
class SlotConfig:
    """All of the configuration that bears on slots."""

    settings: dict[str, str]
    tags: dict[str, tuple[str, frozenset[int]]]
    """Each tag's configuration text and the ids of its machines, in the order in which tags are read."""
    app_programs: dict[str, str]

    @classmethod
    def load(cls) -> SlotConfig:
        machines = defaultdict(set)
        for tag, machine in MachineTag.machines.through.objects.values_list("machinetag_id", "machine_id"):
            machines[tag].add(machine)
        tags = {tag.name: (tag.text, frozenset(machines[tag.id])) for tag in MachineTag.objects.all()}
        apps = App.objects.filter(is_offered=True).exclude(program="")
        return cls(stored_settings(), tags, dict(apps.values_list("name", "program")))

    def layout_of(self, machine: Machine) -> Layout:
        """What the machine should have. Raises BadInput if the configuration does not fit it."""
        if machine.removed_at:
            return _without_slots(machine)
        tags = {name: text for name, (text, machines) in self.tags.items() if machine.id in machines}
        hardware = machine.reported_hardware
        knobs = machine_knobs(self.settings, tags.values(), machine.name, hardware)
        slots = lay_out(machine.name, hardware, knobs)
        for slot in slots:
            slot.ad = {
                name: text for name, text in slot.ad.items() if name.lower() not in _SET_ON_THE_MACHINE
            }
            slot.ad |= {"FileSystemDomain": quote(machine.domain), "MachineTags": quote(",".join(tags))}
        settings = msgspec.structs.replace(machine_settings(knobs, slots), app_programs=self.app_programs)
        return Layout(slots, settings)

    def error_for(self, machine: Machine) -> str:
        """Why the machine has no slots, if the configuration does not fit it."""
        try:
            if machine.hardware:
                self.layout_of(machine)
        except BadInput as error:
            return str(error)
        return ""


def apply_layout(*machines: Machine) -> None:
    """Bring these machines' slots up to date. The caller holds the writer's lock.

    A machine that the configuration does not fit offers no slots.
    """
    config = SlotConfig.load()
    rows = _offered(Slot.objects.filter(machine__in=machines))
    for machine in machines:
        if machine.hardware:
            try:
                wanted = config.layout_of(machine)
            except BadInput as error:
                log.warning("%s offers no slots: %s", machine.name, error)
                wanted = _without_slots(machine)
            _apply(machine, wanted, rows[machine.id])


def _offered(slots: QuerySet[Slot]) -> defaultdict[int, list[Slot]]:
    rows = defaultdict(list)
    for row in slots.filter(retired=False):
        rows[row.machine_id].append(row)
    return rows


def apply_to_all(before: SlotConfig, after: SlotConfig) -> None:
    """Apply a change of configuration to every machine's slots. The caller holds the writer's lock.

    Raises BadInput if the change would leave a machine that is in the pool without slots.
    """
    rows = _offered(Slot.objects.all())
    for machine in Machine.objects.filter(hardware__isnull=False):
        try:
            wanted = after.layout_of(machine)
        except BadInput as error:
            if machine.lease_ends_at is not None and not before.error_for(machine):
                raise BadInput(f"This does not fit the machine {machine.name}. {error}") from None
            wanted = _without_slots(machine)
        _apply(machine, wanted, rows[machine.id])


def _apply(machine: Machine, wanted: Layout, rows: Sequence[Slot]) -> None:
    _reconcile(machine, wanted.slots, rows)
    if wanted.settings != machine.agent_settings:
        earlier_check = machine.agent_settings.health_check
        machine.settings = msgspec.to_builtins(wanted.settings)
        machine.save(update_fields=["settings"])
        health.follow_change(machine, earlier_check, time.time())
        signals.announce(signals.settings_for(machine.id))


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
        "interactive_room": {name.lower(): amount for name, amount in slot.room.items()} or None,
    }


def _reconcile(machine: Machine, wanted: Sequence[SlotLayout], rows: Sequence[Slot]) -> None:
    """Make the rows match the wanted slots, by resizing each in place or by retiring and replacing it.

    A slot is retired if its runs would not fit the new size. They go on, and the machine waits for them.
    """
    missing = {slot.number: _columns(slot) for slot in wanted}
    stale = []
    for row in rows:
        columns = missing.get(row.number)
        if columns and all(getattr(row, name) == value for name, value in columns.items()):
            del missing[row.number]
        else:
            stale.append(row)
    runs = defaultdict(list)
    if stale:
        for run in Run.objects.open().filter(machine=machine):
            runs[run.slot_id].append(run)
    for row in stale:
        new = missing.get(row.number)
        same_kind = new is not None and new["partitionable"] == row.partitionable
        # A machine's only slot may shrink under its runs, since nothing else could be given their share.
        if new and same_kind and (len(wanted) == 1 or _fit(runs[row.id], new)):
            Slot.objects.filter(id=row.id).update(**missing.pop(row.number), resized_at=time.time())
        else:
            Slot.objects.filter(id=row.id).update(retired=True)
    Slot.objects.bulk_create(Slot(machine=machine, number=number, **new) for number, new in missing.items())


def _fit(runs: Sequence[Run], slot: dict[str, Any]) -> bool:
    """Whether the runs fit a slot. Disk is left out, since a slot's is what was free at the last Hello."""
    if sum(run.cpus for run in runs) > slot["cpus"]:
        return False
    if sum(run.memory_mb for run in runs) > slot["memory_mb"]:
        return False
    for name in {name for run in runs for name in run.resources}:
        if sum(run.resources.get(name, 0) for run in runs) > slot["resources"].get(name, 0):
            return False
    assigned = ((name, set(ids)) for run in runs for name, ids in run.devices.items())
    return all(ids <= set(slot["devices"].get(name, ())) for name, ids in assigned)
