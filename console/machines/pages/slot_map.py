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

from caraway.language.prose import counted
from console.remote.addresses import machine_urls
from scheduler.execution.occupancy import ACTIVITY, Occupancy
from scheduler.models import Run
from scheduler.models.jobs import job_label
from scheduler.remote.sources import Source

MAX_LARGE_TILES = 400  # up to this many, each tile is a link to its job
MAX_NAMED_MACHINES = 600
MAX_SPARE_TILES = 512  # of one machine, whose cores an admin may set to any number
OWNER_COLOURS = 7

STATES = {
    "running": "Running",
    "idle": "Idle until its start time",
    "suspended": "Suspended",
    "stopping": "Stopping",
    "free": "Free",
    "kept": "Kept for interactive jobs",
    "closed": "Draining, off or set aside",
    "away": "Not connected",
}
ACTIVITIES = {
    "run": "running",
    "wait": "idle",
    "suspend": "suspended",
    "stop": "stopping",
    "kill": "stopping",
}
_SPARE_CLASSES = {"online": "free", "draining": "closed", "off": "closed", "set_aside": "closed"}


class LegendEntry(NamedTuple):
    css_class: str
    label: str
    tiles: int
    owner: str = ""


@dataclass(frozen=True)
class SlotMap:
    markup: SafeString
    legend: list[LegendEntry]
    density: str


def draw(source: Source, machines: list[Occupancy], by_owner: bool, only_owner: str = "") -> SlotMap:
    """Colour the tiles by state, or else by owner. With `only_owner`, all other users share one colour."""
    machines = sorted((entry for entry in machines if entry.room or entry.runs), key=_by_name)
    owner_classes = _owner_classes(machines, only_owner) if by_owner else None
    large = source.has_agents and sum(entry.jobs + entry.room for entry in machines) <= MAX_LARGE_TILES
    linked = _linked_tiles(machines, owner_classes) if large else None
    url_of = machine_urls(source)
    blocks = []
    totals = Counter[str]()
    for entry in machines:
        counts = Counter[str]()
        for (activity, owner), count in entry.runs.items():
            counts[_class_of_run(activity, owner, owner_classes)] += count
        spare = _SPARE_CLASSES.get(entry.status, "away")
        busy_tiles = "".join(_tile(css_class) * count for css_class, count in sorted(counts.items()))
        kept = entry.kept_spare if spare == "free" else 0
        spares = {spare: entry.room - kept, "kept": kept}
        spare_tiles = "".join(_tile(it) * min(count, MAX_SPARE_TILES) for it, count in spares.items())
        totals.update(counts, **spares)
        name = escape(entry.machine.name)
        title = f"{name}: {entry.status.replace('_', ' ')}, {entry.jobs} in use, {entry.room} spare"
        link = f'href="{escape(url_of(entry.machine.name))}" title="{title}"'
        # Without ids, the browser merges a push in quadratic time
        block_id = f'id="block-{entry.machine.id}"'
        if linked is None:  # a keyboard skips these blocks, and uses the table below the map
            tiles = f"<span>{busy_tiles}{spare_tiles}</span>"
            blocks.append(f'<a {block_id} {link} tabindex="-1"><b>{name}</b>{tiles}</a>')
        else:
            tiles = f"<span>{linked[entry.machine.id]}{spare_tiles}</span>"
            blocks.append(f"<div {block_id}><a {link}>{name}</a>{tiles}</div>")
    legend = [
        LegendEntry(css_class, owner, totals[css_class], owner)
        for owner, css_class in (owner_classes or {}).items()
    ]
    labels = {"others": "Other users"} | STATES
    legend += [
        LegendEntry(css_class, label, totals[css_class])
        for css_class, label in labels.items()
        if totals[css_class]
    ]
    density = "large" if large else "small"
    if not large and len(machines) > MAX_NAMED_MACHINES:
        density += " nameless"
    return SlotMap(mark_safe("".join(blocks)), legend, density)


def _by_name(entry: Occupancy) -> str:
    """A sort key that puts node2 before node10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), entry.machine.name)


def _tile(css_class: str) -> str:
    return f'<i class="{css_class}"></i>'


def _class_of_run(activity: str, owner: str, owner_classes: dict[str, str] | None) -> str:
    return ACTIVITIES[activity] if owner_classes is None else owner_classes.get(owner, "others")


def _owner_classes(machines: list[Occupancy], only_owner: str) -> dict[str, str]:
    """A colour for each of the largest users. They go by name, so that a change of rank swaps none."""
    sizes = Counter[str]()
    for entry in machines:
        for (_, owner), count in entry.runs.items():
            sizes[owner] += count
    names = [only_owner] if only_owner else sorted(name for name, _ in sizes.most_common(OWNER_COLOURS))
    return {name: f"owner{number}" for number, name in enumerate(names, 1)}


def _linked_tiles(machines: list[Occupancy], owner_classes: dict[str, str] | None) -> defaultdict[int, str]:
    """Each machine's busy tiles, as links to their jobs."""
    tiles = defaultdict[int, str](str)
    runs = Run.objects.open().filter(slot__isnull=False, machine__in=[entry.machine for entry in machines])
    columns = ("machine", "job", "host", ACTIVITY, "auto_cluster__owner__username", "cpus")
    for machine, job, host, activity, owner, cpus in runs.order_by("slot_index").values_list(*columns):
        label = job_label(job)
        title = escape(f"{host}: job {label} of {owner}, {ACTIVITIES[activity]}, {counted(cpus, 'core')}")
        text = str(cpus) if cpus > 1 else ""
        if owner_classes is not None:
            text = escape(owner[0].upper())
        css_class = _class_of_run(activity, owner, owner_classes)
        link = f'href="{reverse("job", args=[label])}" title="{title}" aria-label="{title}"'
        tiles[machine] += f'<a class="{css_class}" {link}>{text}</a>'
    return tiles
