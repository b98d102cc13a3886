"""Samples of the pool, thinned with age: each span of time keeps a few hundred, at a step of its own."""

from __future__ import annotations

from typing import NamedTuple

from django.db.models import Q, Sum

from scheduler import database
from scheduler.grid.mirror import places
from scheduler.models import AttachedPool, Machine, Run, Sample, Slot, Submission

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
    heard = [name for name in places.mirrored_names() if not places.stale(name)]
    for pool in AttachedPool.objects.filter(name__in=heard).only("id") if heard else ():
        _take(now, pool)


def _take(now: float, pool: AttachedPool | None) -> None:
    """Add a look at the pool to the present sample of each span, and drop those that have aged out."""
    unfinished = Submission.objects.unfinished().filter(pool=pool)
    totals = unfinished.aggregate(Sum("idle"), Sum("running"), Sum("held"))
    look = dict(zip(MEASURES, [*totals.values(), cores(pool), cores_used(pool)], strict=True))
    with database.writing():
        aged = Q()
        for seconds, step in SPANS.values():
            key = {"pool": pool, "step": step, "at": int(now // step * step)}
            sample = Sample.objects.filter(**key).first() or Sample(**key)
            sample.looks += 1
            for name, value in look.items():
                mean = getattr(sample, name)
                setattr(sample, name, mean + ((value or 0) - mean) / sample.looks)
            sample.save()
            aged |= Q(pool=pool, step=step, at__lt=now - seconds)
        Sample.objects.filter(aged).delete()


def over(span: Span, now: float, pool: AttachedPool | None = None) -> list[tuple[float, ...]]:
    """Oldest first: each sample's time, and then its MEASURES."""
    samples = Sample.objects.filter(pool=pool, step=span.step, at__gte=now - span.seconds)
    return list(samples.order_by("at").values_list("at", *MEASURES))
