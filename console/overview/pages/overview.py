"""The first page: how the pool is doing, and what needs the user."""

from __future__ import annotations

import time
from collections import Counter

from django import forms
from django.urls import reverse

from console.common.forms import PageForm, pool_field
from console.live.pages import Context, PageRequest, live_page
from console.overview import attention
from console.overview.pages.charts import Series, chart, narrowed
from console.remote.addresses import query_for
from console.submissions.pages import summaries
from scheduler import signals
from scheduler.jobs import counts
from scheduler.maintenance import samples
from scheduler.remote import sources
from scheduler.remote.sources import Source

PEOPLE_SHOWN = 8
LATEST_SHOWN = 5


class SpanForm(PageForm):
    span = forms.ChoiceField(choices=[(name, name) for name in samples.SPANS], required=False)
    pool = pool_field()


def _people(pool: Source, cores_by_owner: dict[str, int]) -> dict[str, Counter[str]]:
    """Each user's unfinished jobs by state, and their cores; the heaviest user first."""
    people = counts.summed_by_owner(pool.submissions().unfinished())
    for name, cores in cores_by_owner.items():
        people.setdefault(name, Counter())["cores"] = cores
    return dict(sorted(people.items(), key=lambda entry: (-entry[1]["cores"], -entry[1]["idle"], entry[0])))


def _figures(pool: Source, totals: Counter[str]) -> list[tuple[str, int, str]]:
    """Each state with its count, and the address of the table that has those jobs."""
    return [
        (state, totals[state], reverse("jobs", query={"state": state} | query_for(pool)))
        for state in counts.UNFINISHED_WORDS
        if state != "suspended" or totals[state]
    ]


def _charts(span: samples.Span, present: tuple[float, ...], pool: Source) -> Context:
    """The charts of jobs and of cores. `present` is the latest point, in the order of `samples.MEASURES`."""
    now = time.time()
    times, idle, running, held, cores, used = zip(
        *samples.over(span, now, pool), (now, *present), strict=True
    )
    shown = narrowed(span, now - times[0])
    jobs = [
        Series("Idle", "idle", idle),
        Series("Held", "held", held),
        Series("Running", "running", running, filled=True),
    ]
    cores_series = [Series("In the pool", "idle", cores), Series("In use", "running", used, filled=True)]
    return {
        "jobs_chart": chart(times, jobs, shown),
        "cores_chart": chart(times, cores_series, shown),
        "chart_minutes": shown.seconds // 60 if shown != span else None,
        "sampled_since": times[0] if now - times[0] < shown.seconds / 4 and shown == span else None,
    }


@live_page("overview/page.html", parts=["overview/_body.html"], topics=[signals.JOBS, signals.MACHINES])
def overview(request: PageRequest) -> Context:
    params = SpanForm(request.GET).checked()
    span = params["span"] or "hour"
    pool = sources.named(params["pool"])
    cores = pool.cores()
    people = _people(pool, cores.by_owner)
    totals = sum(people.values(), Counter[str]())
    present = samples.measured(totals, cores)
    latest = list(pool.submissions().select_related("owner").order_by("-id")[:LATEST_SHOWN])
    return _charts(samples.SPANS[span], present, pool) | {
        "pool": pool,
        "span": span,
        "spans": list(samples.SPANS),
        "states": _figures(pool, totals),
        "cores": cores,
        "people": list(people.items())[:PEOPLE_SHOWN],
        "more_people": max(len(people) - PEOPLE_SHOWN, 0),
        "attention": attention.entries(request.user, pool),
        "summaries": summaries(request.user, latest),
    }
