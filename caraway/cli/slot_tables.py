"""condor_status's tables of slots and machines."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from caraway.cli.output import duration, number, one_line
from caraway.cli.value_text import shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Slot = dict[str, Any]

COLUMNS = [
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
    if view != "totals":
        heading, *rows = {"slots": _slots, "claimed": _claimed, "compact": _machines}[view](slots)
        yield from (heading, "", *map(one_line, rows))
    yield from _totals(slots)
    if broken := {shown(slot["Machine"]): why for slot in slots if (why := slot["SlotBrokenReason"])}:
        yield from ("", *(one_line(f"{machine} is {why}.") for machine, why in broken.items()))


def _platform(slot: Slot) -> str:
    return one_line(f"{shown(slot['Arch'])}/{shown(slot['OpSys'])}")


def _with_names(slots: list[Slot]) -> tuple[str, list[str]]:
    """The heading and the cells of the first three columns."""
    width = max(34, *(len(slot["Name"]) for slot in slots))
    cells = [f"{slot['Name']:{width}} {shown(slot['OpSys']):10} {shown(slot['Arch']):8}" for slot in slots]
    return f"{'Name':{width}} OpSys      Arch    ", cells


def _slots(slots: list[Slot]) -> Iterator[str]:
    heading, cells = _with_names(slots)
    yield f"{heading} State     Activity LoadAv Mem     ActvtyTime"
    for cell, slot in zip(cells, slots, strict=True):
        now = number(slot["MyCurrentTime"]) or time.time()  # this machine's clock may differ from the pool's
        since = number(slot["EnteredCurrentActivity"]) or now
        state = f"{shown(slot['State']):9} {shown(slot['Activity']):8}"
        use = f"{number(slot['LoadAvg']):6.3f} {number(slot['Memory']):6.0f}"
        yield f"{cell} {state} {use} {duration(now - since).strip():>11}"


def _claimed(slots: list[Slot]) -> Iterator[str]:
    heading, cells = _with_names(slots)
    yield f"{heading} LoadAv RemoteUser           ClientMachine"
    for cell, slot in zip(cells, slots, strict=True):
        user, origin = shown(slot["RemoteUser"]), shown(slot["ClientMachine"] or "")
        yield f"{cell} {number(slot['LoadAvg']):6.3f} {user:20} {origin}"


def _machines(slots: list[Slot]) -> Iterator[str]:
    machines = defaultdict(list)
    for slot in slots:
        machines[shown(slot["Machine"])].append(slot)
    width = max(map(len, ["Machine", *machines]))
    yield f"{'Machine':{width}} Platform     Slots Cpus Gpus  TotalGb FreCpu  FreeGb  CpuLoad ST"
    for name, own in machines.items():
        first, free = own[0], [slot for slot in own if slot["State"] == "Unclaimed"]
        cpus, count = number(first["TotalCpus"]), sum(not slot["PartitionableSlot"] for slot in own)
        states = {shown(slot["State"])[:1] + shown(slot["Activity"])[:1].lower() for slot in own}
        gpus, gigabytes = int(number(first["TotalGPUs"])) or "", number(first["TotalMemory"]) / 1024
        yield (
            f"{name:{width}} {_platform(first):12} {count:5} {cpus:4.0f} {gpus:>4} {gigabytes:8.2f} "
            f"{_sum(free, 'Cpus'):6.0f} {_sum(free, 'Memory') / 1024:7.2f} "
            f"{_sum(own, 'LoadAvg') / (cpus or 1):8.2f} {states.pop() if len(states) == 1 else '**'}"
        )


def _sum(slots: list[Slot], name: str) -> float:
    return sum(number(slot[name]) for slot in slots)


def _totals(slots: list[Slot]) -> Iterator[str]:
    platforms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for slot in slots:
        platforms[_platform(slot)][shown(slot["State"])] += 1
    width = max(map(len, platforms)) + 2

    def row(label: str, states: Counter[str]) -> str:
        return f"{label:>{width}} {states.total():5} " + " ".join(f"{states[s]:{w}}" for _, w, s in _TOTALS)

    yield from ("", f"{'':{width}} Total " + " ".join(f"{title:>{w}}" for title, w, _ in _TOTALS), "")
    yield from (row(platform, states) for platform, states in sorted(platforms.items()))
    yield from ("", row("Total", sum(platforms.values(), Counter())))
