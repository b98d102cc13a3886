"""The live tabs: groups, users, limits and cycles. They show only what everyone may see of the queue."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from caraway.errors import BadInput
from caraway.language.prose import counted
from caraway.language.submitters import NICE
from console.common import chart_axes
from console.live.pages import Context, PageRequest, live_page
from console.remote.addresses import source_of
from console.shares.pages.charts import chart, tooltips
from scheduler import signals
from scheduler.accounts.charges import without_account
from scheduler.config import knobs
from scheduler.models import NegotiationCycle
from scheduler.models.usage import PERIOD
from scheduler.negotiation import fair_share
from scheduler.negotiation.accountant import Priority
from scheduler.negotiation.outcome import CYCLES
from scheduler.negotiation.planner.snapshot import ROOT
from scheduler.negotiation.why.words import TITLES
from scheduler.remote import sources

USERS_SHOWN = 50
CYCLES_SHOWN = 50
_TOPICS = (signals.JOBS, signals.MACHINES, signals.CONFIGURATION)
_OUTSIDE = "<outside>"  # no group can have this name
_LABELS = {ROOT: "Whole pool", _OUTSIDE: "In no group"}


@dataclass(frozen=True)
class Span:
    label: str
    step: int
    steps: int


SPANS = {
    "6h": Span("6 hours", PERIOD, 24),
    "day": Span("Day", 2 * PERIOD, 48),
    "week": Span("Week", 12 * PERIOD, 56),
    "month": Span("Month", 48 * PERIOD, 60),
}


def _outside_groups(found: list[fair_share.GroupStanding]) -> fair_share.GroupStanding:
    """The row for jobs in no group: the whole pool's figures, less those of the top-level groups."""
    whole = found[0]
    top = [standing for standing in found if standing.depth == 1]
    left: Context = {
        name: max(0, getattr(whole, name) - sum(getattr(standing, name) for standing in top))
        for name in ("quota", "share", "used", "waiting", "idle_jobs")
    }
    return replace(whole, name=_OUTSIDE, depth=1, fraction=None, autoregroup=False, **left)


def _group_row(standing: fair_share.GroupStanding, scale: float) -> Context:
    notes = [
        standing.fraction is not None and f"{standing.fraction * 100:g}%",
        standing.accept_surplus and "accepts surplus",
        standing.autoregroup and "autoregroup",
        standing.idle_jobs and counted(standing.idle_jobs, "idle job"),
    ]
    marks = {
        "used_at": standing.used,
        "demand_at": standing.used + standing.waiting,
        "quota_at": standing.quota,
    }
    return {
        "standing": standing,
        "label": _LABELS.get(standing.name, standing.name),
        "is_group": standing.name not in _LABELS,
        "indents": range(standing.depth),
        "notes": [note for note in notes if note],
    } | {name: f"{min(amount / scale, 1):.2%}" for name, amount in marks.items()}


@live_page("shares/groups.html", parts=["shares/_groups.html"], topics=_TOPICS, every=30, shared=True)
def groups(request: PageRequest) -> Context:
    pool = source_of(request)
    found = pool.groups()
    if len(found) > 1:
        found = [*found, _outside_groups(found)]
    scale = max(1, *(max(standing.quota, standing.used) for standing in found))  # demand may run off the end
    return {"pool": pool, "rows": [_group_row(standing, scale) for standing in found]}


def _which_jobs(standing: Priority) -> str:
    """What tells one of a person's rows from their others."""
    group = standing.name.removesuffix(standing.user).rstrip("./")
    return "nice jobs" if group == NICE else group and f"in {group}"


@live_page(
    "shares/users.html", parts=["shares/_users.html"], topics=[signals.CONFIGURATION, CYCLES], shared=True
)
def users(request: PageRequest) -> Context:
    span_name = request.GET.get("span", "day")
    search_text = request.GET.get("q", "").strip()
    chosen = request.GET.get("user")
    if span_name not in SPANS:
        raise BadInput(f"The span must be one of {', '.join(SPANS)}.")
    span = SPANS[span_name]
    half_life = knobs().number("PRIORITY_HALFLIFE")
    since = (time.time() // span.step + 1 - span.steps) * span.step
    pool = source_of(request)
    everyone = pool.priorities()
    found = [standing for standing in everyone if search_text.casefold() in standing.name.casefold()]
    by_use = sorted(found, key=lambda it: (it.name != chosen, -it.in_use, -it.idle_jobs, -it.real))
    busiest = by_use[:USERS_SHOWN]
    history = pool.usage_history([standing.name for standing in busiest], since, span.step, span.steps)
    rows = {
        standing.name: {
            "standing": standing,
            "which_jobs": _which_jobs(standing),
            "chart": chart(history[standing.name], span.step, half_life, standing.real),
            "core_hours": sum(point.core_seconds for point in history[standing.name]) / 3600,
        }
        for standing in found
        if standing.name in history
    }
    return {
        "pool": pool,
        "rows": rows.values(),
        "chosen": rows[busiest[0].name] if rows else None,
        "without_account": without_account([it.user for it in busiest]) if pool.has_negotiator else (),
        "more": len(found) - len(rows),
        "search_text": search_text,
        "span": span_name,
        "spans": SPANS,
        "ticks": chart_axes.ticks(since, span.step * span.steps),
        "tooltips": tooltips(history[busiest[0].name], since, span.step) if rows else [],
        "half_life": half_life,
    }


@live_page("shares/limits.html", parts=["shares/_limits.html"], topics=_TOPICS, every=30, shared=True)
def limits(request: PageRequest) -> Context:
    pool = source_of(request)
    return {"pool": pool, "limits": pool.limits()}


@live_page("shares/cycles.html", parts=["shares/_cycles.html"], topics=[CYCLES], every=30, shared=True)
def cycles(request: PageRequest) -> Context:
    rows = []
    for cycle in NegotiationCycle.objects.defer("shares")[:CYCLES_SHOWN]:
        most_first = sorted(cycle.refusals.items(), key=lambda item: -item[1])
        rows.append((cycle, [(TITLES[cause], jobs) for cause, jobs in most_first]))
    return {"pool": sources.OWN, "rows": rows}
