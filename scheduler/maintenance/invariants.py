"""The rules that the pool's records always keep, as checks that say where they are broken."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum

from scheduler import db
from scheduler.dags.invariants import dag_violations
from scheduler.jobs.counts import total_for
from scheduler.models import AutoCluster, Cluster, Event, Job, Run, Slot, State, Submission
from scheduler.models.jobs import ACTIVE, FINISHED, job_label
from scheduler.models.runs import HAS_PREFETCHED_RUN
from scheduler.models.submissions import TOTALS, Universe
from scheduler.remote.grid.invariants import launches_agree_with_jobs

_MAX_SHOWN = 20  # of each kind of violation


def _each(jobs: QuerySet[Job], violation: str) -> Iterator[str]:
    for key in jobs.values_list("id", flat=True)[:_MAX_SHOWN]:
        yield f"Job {job_label(key)} {violation}."


def _jobs_agree_with_runs() -> Iterator[str]:
    jobs = Job.objects.published()
    placed = jobs.filter(cluster__universe__in=[Universe.VANILLA, Universe.LOCAL])
    in_doubt = Run.objects.filter(doubted=True, excused=False).values("job")  # blame is not yet assigned
    runless = placed.filter(state__in=ACTIVE, run=None).exclude(id__in=in_doubt)
    yield from _each(runless, "is running with no run")
    yield from _each(jobs.filter(run__ended_at__isnull=False), "points to a run that has ended")
    stopping = jobs.filter(state__in=ACTIVE, run__order__in=Run.STOPPING_ORDERS)
    yield from _each(stopping.exclude(run__interactive__end_reason__gt=""), "is running on a stopping run")
    not_stopping = jobs.filter(run__isnull=False).exclude(run__order__in=Run.STOPPING_ORDERS)
    with_slot = not_stopping.exclude(HAS_PREFETCHED_RUN)
    prefetched = not_stopping.filter(HAS_PREFETCHED_RUN)
    yield from _each(with_slot.exclude(state__in=ACTIVE), "is not running, and its run was not told to stop")
    yield from _each(prefetched.exclude(state=State.IDLE), "is prefetched, and is not idle")
    holder = Run.objects.open().filter(
        machine=OuterRef("run__machine"), slot_index=OuterRef("run__slot_index")
    )
    yield from _each(
        jobs.filter(~Exists(holder), HAS_PREFETCHED_RUN), "is prefetched for a slot that is free"
    )
    yield from _each(
        not_stopping.filter(state=State.SUSPENDED).exclude(run__order=Run.Order.SUSPEND),
        "is suspended in name only",
    )
    yield from _each(jobs.filter(state__in=FINISHED, in_queue=False, left_at=None), "is over and nowhere")
    lingering = placed.filter(state__in=FINISHED, in_queue=True, run=None, has_policy=False)
    yield from _each(lingering, "is over, and nothing keeps it in the queue")
    for run in Run.objects.unended().exclude(job__run=F("id"))[:_MAX_SHOWN]:
        yield f"Run {run.id} claims {run.host}, and its job does not know of it."


def _runs_do_not_overlap() -> Iterator[str]:
    earlier = Run.objects.filter(
        job=OuterRef("job"), id__lt=OuterRef("id"), ended_at__gt=OuterRef("created_at")
    )
    # A result that came late may have outlasted a run which ended without beginning
    begun = Run.objects.exclude(started_at=None, ended_at__isnull=False)
    overlapping = begun.filter(Exists(earlier)).values_list("job", flat=True)
    for key in dict.fromkeys(overlapping[:_MAX_SHOWN]):
        yield f"Job {job_label(key)} had two runs at once."


def _slots_are_not_shared_wrongly() -> Iterator[str]:
    """No slot or device is over-committed. Runs that began before their slot shrank are excused."""
    claims = Run.objects.open().filter(slot__retired=False).values("slot")
    used = {
        row["slot"]: row for row in claims.annotate(runs=Count("id"), cores=Sum("cpus"), mb=Sum("memory_mb"))
    }
    for slot in Slot.objects.filter(id__in=claims).select_related("machine"):
        use = used[slot.id]
        if slot.partitionable:
            too_much = use["cores"] > slot.cpus or use["mb"] > slot.memory_mb
        else:
            too_much = use["runs"] > 1
        if too_much and slot.runs.open().filter(created_at__gt=slot.resized_at).exists():
            yield f"{slot.name} has {use['runs']} runs with {use['cores']} CPUs and {use['mb']} MB: too much."
    devices = Counter(
        (machine, kind, device)
        for machine, taken in Run.objects.open().exclude(devices={}).values_list("machine__name", "devices")
        for kind, ids in taken.items()
        for device in ids
    )
    for (machine, kind, device), count in devices.items():
        if count > 1:
            yield f"{count} runs share {device} of the {kind} on {machine}."


def _totals_add_up() -> Iterator[str]:
    counted: defaultdict[int, Counter[str]] = defaultdict(Counter)
    groups = Job.objects.published().values_list(
        "submission", "state", "deadline", "failed", "cluster__universe"
    )
    for submission, state, deadline, failed, universe, count in groups.annotate(Count("id")).order_by():
        if universe == Universe.SCHEDULER:
            counted[submission]["controllers"] += count * (state not in FINISHED)
        else:
            counted[submission].update({total_for(state, deadline): count, "failed": count * failed})
    ending_controllers = Job.objects.filter(
        cluster__universe=Universe.SCHEDULER, state=State.REMOVED, left_at=None
    )
    for submission in ending_controllers.values_list("submission", flat=True):
        counted[submission]["controllers"] += 1
    for submission in Submission.objects.visible().iterator():
        counted[submission.id].update(submission.pruned)
        for name in (*TOTALS, "unknown", "failed", "controllers"):
            stored = getattr(submission, name)
            found = counted[submission.id][name]
            if stored != found:
                yield f"Submission {submission.id} counts {stored} {name}, and has {found}."
        if (submission.finished_at is None) != bool(submission.unfinished):
            yield f"Submission {submission.id} is wrong about whether it has finished."


def _no_reason_is_lost() -> Iterator[str]:
    jobs = Job.objects.published()
    events = Event.objects.filter(job=OuterRef("id")).order_by("-id")
    changed = jobs.filter(last_state__isnull=False).annotate(
        last_event_state=Subquery(events.values("state")[:1])
    )
    yield from _each(
        changed.filter(Q(last_event_state=None) | ~Q(last_event_state=F("state"))),
        "changed state with no event",
    )
    held = jobs.filter(holds__gt=0).annotate(
        hold_event_reason=Subquery(events.filter(kind=Event.Kind.HELD).values("reason")[:1])
    )
    kept_while_held = Q(state=State.HELD, hold_reason=F("hold_event_reason"))
    kept_after_hold = ~Q(state=State.HELD) & Q(last_hold_reason=F("hold_event_reason"))
    kept = kept_while_held | kept_after_hold
    yield from _each(
        held.filter(hold_event_reason__isnull=False).exclude(kept), "lost the reason for its latest hold"
    )


def _job_references_are_valid() -> Iterator[str]:
    jobs = Job.objects.all()
    yield from _each(jobs.exclude(submission=F("cluster__submission")), "is not in its cluster's submission")
    yield from _each(jobs.exclude(owner=F("cluster__owner")), "does not belong to its cluster's owner")
    no_auto_cluster = ~Exists(AutoCluster.objects.filter(id=OuterRef("auto_cluster")))
    yield from _each(
        jobs.filter(no_auto_cluster, auto_cluster__isnull=False), "has an auto-cluster that does not exist"
    )


def _event_references_are_valid() -> Iterator[str]:
    no_job = Q(job__isnull=False) & ~Exists(Job.objects.filter(id=OuterRef("job")))
    no_cluster = ~Exists(Cluster.objects.filter(id=OuterRef("cluster")))
    for missing, subject in ((no_job, "job"), (no_cluster, "cluster")):
        for key in Event.objects.filter(missing).values_list("id", flat=True)[:_MAX_SHOWN]:
            yield f"Event {key} is about a {subject} that does not exist."


CHECKS: list[Callable[[], Iterator[str]]] = [
    _jobs_agree_with_runs,
    _runs_do_not_overlap,
    _slots_are_not_shared_wrongly,
    _totals_add_up,
    dag_violations,
    launches_agree_with_jobs,
    _no_reason_is_lost,
    _job_references_are_valid,
    _event_references_are_valid,
]


def violations() -> list[str]:
    """A sentence for each broken rule. It reads one snapshot and takes no lock, so the pool may run."""
    with db.one_moment():
        return [violation for check in CHECKS for violation in check()]
