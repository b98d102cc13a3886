"""Divides the room that a machine keeps for interactive jobs among its slots. No database."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

Amounts = Mapping[str, int]


def divide_room(asked: Mapping[str, int | None], slots: Sequence[tuple[Amounts, bool]]) -> list[Amounts]:
    """What each slot keeps, given its amounts and whether it is partitionable. None is an amount not named.

    The room takes as few slots as it can, and no more than the machine has.
    """
    wanted = {name: amount for name, amount in asked.items() if amount}
    devices = wanted.keys() - {"Cpus", "Memory", "Disk"}

    def preference(index: int) -> tuple[int, bool, int]:
        amounts, partitionable = slots[index]
        return sum(min(amounts[name], wanted[name]) for name in devices), partitionable, index

    kept: list[Amounts] = [{} for _ in slots]
    for index in sorted(range(len(slots)), key=preference, reverse=True):
        amounts, partitionable = slots[index]
        part = {name: min(left, amounts[name]) for name, left in wanted.items() if left > 0 and amounts[name]}
        if part:
            kept[index] = _usable(part, amounts) if partitionable else amounts
            wanted = {name: left - kept[index].get(name, 0) for name, left in wanted.items()}
    return kept


def _usable(part: Amounts, slot: Amounts) -> Amounts:
    """Add what every job needs: a core for each GPU, and the cores' share of the memory and disk."""
    cpus = part.get("Cpus") or min(part.get("GPUs", 1), slot["Cpus"])
    in_proportion = {name: slot[name] * cpus // max(slot["Cpus"], 1) for name in ("Memory", "Disk")}
    return {"Cpus": cpus, **in_proportion, **part}
