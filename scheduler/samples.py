"""Samples of the pool, thinned with age: each span of time keeps a few hundred, at a step of its own."""

from __future__ import annotations

from typing import NamedTuple

from django.db.models import Q, Sum

from scheduler import database
from scheduler.models import Machine, Run, Sample, Slot, Submission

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


def cores() -> int:
    """Of the machines that are connected."""
    slots = Slot.objects.filter(retired=False, machine__in=Machine.objects.present())
    return slots.aggregate(cores=Sum("cpus"))["cores"] or 0


def take(now: float) -> None:
    """Add a look at the pool to the present sample of each span, and drop those that have aged out."""
    totals = Submission.objects.unfinished().aggregate(Sum("idle"), Sum("running"), Sum("held"))
    used = Run.objects.open().aggregate(Sum("cpus"))
    look = dict(zip(MEASURES, [*totals.values(), cores(), *used.values()], strict=True))
    with database.writing():
        aged = Q()
        for seconds, step in SPANS.values():
            key = {"step": step, "at": int(now // step * step)}
            sample = Sample.objects.filter(**key).first() or Sample(**key)
            sample.looks += 1
            for name, value in look.items():
                mean = getattr(sample, name)
                setattr(sample, name, mean + ((value or 0) - mean) / sample.looks)
            sample.save()
            aged |= Q(step=step, at__lt=now - seconds)
        Sample.objects.filter(aged).delete()


def over(span: Span, now: float) -> list[tuple[float, ...]]:
    """Oldest first: each sample's time, and then its MEASURES."""
    samples = Sample.objects.filter(step=span.step, at__gte=now - span.seconds)
    return list(samples.order_by("at").values_list("at", *MEASURES))
