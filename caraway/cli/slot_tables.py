"""condor_status's tables of slots and machines."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from caraway.cli.output import as_number, format_duration, one_line
from caraway.cli.value_text import format_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Slot = dict[str, Any]

_ROOM = {"InteractiveRoomCpus": "Cpus", "InteractiveRoomMemory": "MB", "InteractiveRoomGPUs": "GPUs"}
COLUMNS = [
    *("DynamicSlot", *_ROOM),
    *("Machine", "OpSys", "Arch", "State", "Activity", "LoadAvg", "EnteredCurrentActivity", "RemoteUser"),
    *("MyCurrentTime", "SlotBrokenReason"),
    *("ClientMachine", "Cpus", "Memory", "TotalCpus", "TotalMemory", "TotalGPUs", "PartitionableSlot"),
]
# Each heading of the totals, with its width and the State that it counts.
_TOTALS = (
    *(("Owner", 5, "Owner"), ("Claimed", 7, "Claimed"), ("Unclaimed", 9, "Unclaimed")),
    *(("Matched", 7, "Matched"), ("Preempting", 10, "Preempting"), ("Drain", 6, "Drained")),
    *(("Backfill", 8, "Backfill"), ("BkIdle", 6, "BkIdle")),
)


def lines(view: str, slots: list[Slot]) -> Iterator[str]:
    """The lines of one view ("slots", "claimed", "compact" or "totals"), and then the broken machines."""
    if view != "totals":
        heading, *rows = {"slots": _slots, "claimed": _claimed, "compact": _machines}[view](slots)
        yield from (heading, "", *map(one_line, rows))
    yield from _totals(slots)
    yield from _room(slots)
    reasons = {
        format_value(slot["Machine"]): slot["SlotBrokenReason"] for slot in slots if slot["SlotBrokenReason"]
    }
    if reasons:
        yield ""
        yield from (one_line(f"{machine} is {reason}.") for machine, reason in reasons.items())


def _room(slots: list[Slot]) -> Iterator[str]:
    """Without this, ordinary jobs would seem to wait beside free cores for no reason."""
    whole = [slot for slot in slots if not slot["DynamicSlot"]]
    kept = {unit: sum(as_number(slot[name]) for slot in whole) for name, unit in _ROOM.items()}
    if amounts := ", ".join(f"{amount:,.0f} {unit}" for unit, amount in kept.items() if amount):
        yield from ("", f"Kept for interactive jobs: {amounts}.")


def _platform(slot: Slot) -> str:
    return one_line(f"{format_value(slot['Arch'])}/{format_value(slot['OpSys'])}")


def _name_columns(slots: list[Slot]) -> tuple[str, list[str]]:
    """The heading and the cells of the first three columns."""
    width = max(34, *(len(slot["Name"]) for slot in slots))
    cells = [
        f"{slot['Name']:{width}} {format_value(slot['OpSys']):10} {format_value(slot['Arch']):8}"
        for slot in slots
    ]
    return f"{'Name':{width}} OpSys      Arch    ", cells


def _slots(slots: list[Slot]) -> Iterator[str]:
    heading, cells = _name_columns(slots)
    yield f"{heading} State     Activity LoadAv Mem     ActvtyTime"
    for cell, slot in zip(cells, slots, strict=True):
        # This machine's clock may differ from the pool's
        now = as_number(slot["MyCurrentTime"]) or time.time()
        since = as_number(slot["EnteredCurrentActivity"]) or now
        state = f"{format_value(slot['State']):9} {format_value(slot['Activity']):8}"
        use = f"{as_number(slot['LoadAvg']):6.3f} {as_number(slot['Memory']):6.0f}"
        yield f"{cell} {state} {use} {format_duration(now - since).strip():>11}"


def _claimed(slots: list[Slot]) -> Iterator[str]:
    heading, cells = _name_columns(slots)
    yield f"{heading} LoadAv RemoteUser           ClientMachine"
    for cell, slot in zip(cells, slots, strict=True):
        user = format_value(slot["RemoteUser"])
        origin = format_value(slot["ClientMachine"] or "")
        yield f"{cell} {as_number(slot['LoadAvg']):6.3f} {user:20} {origin}"


def _machines(slots: list[Slot]) -> Iterator[str]:
    machines = defaultdict(list)
    for slot in slots:
        machines[format_value(slot["Machine"])].append(slot)
    width = max(map(len, ["Machine", *machines]))
    yield f"{'Machine':{width}} Platform     Slots Cpus Gpus  TotalGb FreCpu  FreeGb  CpuLoad ST"
    for name, machine_slots in machines.items():
        first = machine_slots[0]
        free = [slot for slot in machine_slots if slot["State"] == "Unclaimed"]
        cpus = as_number(first["TotalCpus"])
        count = sum(not slot["PartitionableSlot"] for slot in machine_slots)
        states = {
            format_value(slot["State"])[:1] + format_value(slot["Activity"])[:1].lower()
            for slot in machine_slots
        }
        gpus = int(as_number(first["TotalGPUs"])) or ""
        state = states.pop() if len(states) == 1 else "**"
        gigabytes = as_number(first["TotalMemory"]) / 1024
        yield (
            f"{name:{width}} {_platform(first):12} {count:5} {cpus:4.0f} {gpus:>4} {gigabytes:8.2f} "
            f"{_sum(free, 'Cpus'):6.0f} {_sum(free, 'Memory') / 1024:7.2f} "
            f"{_sum(machine_slots, 'LoadAvg') / (cpus or 1):8.2f} {state}"
        )


def _sum(slots: list[Slot], name: str) -> float:
    return sum(as_number(slot[name]) for slot in slots)


def _totals(slots: list[Slot]) -> Iterator[str]:
    platforms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for slot in slots:
        platforms[_platform(slot)][format_value(slot["State"])] += 1
    width = max(map(len, platforms)) + 2

    def row(label: str, states: Counter[str]) -> str:
        counts = " ".join(f"{states[state]:{cell_width}}" for _, cell_width, state in _TOTALS)
        return f"{label:>{width}} {states.total():5} {counts}"

    titles = " ".join(f"{title:>{cell_width}}" for title, cell_width, _ in _TOTALS)
    yield from ("", f"{'':{width}} Total {titles}", "")
    yield from (row(platform, states) for platform, states in sorted(platforms.items()))
    yield from ("", row("Total", sum(platforms.values(), Counter())))
