"""Histograms of how long tasks take and jobs wait. Each process adds its own to the database's."""

from __future__ import annotations

import time
from collections import deque

from django.db.models import Count, Exists, F, Max, Min, OuterRef, Q, Sum

from scheduler import db
from scheduler.models import Histogram, Run

WAITS = "job waits"
TASK_BOUNDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
WAIT_BOUNDS = (0.1, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400)
_RUNS_AT_ONCE = 20_000

_unsaved: deque[tuple[str, float, float]] = deque(maxlen=100_000)


def record_task(task: str, seconds: float) -> None:
    """Remember how long a successful task took. It is kept in memory until `save_task_timings`."""
    _unsaved.append((task, seconds, time.time()))


def _histogram(name: str) -> Histogram:
    return Histogram.objects.filter(name=name).first() or Histogram(name=name)


def _add(row: Histogram, within: dict[float, int], count: int, seconds: float) -> None:
    row.buckets = {str(bound): row.buckets.get(str(bound), 0) + more for bound, more in within.items()}
    row.count += count
    row.seconds += seconds
    row.save()


def save_task_timings() -> None:
    """Add this process's recorded timings to the histograms. Call with the writer's lock."""
    timings = [_unsaved.popleft() for _ in range(len(_unsaved))]
    for task in {name for name, _, _ in timings}:
        own = [(seconds, at) for name, seconds, at in timings if name == task]
        row = _histogram(task)
        row.latest_at = max(row.latest_at, own[-1][1])
        within = {bound: sum(seconds <= bound for seconds, _ in own) for bound in TASK_BOUNDS}
        _add(row, within, len(own), sum(seconds for seconds, _ in own))


def count_waits() -> None:
    """Add the time from submission to first slot of each job that has had one since the last call."""
    with db.one_at_a_time("waits"):
        row = _histogram(WAITS)
        while Run.objects.filter(id__gt=row.counted_through).exists():
            uncounted = Run.objects.filter(id__gt=row.counted_through).order_by("id")
            # A prefetched run may yet take a slot, so counting stops before it
            if first_prefetched := Run.objects.prefetched().aggregate(first=Min("id"))["first"]:
                uncounted = uncounted.filter(id__lt=first_prefetched)
            if not (last := uncounted[:_RUNS_AT_ONCE].aggregate(last=Max("id"))["last"]):
                return
            earlier = Run.objects.exclude_prefetched().filter(job=OuterRef("job"), id__lt=OuterRef("id"))
            found = (
                uncounted.exclude_prefetched()
                .filter(~Exists(earlier), id__lte=last)
                .alias(wait=F("created_at") - F("job__queued_at"))
                .aggregate(
                    count=Count("id"),
                    seconds=Sum(F("created_at") - F("job__queued_at"), filter=Q(wait__gt=0), default=0.0),
                    **{f"within{n}": Count("id", filter=Q(wait__lte=b)) for n, b in enumerate(WAIT_BOUNDS)},
                )
            )
            row.counted_through = last
            row.latest_at = time.time()
            within = {bound: found[f"within{n}"] for n, bound in enumerate(WAIT_BOUNDS)}
            with db.writing():
                _add(row, within, found["count"], found["seconds"])
