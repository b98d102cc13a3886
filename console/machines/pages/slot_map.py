"""The map of slots: a block for each machine, and in it a tile for each slot.

A partitionable slot has a tile for each job and for each spare core. The markup is made here and not in a
template, which would take a second over ten thousand tiles.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from django.urls import reverse
from django.utils.safestring import SafeString, mark_safe

from console.remote.addresses import machine_urls
from scheduler.execution.occupancy import Occupancy
from scheduler.models import Run
from scheduler.models.jobs import job_label
from scheduler.remote.sources import Source

MOST_LARGE_TILES = 400  # up to this many, each tile is a link to its job
MOST_NAMED_MACHINES = 600
MOST_SPARE_TILES = 512  # of one machine, whose cores an admin may set to any number
OWNER_COLOURS = 7

STATES = {
    "running": "Running",
    "suspended": "Suspended",
    "stopping": "Stopping",
    "free": "Free",
    "closed": "Draining, off or set aside",
    "away": "Not connected",
}
ORDERS = {"run": "running", "suspend": "suspended", "stop": "stopping", "kill": "stopping"}
_SPARE = {"online": "free", "draining": "closed", "off": "closed", "set_aside": "closed"}


class Key(NamedTuple):
    look: str
    label: str
    tiles: int
    owner: str = ""


@dataclass(frozen=True)
class SlotMap:
    markup: SafeString
    legend: list[Key]
    density: str


def draw(source: Source, machines: list[Occupancy], by_owner: bool, only: str = "") -> SlotMap:
    """With `only`, that owner's tiles stand out from all the others."""
    machines = sorted((entry for entry in machines if entry.room or entry.runs), key=_by_name)
    owners = _owner_looks(machines, only) if by_owner else None
    large = source.has_agents and sum(entry.jobs + entry.room for entry in machines) <= MOST_LARGE_TILES
    linked = _linked_tiles(machines, owners) if large else None
    url_of = machine_urls(source)
    blocks = []
    totals = Counter[str]()
    for entry in machines:
        counts = Counter[str]()
        for (order, owner), count in entry.runs.items():
            counts[_look(order, owner, owners)] += count
        spare = _SPARE.get(entry.status, "away")
        busy = "".join(_tile(look) * count for look, count in sorted(counts.items()))
        rest = _tile(spare) * min(entry.room, MOST_SPARE_TILES)
        totals.update(counts, **{spare: entry.room})
        name = escape(entry.machine.name)
        said = f"{name}: {entry.status.replace('_', ' ')}, {entry.jobs} in use, {entry.room} spare"
        link = f'href="{escape(url_of(entry.machine.name))}" title="{said}"'
        block_id = (
            f'id="block-{entry.machine.id}"'  # without ids, the browser merges a push in quadratic time
        )
        if linked is None:  # the table beside the map is the way in for a keyboard
            blocks.append(f'<a {block_id} {link} tabindex="-1"><b>{name}</b><span>{busy}{rest}</span></a>')
        else:
            blocks.append(
                f"<div {block_id}><a {link}>{name}</a><span>{linked[entry.machine.id]}{rest}</span></div>"
            )
    legend = [Key(look, owner, totals[look], owner) for owner, look in (owners or {}).items()]
    labels = {"others": "Other users"} | STATES
    legend += [Key(look, label, totals[look]) for look, label in labels.items() if totals[look]]
    density = "large" if large else "small" if len(machines) <= MOST_NAMED_MACHINES else "small nameless"
    return SlotMap(mark_safe("".join(blocks)), legend, density)


def _by_name(entry: Occupancy) -> str:
    """node2 before node10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), entry.machine.name)


def _tile(look: str) -> str:
    return f'<i class="{look}"></i>'


def _look(order: str, owner: str, owners: dict[str, str] | None) -> str:
    return ORDERS[order] if owners is None else owners.get(owner, "others")


def _owner_looks(machines: list[Occupancy], only: str) -> dict[str, str]:
    """The largest users get colours, in the order of their names so that a change of rank swaps none."""
    sizes = Counter[str]()
    for entry in machines:
        for (_, owner), count in entry.runs.items():
            sizes[owner] += count
    names = [only] if only else sorted(name for name, _ in sizes.most_common(OWNER_COLOURS))
    return {name: f"owner{number}" for number, name in enumerate(names, 1)}


def _linked_tiles(machines: list[Occupancy], owners: dict[str, str] | None) -> defaultdict[int, str]:
    tiles = defaultdict[int, str](str)
    runs = Run.objects.open().filter(slot__isnull=False, machine__in=[entry.machine for entry in machines])
    for machine, job, host, order, owner, cpus in runs.order_by("slot_index").values_list(
        "machine", "job", "host", "order", "auto_cluster__owner__username", "cpus"
    ):
        label = job_label(job)
        said = escape(
            f"{host}: job {label} of {owner}, {ORDERS[order]}, {cpus} {'core' if cpus == 1 else 'cores'}"
        )
        text = escape(owner[0].upper()) if owners is not None else cpus if cpus > 1 else ""
        tiles[machine] += (
            f'<a class="{_look(order, owner, owners)}" href="{reverse("job", args=[label])}" title="{said}" '
            f'aria-label="{said}">{text}</a>'
        )
    return tiles
