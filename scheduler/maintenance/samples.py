"""Samples of the pool, thinned with age: each span of time keeps a few hundred, at a step of its own."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from django.db.models import Q

from scheduler import db
from scheduler.jobs import counts
from scheduler.models import Sample
from scheduler.remote import sources
from scheduler.remote.sources import Cores, Source

INTERVAL_SECONDS = 10  # between two readings
MEASURES = ("idle", "running", "held", "cores", "cores_used")


class Span(NamedTuple):
    seconds: int
    step: int


SPANS = {
    "hour": Span(3600, INTERVAL_SECONDS),
    "day": Span(86400, 300),
    "week": Span(7 * 86400, 1800),
    "month": Span(31 * 86400, 3 * 3600),
}


def measured(jobs: Counter[str], cores: Cores) -> tuple[int, ...]:
    """One reading, in the order of MEASURES."""
    return jobs["idle"], jobs["running"], jobs["held"], cores.total, cores.used


def take(now: float) -> None:
    """Sample each pool. One that cannot be read leaves a gap in its charts."""
    for source in sources.up_to_date():
        _take(now, source)


def _take(now: float, source: Source) -> None:
    """Average a reading into the present sample of each span, and drop the samples that have aged out."""
    jobs = counts.summed(source.submissions().unfinished())
    reading = dict(zip(MEASURES, measured(jobs, source.cores()), strict=True))
    samples = Sample.objects.filter(pool=source.pool)
    starts = {span: int(now // span.step * span.step) for span in SPANS.values()}
    is_present = Q(*(Q(step=span.step, at=at) for span, at in starts.items()), _connector=Q.OR)
    with db.writing():
        present = {sample.step: sample for sample in samples.filter(is_present)}
        changes = {}
        for span, at in starts.items():
            sample = present.get(span.step)
            if sample is None:
                sample = Sample.objects.create(pool=source.pool, step=span.step, at=at)
                db.delete(samples.filter(step=span.step, at__lt=now - span.seconds))
            readings = sample.looks + 1
            means = {name: getattr(sample, name) for name in MEASURES}
            means = {name: mean + (reading[name] - mean) / readings for name, mean in means.items()}
            changes[sample.id] = means | {"looks": readings}
        db.update(Sample, changes)


def over(span: Span, now: float, source: Source = sources.OWN) -> list[tuple[float, ...]]:
    """Oldest first: each sample's time, and then its MEASURES."""
    samples = Sample.objects.filter(pool=source.pool, step=span.step, at__range=(now - span.seconds, now))
    return list(samples.order_by("at").values_list("at", *MEASURES))
