"""Prometheus metrics. All come from the database, so every web process gives the same answer."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from django.db.models import Count, Q, Sum
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from console.status.findings import ROLES
from scheduler.jobs import counts
from scheduler.maintenance import timings, vitals
from scheduler.models import Histogram, Job, Machine, State, Submission
from scheduler.remote import sources


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"caraway_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _queue() -> Iterator[Metric]:
    columns = (*counts.WORDS, "cleared", "cleared_failed")
    totals = (
        Submission.objects.visible()
        .filter(pool=None)
        .aggregate(**{name: Sum(name, default=0) for name in columns})
    )
    unfinished = {state: totals[state] for state in counts.UNFINISHED_WORDS}
    yield _gauge("jobs", "Unfinished jobs.", "state", unfinished)
    finished = CounterMetricFamily("caraway_jobs_finished", "Jobs that have ended.", labels=["outcome"])
    # A counter must not fall, so a job that completed and was then removed from the queue keeps its outcome
    failed = totals["failed"] + totals["cleared_failed"]
    finished.add_metric(["succeeded"], totals["completed"] + totals["cleared"] - failed)
    finished.add_metric(["failed"], failed)
    finished.add_metric(["removed"], totals["removed"] - totals["cleared"])
    yield finished
    idle = Job.objects.queue().own().filter(state=State.IDLE).order_by("id")
    oldest_queued_at = idle.values_list("queued_at", flat=True).first()
    age = 0 if oldest_queued_at is None else time.time() - oldest_queued_at
    yield GaugeMetricFamily("caraway_oldest_idle_job_seconds", "Age of the oldest idle job.", max(age, 0))


def _machines() -> Iterator[Metric]:
    disconnected = Q(connection="")
    agents = Machine.objects.exclude_removed().aggregate(
        connected=Count("id", filter=~disconnected),
        out_of_touch=Count("id", filter=disconnected & Q(lease_ends_at__isnull=False)),
        gone=Count("id", filter=disconnected & Q(lease_ends_at=None, last_contact__isnull=False)),
        yet_to_join=Count("id", filter=disconnected & Q(lease_ends_at=None, last_contact=None)),
    )
    yield _gauge("agents", "Machines, by their agent's connection.", "state", agents)
    cores = sources.OWN.cores()
    yield GaugeMetricFamily("caraway_cores", "Cores in the pool.", cores.total)
    yield GaugeMetricFamily("caraway_cores_claimed", "Cores that runs hold.", cores.used)


def _server() -> Iterator[Metric]:
    by_role = Counter(role for process in vitals.alive() for role in process.roles)
    yield _gauge("processes", "Live server processes.", "role", {role: by_role[role] for role in ROLES})
    waits = HistogramMetricFamily("caraway_job_wait_seconds", "From submission to the first slot.")
    task_seconds = HistogramMetricFamily(
        "caraway_task_seconds", "Cycles, sweeps and other tasks.", labels=["task"]
    )
    latest = {}
    for row in Histogram.objects.order_by("name"):
        buckets = [*sorted(row.buckets.items(), key=lambda bucket: float(bucket[0])), ("+Inf", row.count)]
        if row.name == timings.WAITS:
            waits.add_metric([], buckets, row.seconds)
        else:
            task = row.name.rpartition(".")[2]
            task_seconds.add_metric([task], buckets, row.seconds)
            latest[task] = row.latest_at
    yield from (waits, task_seconds)
    yield _gauge("task_last_success_timestamp_seconds", "When each task last succeeded.", "task", latest)


class PoolMetrics(Collector):
    def collect(self) -> list[Metric]:
        return [*_queue(), *_machines(), *_server()]
