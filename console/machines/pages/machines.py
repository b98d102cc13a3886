"""The pool's machines, its slots, and one machine."""

from __future__ import annotations

from collections import defaultdict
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
from scheduler.execution.occupancy import find_machine, occupancies, status_of
from scheduler.execution.slot_layout import Inputs
from scheduler.models import Machine, Run, Slot
from scheduler.models.jobs import job_label

TOPICS = (signals.JOBS, signals.MACHINES)
PAGE_SIZE = 50
MOST_RUNS = 500  # that one page lists


def _words(request: PageRequest) -> str:
    return request.GET.get("q", "").replace("\0", "").strip()


@live_page("machines/list.html", parts=["machines/_pool.html"], topics=TOPICS, shared=True)
def machines(request: PageRequest) -> Context:
    pool = source_of(request)
    found = pool.machines(_words(request))
    present = [entry for entry in found if entry.machine.connected]
    url_of = machine_urls(pool)
    troubled_first = sorted(found, key=lambda entry: entry.status == "online" and not entry.faults)
    page = Paginator(troubled_first, PAGE_SIZE).get_page(request.GET.get("page"))
    only = request.GET.get("owner", "")
    by_owner = bool(only) or request.GET.get("colour") == "owner"
    amounts = ("cpus", "used_cpus", "memory_mb", "used_memory_mb", "jobs")
    return {
        "totals": {name: sum(getattr(entry, name) for entry in present) for name in amounts},
        "connected": sum(entry.status != "unreachable" for entry in present),
        "by_owner": by_owner,
        "pool": pool,
        "map": slot_map.draw(pool, found, by_owner, only),
        "page": page,
        "rows": [(entry, url_of(entry.machine.name)) for entry in page],
    }


def _runs(runs: QuerySet[Run]) -> list[Context]:
    """Only what every user may see of another's job."""
    columns = ("id", "job", "slot", "host", "order", "cpus", "memory_mb", "created_at")
    rows = runs.order_by("machine", "slot_index").values(*columns, owner=F("auto_cluster__owner__username"))[
        :MOST_RUNS
    ]
    return [{**row, "job": job_label(row["job"]), "state": slot_map.ORDERS[row["order"]]} for row in rows]


@live_page("machines/slots.html", parts=["machines/_slots.html"], topics=TOPICS, shared=True)
def slots(request: PageRequest) -> Context:
    pool = source_of(request)
    offered = pool.slots(_words(request))
    if not pool.has_agents:  # with no runs to list, each slot is one row
        return {"pool": pool, "page": Paginator(offered, 100).get_page(request.GET.get("page"))}
    page_size = 10 if offered.filter(partitionable=True).exists() else 100
    page = Paginator(cast("QuerySet[Slot]", offered), page_size).get_page(request.GET.get("page"))
    claims = defaultdict(list)
    for run in _runs(Run.objects.open().filter(slot__in=list(page))):
        claims[run["slot"]].append(run)
    rows = [
        {
            "slot": slot,
            "status": status_of(slot.machine),
            "runs": claims[slot.id],
            "cpus": max(slot.cpus - sum(run["cpus"] for run in claims[slot.id]), 0),
            "memory_mb": max(slot.memory_mb - sum(run["memory_mb"] for run in claims[slot.id]), 0),
        }
        for slot in page
    ]
    return {"pool": pool, "page": page, "rows": rows}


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
    resources = defaultdict[str, list[int]](lambda: [0, 0])
    for slot in offered:
        for resource, amount in slot.resources.items():
            resources[resource][1] += amount
    runs = found.runs.open()
    for claim in runs.exclude(resources={}).values_list("resources", flat=True):
        for resource, amount in claim.items():
            resources[resource][0] += amount
    return {
        "machine": found,
        "entry": entry,
        "unwritten_logs": [log_errors.sentence(it) for it in log_errors.troubles_of(found)],
        "faults": [(fault, describe_retry(fault)) for fault in entry.faults],
        "operates": access.operates(request.user),
        "problem": "" if offered else Inputs.load().problem(found),
        "resources": sorted(item for item in resources.items() if item[1][1]),
        "runs": _runs(runs),
        "slots": offered,
        "shown": shown,
        "attributes": lambda: (
            [(key, to_old(text)) for key, text in sorted(shown.ad.items())] if shown else []
        ),
    }
