"""Divides a machine into slots, from its hardware and its knobs. No database."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from caraway.errors import BadInput
from caraway.language import classads, urls
from caraway.language.config.reader import number_of, parse_text
from caraway.language.strings import words
from caraway.language.values import Ad, literal, quote
from caraway.protocol import Hardware
from scheduler.config.gpus import counted_gpus, named_gpus, slot_requirements
from scheduler.config.interactive_room import divide_room
from scheduler.config.values import BUILT_IN, Knobs, detected

MAX_SLOTS = 2_000  # on one machine
_STANDARD = ("Cpus", "Memory", "Disk")
_SHORT_NAMES = {"c": "cpus", "cpu": "cpus", "m": "memory", "mem": "memory", "ram": "memory", "d": "disk"}
_SWAP = frozenset({"s", "swap", "v", "virtualmemory"})  # HTCondor divides it, and no job can ask for it
_KILOBYTES = {"k": 1, "m": 2**10, "g": 2**20, "t": 2**30}
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)\s*([kmgt]?)b?", re.IGNORECASE)
_FRACTION = re.compile(r"(\d{0,3}\.?\d{1,9})\s*%|(\d{1,9})\s*/\s*([1-9]\d{0,8})")
_ITEM_SEPARATOR = re.compile(r",|\s+(?=[A-Za-z_]\w*\s*=)")  # a comma, or the space before name=
# An agent may claim nothing else
_AGENTS_FACT = re.compile(r"OpSys\w+|Microarch|has_\w+|Has\w+|[A-Z]\w*Version", re.ASCII)
_POLICY = {
    "Start": "START",
    "Rank": "RANK",
    "MaxJobRetirementTime": "MAXJOBRETIREMENTTIME",
    "MachineMaxVacateTime": "MACHINEMAXVACATETIME",
    "SlotWeight": "SLOT_WEIGHT",
}


class ShortOfHardware(BadInput):
    """The knobs make sense, but not for this machine."""


@dataclass
class SlotLayout:
    number: int
    slot_type: int  # the N of SLOT_TYPE_N, or 0
    partitionable: bool
    amounts: dict[str, int] = field(default_factory=dict)  # Cpus, Memory, Disk and each custom resource
    devices: dict[str, list[str]] = field(default_factory=dict)  # of the resources whose units have names
    ad: Ad = field(default_factory=dict)
    room: Mapping[str, int] = field(default_factory=dict)  # what it keeps for interactive jobs


def machine_knobs(settings: Mapping[str, str], tags: Iterable[str], name: str, hardware: Hardware) -> Knobs:
    """The pool's settings as one machine sees them: each tag's text is read after the one before."""
    named = {knob.upper(): (knob, text) for knob, text in (detected(name, hardware) | dict(settings)).items()}
    for tag in tags:
        earlier = BUILT_IN | {knob: text for knob, (_, text) in named.items()}
        named |= {knob: (it.name, it.text) for knob, it in parse_text(tag, earlier).assignments.items()}
    return Knobs(dict(named.values()))


def lay_out(name: str, hardware: Hardware, knobs: Knobs) -> list[SlotLayout]:
    """The machine's slots, numbered from 1. Raises BadInput if the knobs ask for more than it offers."""
    totals, devices = _resources(hardware, knobs)
    room = _room_asked(knobs, totals)
    slots = _slots_without_resources(knobs)
    slot_types = {slot.slot_type for slot in slots}
    asked = {
        slot_type: _shares(f"SLOT_TYPE_{slot_type}", knobs.text(f"SLOT_TYPE_{slot_type}"), totals)
        for slot_type in slot_types
    }
    for resource, total in totals.items():
        amounts = _divide(resource, total, [asked[slot.slot_type][resource] for slot in slots])
        unassigned = iter(devices.get(resource, ()))
        for slot, amount in zip(slots, amounts, strict=True):
            slot.amounts[resource] = amount
            if resource in devices:
                slot.devices[resource] = [next(unassigned) for _ in range(amount)]
    shared = _machine_ad(name, hardware, knobs, totals, len(slots))
    parts = divide_room(room, [(slot.amounts, slot.partitionable) for slot in slots])
    for slot, part in zip(slots, parts, strict=True):
        slot.room = part
        slot.ad = _slot_ad(name, slot, shared, knobs)
    return slots


def _room_asked(knobs: Knobs, totals: Mapping[str, int]) -> dict[str, int | None]:
    """A machine with no GPU ignores `gpus`, so that one line serves the pool. Other names must be known."""
    knob = "INTERACTIVE_ROOM"
    try:
        asked = _shares(knob, knobs.text(knob), {"GPUs": 0, **totals})
    except ShortOfHardware as error:
        raise BadInput(f"{error} Name cpus, memory, disk, gpus or a MACHINE_RESOURCE.") from None
    return {name: asked[name] for name in totals}


def _resources(hardware: Hardware, knobs: Knobs) -> tuple[dict[str, int], dict[str, list[str]]]:
    """The amount of each resource that the machine offers, and the device names of those that have them."""
    totals = {
        "Cpus": int(knobs.number("NUM_CPUS")),
        "Memory": _offered_memory(hardware, knobs),
        "Disk": int(knobs.number("DISK") - 1024 * knobs.number("RESERVED_DISK")),
    }
    if totals["Cpus"] >= 2**31:
        raise BadInput(f"NUM_CPUS = {totals['Cpus']} is too many.")
    devices = {"GPUs": list(hardware.gpus)} if hardware.gpus and knobs.flag("DETECT_GPUS") else {}
    for knob, spelling in knobs.spellings.items():
        resource = spelling[len("MACHINE_RESOURCE_") :]
        if not re.fullmatch(r"MACHINE_RESOURCE_(?!INVENTORY_|NAMES$)\w+", knob) or not knobs.text(knob):
            continue
        classads.check_name(resource)
        if resource.capitalize() in _STANDARD:
            raise BadInput(f"{spelling} cannot be declared. Set NUM_CPUS, MEMORY or DISK instead.")
        resource = "GPUs" if resource.lower() == "gpus" else resource
        devices.pop(resource, None)
        count = number_of(knobs.text(knob))
        if count is None:
            names = words(knobs.text(knob).replace('"', ""))
            devices[resource] = named_gpus(names, hardware) if resource == "GPUs" else names
        elif not 0 <= count < 2**53:
            raise BadInput(f"{spelling} must be zero or more, and it is {count:g}.")
        elif resource == "GPUs" and count <= MAX_SLOTS:
            devices[resource] = counted_gpus(int(count), hardware)
        else:
            totals[resource] = int(count)
    return totals | {resource: len(names) for resource, names in devices.items()}, devices


def _offered_memory(hardware: Hardware, knobs: Knobs) -> int:
    """No more than the agent lets its jobs use, unless the admin means to offer more than the host has."""
    wanted = int(knobs.number("MEMORY") - knobs.number("RESERVED_MEMORY"))
    if wanted > hardware.memory_mb:
        return wanted
    return min(wanted, hardware.memory_mb - hardware.reserved_memory_mb)


def _slots_without_resources(knobs: Knobs) -> list[SlotLayout]:
    counts = {
        int(found[1]): int(knobs.number(name))
        for name in knobs
        if (found := re.fullmatch(r"NUM_SLOTS_TYPE_([1-9]\d{0,3})", name)) and knobs.text(name)
    }
    declares_slots = any(counts.values()) or knobs.text("NUM_SLOTS")
    if 1 not in counts and (knobs.text("SLOT_TYPE_1") or not declares_slots):
        counts[1] = 1
    if not any(counts.values()):
        counts = {0: int(knobs.number("NUM_SLOTS") or knobs.number("NUM_CPUS"))}
    if sum(counts.values()) > MAX_SLOTS or min(counts.values()) < 0:
        raise BadInput(f"A machine can have from 0 to {MAX_SLOTS:,} slots.")
    slots: list[SlotLayout] = []
    for slot_type, count in sorted(counts.items()):
        knob = f"SLOT_TYPE_{slot_type}_PARTITIONABLE"
        partitionable = knobs.flag(knob) if knobs.text(knob) else slot_type == 1
        slots += [SlotLayout(len(slots) + at + 1, slot_type, partitionable) for at in range(count)]
    return slots


def _shares(knob: str, text: str, totals: Mapping[str, int]) -> dict[str, int | None]:
    """What one slot of a type gets of each resource. None is `auto`: an even part of what is left."""
    resources = {resource.lower(): resource for resource in totals}
    written = {}
    default_share = "auto"
    items = _ITEM_SEPARATOR.split(" ".join(text.split()))
    for item in filter(None, map(str.strip, items)):
        name, equals, share = (part.strip() for part in item.partition("="))
        name = _SHORT_NAMES.get(name.lower(), name.lower())
        if not equals:
            if not _FRACTION.fullmatch(item) and item.lower() != "auto":
                raise BadInput(f"In {knob}, {item} must be a fraction, a percentage, auto, or name=amount.")
            default_share = item
        elif name in resources:
            written[resources[name]] = share
        elif name not in _SWAP and _amount(knob, name, share, 0):
            raise ShortOfHardware(f"{knob} asks for {name}, which the machine does not have.")
    return {
        name: _amount(knob, name, written.get(name, default_share), total) for name, total in totals.items()
    }


def _amount(knob: str, resource: str, share: str, total: int) -> int | None:
    if share.lower() == "auto":
        return None
    if found := _FRACTION.fullmatch(share):
        part = Fraction(found[1]) / 100 if found[1] else Fraction(int(found[2]), int(found[3]))
        least = 1 if resource == "Cpus" else 0
        return max(int(total * part), least)
    if found := _AMOUNT.fullmatch(share):
        unit = {"Memory": "m", "Disk": "k"}.get(resource)
        if unit or not found[2]:
            scale = _KILOBYTES[found[2].lower() or unit] / _KILOBYTES[unit] if unit else 1
            return int(float(found[1]) * scale)
    elif (number := number_of(share)) is not None and 0 <= number < 2**53:
        return int(number)
    raise BadInput(f"In {knob}, {resource}={share} must be an amount, a fraction, a percentage or auto.")


def _divide(resource: str, total: int, asked: list[int | None]) -> list[int]:
    """Each slot's amount of a resource. Those that ask for None share what the others leave."""
    fixed = sum(amount or 0 for amount in asked)
    automatic = asked.count(None)
    least = fixed + (automatic if resource in _STANDARD else 0)
    if least > total:
        raise ShortOfHardware(
            f"The slots need {least:,} of {resource}, and the machine offers {max(total, 0):,}."
        )
    each, extra = divmod(total - fixed, automatic or 1)
    # Slots of one type stay alike, except that no device or custom resource is left out.
    shares = iter(each + (at < extra and resource not in _STANDARD) for at in range(automatic))
    return [next(shares) if amount is None else amount for amount in asked]


def _machine_ad(name: str, hardware: Hardware, knobs: Knobs, totals: Mapping[str, int], slots: int) -> Ad:
    facts = {urls.METHODS: ",".join(urls.BUILT_IN_SCHEMES), **hardware.system}
    for capability in hardware.capabilities.values():
        facts |= capability.attributes
    if not knobs.flag("ENABLE_URL_TRANSFERS"):
        del facts[urls.METHODS]
    ad = {fact: literal(value) for fact, value in facts.items() if _AGENTS_FACT.fullmatch(fact)}
    ad |= {
        "MyType": '"Machine"',
        "TargetType": '"Job"',
        "Machine": quote(name),
        "Arch": quote(hardware.arch),
        "OpSys": '"LINUX"',
        "UidDomain": quote(knobs.text("UID_DOMAIN")),
        "DetectedCpus": str(hardware.cpus),
        "DetectedMemory": str(hardware.memory_mb),
        "MachineResources": quote(" ".join(totals)),
        "TotalSlots": str(slots),
        "HasFileTransfer": "true",
        "HasJobDeferral": "true",
        "HasSelfCheckpointTransfers": "true",
        "Requirements": "Start",
    }
    gpu_properties = hardware.gpu_properties if totals.get("GPUs") else {}
    for fact, value in gpu_properties.items():
        classads.check_name(f"GPUs_{fact}")
        ad[f"GPUs_{fact}"] = literal(value) if fact == "Capability" else literal(value).removesuffix(".0")
    return ad | {f"Total{resource}": str(total) for resource, total in totals.items()}


def _slot_ad(machine: str, slot: SlotLayout, shared: Ad, knobs: Knobs) -> Ad:
    prefixes = (f"SLOT{slot.number}_", f"SLOT_TYPE_{slot.slot_type}_", "")

    def slot_value(knob: str) -> str:
        return next(filter(None, (knobs.expression(prefix + knob) for prefix in prefixes)), "")

    facts = {
        "Name": quote(f"slot{slot.number}@{machine}"),
        "SlotID": str(slot.number),
        "SlotTypeID": str(slot.slot_type),
        "SlotType": quote("Partitionable" if slot.partitionable else "Static"),
    }
    if slot.partitionable:
        facts["PartitionableSlot"] = literal(True)
    for resource, amount in slot.amounts.items():
        facts[resource] = facts[f"TotalSlot{resource}"] = str(amount)
    facts |= {f"Assigned{resource}": quote(",".join(ids)) for resource, ids in slot.devices.items() if ids}
    facts |= {f"InteractiveRoom{resource}": str(amount) for resource, amount in slot.room.items()}

    listed = [name for prefix in prefixes for name in words(knobs.text(f"{prefix}STARTD_ATTRS"))]
    custom = {name: text for name in listed if (text := slot_value(name))}
    policy = {attribute: slot_value(knob) for attribute, knob in _POLICY.items()}
    requirements = slot_requirements(slot.devices.get("GPUs", []))
    # A custom attribute may replace a description of the machine, but not what the slot is or holds.
    layers = (shared, custom, {"Machine": shared["Machine"], "Requirements": requirements}, policy, facts)
    ad = dict({name.lower(): (name, text) for layer in layers for name, text in layer.items()}.values())
    for name, text in (custom | policy).items():  # one by one first, so that an error names the right one
        classads.check(text, what=name)
    classads.check_ad(ad)
    return ad | {
        name: classads.normalised(text) for name, text in (custom | policy).items() if ad.get(name) == text
    }
