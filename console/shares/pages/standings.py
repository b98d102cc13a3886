"""Groups, users, limits and cycles, live. They show only what everyone may see of the queue."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from caraway.errors import BadInput
from console.live.pages import Context, PageRequest, live_page
from console.remote.addresses import source_of
from console.shares.pages.charts import chart
from scheduler import signals
from scheduler.config import knobs
from scheduler.models import NegotiationCycle
from scheduler.models.usage import PERIOD
from scheduler.negotiation import fair_share
from scheduler.negotiation.outcome import CYCLES
from scheduler.negotiation.planner.snapshot import ROOT
from scheduler.negotiation.why.words import TITLES
from scheduler.remote import sources

SHOWN_USERS = SHOWN_CYCLES = 50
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
    """What the top groups leave of the whole pool's figures."""
    whole, top = found[0], [it for it in found if it.depth == 1]
    left: Context = {
        name: max(0, getattr(whole, name) - sum(getattr(it, name) for it in top))
        for name in ("quota", "share", "used", "waiting")
    }
    return replace(whole, name=_OUTSIDE, depth=1, fraction=None, autoregroup=False, **left)


def _group_row(standing: fair_share.GroupStanding, scale: float) -> Context:
    notes = [
        standing.fraction is not None and f"{standing.fraction * 100:g}%",
        standing.accept_surplus and "accepts surplus",
        standing.autoregroup and "autoregroup",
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
    found = [*found, _outside_groups(found)] if len(found) > 1 else found
    scale = max(1, *(max(it.quota, it.used) for it in found))  # demand may run off the end
    return {"pool": pool, "rows": [_group_row(standing, scale) for standing in found]}


@live_page(
    "shares/users.html", parts=["shares/_users.html"], topics=[signals.CONFIGURATION, CYCLES], shared=True
)
def users(request: PageRequest) -> Context:
    key, wanted, chosen = (
        request.GET.get("span", "day"),
        request.GET.get("q", "").strip(),
        request.GET.get("user"),
    )
    if key not in SPANS:
        raise BadInput(f"The span must be one of {', '.join(SPANS)}.")
    span, half_life = SPANS[key], knobs().number("PRIORITY_HALFLIFE")
    since = (time.time() // span.step + 1 - span.steps) * span.step
    pool = source_of(request)
    everyone = pool.priorities()
    found = [it for it in everyone if wanted.lower() in it.name.lower()]
    busiest = sorted(found, key=lambda it: (it.name != chosen, -it.in_use, -it.real))[:SHOWN_USERS]
    history = pool.usage_history([it.name for it in busiest], since, span.step, span.steps)
    rows = {
        it.name: {
            "standing": it,
            "chart": chart(history[it.name], span.step, half_life, it.real),
            "core_hours": sum(point.core_seconds for point in history[it.name]) / 3600,
        }
        for it in found
        if it.name in history
    }
    return {
        "pool": pool,
        "rows": rows.values(),
        "chosen": rows[busiest[0].name] if rows else None,
        "more": len(found) - len(rows),
        "wanted": wanted,
        "span": key,
        "spans": SPANS,
        "since": since,
        "half_life": half_life,
    }


@live_page("shares/limits.html", parts=["shares/_limits.html"], topics=_TOPICS, every=30, shared=True)
def limits(request: PageRequest) -> Context:
    pool = source_of(request)
    return {"pool": pool, "limits": pool.limits()}


@live_page("shares/cycles.html", parts=["shares/_cycles.html"], topics=[CYCLES], every=30, shared=True)
def cycles(request: PageRequest) -> Context:
    rows = []
    for cycle in NegotiationCycle.objects.defer("shares")[:SHOWN_CYCLES]:
        most_first = sorted(cycle.refusals.items(), key=lambda refusal: -refusal[1])
        rows.append((cycle, [(TITLES[cause], jobs) for cause, jobs in most_first]))
    return {"pool": sources.OWN, "rows": rows}
