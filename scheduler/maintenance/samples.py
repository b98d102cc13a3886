"""Samples of the pool, thinned with age: each span of time keeps a few hundred, at a step of its own."""

from __future__ import annotations

from typing import NamedTuple

from django.db.models import Sum

from scheduler import db
from scheduler.db import create
from scheduler.models import AttachedPool, Machine, Run, Sample, Slot, Submission
from scheduler.remote.attached import health

SECONDS = 10  # between two looks
MEASURES = ("idle", "running", "held", "cores", "cores_used")


class Span(NamedTuple):
    seconds: int
    step: int


SPANS = {
    "hour": Span(3600, SECONDS),
    "day": Span(86400, 300),
    "week": Span(7 * 86400, 1800),
    "month": Span(31 * 86400, 3 * 3600),
}


def cores(pool: AttachedPool | None = None) -> int:
    """Of the machines that are connected."""
    if pool:
        return pool.slots.aggregate(cores=Sum("cpus"))["cores"] or 0
    slots = Slot.objects.filter(retired=False, machine__in=Machine.objects.present())
    return slots.aggregate(cores=Sum("cpus"))["cores"] or 0


def cores_used(pool: AttachedPool | None = None) -> int:
    used = (
        pool.slots.aggregate(cores=Sum("used_cpus"))
        if pool
        else Run.objects.open().aggregate(cores=Sum("cpus"))
    )
    return used["cores"] or 0


def take(now: float) -> None:
    """An attached pool that cannot be heard leaves a gap in its charts."""
    _take(now, None)
    heard = [name for name in health.mirrored_names() if not health.stale(name)]
    for pool in AttachedPool.objects.filter(name__in=heard).only("id") if heard else ():
        _take(now, pool)


def _step_start(now: float, step: int) -> int:
    return int(now // step * step)


def _current_samples(now: float, pool: AttachedPool | None) -> dict[int, Sample]:
    """The stored sample that covers this moment, by the length of its step."""
    starts = {step: _step_start(now, step) for _, step in SPANS.values()}
    samples = Sample.objects.filter(pool=pool, step__in=starts, at__in=starts.values())
    return {sample.step: sample for sample in samples if sample.at == starts[sample.step]}


def _take(now: float, pool: AttachedPool | None) -> None:
    """Add a look at the pool to the present sample of each span, and drop those that have aged out."""
    unfinished = Submission.objects.unfinished().filter(pool=pool)
    totals = unfinished.aggregate(Sum("idle"), Sum("running"), Sum("held"))
    look = dict(zip(MEASURES, [*totals.values(), cores(pool), cores_used(pool)], strict=True))
    with db.writing():
        changes = {}
        current = _current_samples(now, pool)
        for seconds, step in SPANS.values():
            sample = current.get(step)
            if sample is None:
                sample = Sample(pool=pool, step=step, at=_step_start(now, step))
                create([sample])
                db.delete(Sample.objects.filter(pool=pool, step=step, at__lt=now - seconds))
            looks, means = sample.looks + 1, {name: getattr(sample, name) for name in MEASURES}
            means = {name: mean + ((look[name] or 0) - mean) / looks for name, mean in means.items()}
            changes[sample.id] = means | {"looks": looks}
        db.update(Sample, changes)


def over(span: Span, now: float, pool: AttachedPool | None = None) -> list[tuple[float, ...]]:
    """Oldest first: each sample's time, and then its MEASURES."""
    samples = Sample.objects.filter(pool=pool, step=span.step, at__gte=now - span.seconds)
    return list(samples.order_by("at").values_list("at", *MEASURES))
