"""The pool's machines, its slots, and one machine."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import cast

from django.core.paginator import Paginator
from django.db.models import F, QuerySet

from caraway.language.old_strings import to_old
from console.live.pages import Context, PageRequest, live_page
from console.machines.faults import describe_retry
from console.machines.pages import slot_map
from console.remote.addresses import machine_urls, source_of
from scheduler import signals
from scheduler.accounts import access
from scheduler.execution import log_errors
from scheduler.execution.occupancy import ACTIVITY, find_machine, occupancies, status_of, summed
from scheduler.execution.slot_layout import SlotConfig
from scheduler.models import Machine, Run, Slot
from scheduler.models.jobs import job_label

TOPICS = (signals.JOBS, signals.MACHINES)
PAGE_SIZE = 50


def _search_text(request: PageRequest) -> str:
    return request.GET.get("q", "").replace("\0", "").strip()


@live_page("machines/list.html", parts=["machines/_pool.html"], topics=TOPICS, shared=True)
def machines(request: PageRequest) -> Context:
    pool = source_of(request)
    found = pool.machines(_search_text(request))
    present = [entry for entry in found if entry.machine.connected]
    url_of = machine_urls(pool)
    unusable_first = sorted(found, key=lambda entry: entry.status == "online" and not entry.faults)
    page = Paginator(unusable_first, PAGE_SIZE).get_page(request.GET.get("page"))
    only_owner = request.GET.get("owner", "")
    by_owner = bool(only_owner) or request.GET.get("colour") == "owner"
    return {
        "totals": summed(found),
        "connected": sum(entry.status != "unreachable" for entry in present),
        "by_owner": by_owner,
        "pool": pool,
        "map": slot_map.draw(pool, found, by_owner, only_owner),
        "page": page,
        "rows": [(entry, url_of(entry.machine.name)) for entry in page],
    }


def _run_rows(runs: QuerySet[Run]) -> list[Context]:
    """The runs as table rows, with only what every user may see of another's job."""
    columns = ("id", "job", "slot", "host", "cpus", "memory_mb", "created_at")
    ordered = runs.order_by("machine", "slot_index")
    rows = ordered.values(*columns, activity=ACTIVITY, owner=F("auto_cluster__owner__username"))
    return [
        {**row, "job": job_label(row["job"]), "state": slot_map.ACTIVITIES[row["activity"]]} for row in rows
    ]


@live_page("machines/slots.html", parts=["machines/_slots.html"], topics=TOPICS, shared=True)
def slots(request: PageRequest) -> Context:
    pool = source_of(request)
    offered = pool.slots(_search_text(request))
    if not pool.has_agents:  # with no runs to list, each slot is one row
        return {"pool": pool, "page": Paginator(offered, 100).get_page(request.GET.get("page"))}
    page_size = 10 if offered.filter(partitionable=True).exists() else 100
    page = Paginator(cast("QuerySet[Slot]", offered), page_size).get_page(request.GET.get("page"))
    runs_by_slot = defaultdict(list)
    for run in _run_rows(Run.objects.open().filter(slot__in=list(page))):
        runs_by_slot[run["slot"]].append(run)
    rows = [
        {
            "slot": slot,
            "status": status_of(slot.machine),
            "runs": runs_by_slot[slot.id],
            "cpus": max(slot.cpus - sum(run["cpus"] for run in runs_by_slot[slot.id]), 0),
            "memory_mb": max(slot.memory_mb - sum(run["memory_mb"] for run in runs_by_slot[slot.id]), 0),
        }
        for slot in page
    ]
    return {"pool": pool, "page": page, "rows": rows}


def _custom_resources(slots: list[Slot], runs: QuerySet[Run]) -> list[tuple[str, int, int]]:
    """GPUs and the like, each as its name, the amount in use and the amount that the slots have."""
    total = Counter[str]()
    for slot in slots:
        total.update(slot.resources)
    used = Counter[str]()
    for claim in runs.exclude(resources={}).values_list("resources", flat=True):
        used.update(claim)
    total |= used  # jobs keep what they were given when their machine shrinks
    return [(name, used[name], amount) for name, amount in sorted(total.items())]


def _attributes(slot: Slot | None) -> list[tuple[str, str]]:
    return [(name, to_old(text)) for name, text in sorted(slot.ad.items())] if slot else []


@live_page(
    "machines/machine.html",
    parts=["machines/_heading.html", "machines/_machine.html"],
    topics=TOPICS,
    shared=True,
)
def machine(request: PageRequest, name: str) -> Context:
    found = find_machine(name)
    (entry,) = occupancies(Machine.objects.filter(id=found.id))
    offered = list(found.slots.filter(retired=False).order_by("number"))
    shown = next((slot for slot in offered if str(slot.number) == request.GET.get("slot")), None)
    shown = shown or (offered[0] if offered else None)
    runs = found.runs.open()
    return {
        "machine": found,
        "entry": entry,
        "capabilities": sorted(found.reported_hardware.capabilities.items()) if found.hardware else [],
        "unwritten_logs": [log_errors.sentence(error) for error in log_errors.errors_of(found)],
        "faults": [(fault, describe_retry(fault)) for fault in entry.faults],
        "can_be_tried": any(not fault.self_checked for fault in entry.faults),
        "operates": access.operates(request.user),
        "problem": "" if offered else SlotConfig.load().error_for(found),
        "resources": _custom_resources(offered, runs),
        "runs": _run_rows(runs),
        "slots": offered,
        "shown": shown,
        "attributes": lambda: _attributes(shown),  # worked out only if the template asks
    }
