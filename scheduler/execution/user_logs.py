"""Turns events into user log entries, for the access point whose agent appends them."""

from __future__ import annotations

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.db.models import OuterRef, QuerySet, Subquery

from caraway.language import user_log
from caraway.protocol import Ending, LogEntry
from caraway.protocol.hold_codes import DISK_SUBCODE, MEMORY_SUBCODE, HoldCode
from scheduler import db, waits
from scheduler.compiled_queries.execution import events_to_log
from scheduler.db import by_id
from scheduler.execution import logged_usage
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Cluster, Event, Job, Machine, Run, State, User
from scheduler.models.events import NOT_IN_USER_LOGS
from scheduler.models.jobs import job_key

Cursor = tuple[int, int]
"""An event's id, and the index of one of its entries. Each job has an index for each of its logs."""
Kind = Event.Kind

LOG_ATTRIBUTES = ("userlog", "dagmannodeslog")
"""The attributes of a job that each name a user log."""
BATCH = 1000  # jobs whose entries are sent in one message
_LOGS_PER_JOB = len(LOG_ATTRIBUTES)
_WHOLE = 2**40  # an index after every entry of an event
_VACATED = 1022  # HTCondor's code for an eviction on request
_SHORTAGES: dict[str, int] = {Ending.OUT_OF_MEMORY: MEMORY_SUBCODE, Ending.OUT_OF_DISK: DISK_SUBCODE}
_SPOOL = "spool"  # the host in a spooled job's submit event, by which condor_wait knows it
_SUBMIT_WAIT_SECONDS = 30
CATCH_UP_SECONDS = 2


class _Span(NamedTuple):
    """The part of an event that is in one batch. A submit event stands for many jobs."""

    event: Event
    jobs_before: int
    job_ids: range


class LogFeed:
    """Reads a machine's events for one connection. Call `confirm` once each batch is on its disk."""

    def __init__(self, machine: Machine, agents_cursor: Cursor) -> None:
        self._machine = machine
        self._confirmed = max(agents_cursor, (machine.logged_through, _WHOLE))
        self._batch_end = self._confirmed
        self.has_more = False
        """Whether the last batch was full. If it was not, any later event will be announced."""

    def next_batch(self) -> list[LogEntry] | None:
        """The entries after the last confirmed one, or None if there is no new event.

        A batch may be empty, and must still be confirmed.
        """
        event_id, index = self._confirmed
        first_id = event_id + 1 if index == _WHOLE else event_id
        spans = []
        room = BATCH
        for event in events_to_log.first(BATCH, self._machine.id, first_id):
            job_ids = _jobs_of(event)
            start = index // _LOGS_PER_JOB if event.id == event_id else 0
            taken = job_ids[start : start + room]
            spans.append(_Span(event, start, taken))
            room -= len(taken)
            end = start + len(taken)
            self._batch_end = (event.id, _WHOLE if end >= len(job_ids) else end * _LOGS_PER_JOB - 1)
            if not room:
                break
        self.has_more = not room
        if not spans:
            return None
        return [entry for entry in self._entries(spans) if entry.cursor > self._confirmed]

    def _entries(self, spans: list[_Span]) -> Iterator[LogEntry]:
        jobs = by_id(Job, {job_id for span in spans for job_id in span.job_ids})
        runs = by_id(Run, {_run_of(span.event) for span in spans} - {0})
        owners = by_id(User, {job.owner_id for job in with_clusters(jobs.values())})
        ads = {job.id: JobAd(job) for job in jobs.values()}
        paths = {job_id: log_paths(ad) for job_id, ad in ads.items()}
        for event, jobs_before, job_ids in spans:
            run = runs.get(_run_of(event))
            for number, job in enumerate(map(jobs.get, job_ids), jobs_before):
                account = owners[job.owner_id].unix_account if job else ""
                if not job or not account:
                    continue
                text = _text(event, job, ads[job.id], run, self._machine.name)
                for index, path in enumerate(paths[job.id], number * _LOGS_PER_JOB):
                    yield LogEntry((event.id, index), account, path, text)

    def confirm(self) -> None:
        """Move past the last batch. That is stored at once, since a command may be waiting for it."""
        self._confirmed = self._batch_end
        event_id, index = self._confirmed
        through = event_id if index == _WHOLE else event_id - 1
        if through > self._machine.logged_through:
            with db.writing():
                db.update(Machine, {self._machine.id: {"logged_through": through}})
            self._machine.logged_through = through


def whole_log(job: Job) -> tuple[list[str], str]:
    """The paths of a job's user logs and the text of all its events, when no access point writes them."""
    ad = JobAd(job)
    paths = log_paths(ad)
    if not paths:
        return [], ""
    submitted = [event for event in job.cluster.events.filter(job=None) if job.id in _jobs_of(event)]
    own = Event.objects.filter(job=job).exclude(kind__in=NOT_IN_USER_LOGS)
    runs = job.runs.in_bulk()
    return paths, "".join(
        _text(event, job, ad, runs.get(_run_of(event)), _SPOOL)
        for event in [*submitted, *own.order_by("id")]
        if _is_logged(event, runs.get(_run_of(event)))
    )


def _is_logged(event: Event, run: Run | None) -> bool:
    """False for the eviction of a run that never started, and for a late start that led to no result."""
    if run and event.kind == Kind.STARTED:
        return event.state == State.RUNNING or run.ending == Ending.EXITED
    return not (run and event.kind == Kind.EVICTED and run.started_at is None)


def submit_events(cluster: Cluster) -> dict[str, str]:
    """For a spooled cluster: by the path of each user log, the text of the submit events that begin it."""
    texts: defaultdict[str, list[str]] = defaultdict(list)
    for event in cluster.events.filter(job=None).order_by("id"):
        for keys in db.chunks(_jobs_of(event), BATCH):
            for job in with_clusters(Job.objects.filter(id__in=keys).order_by("id")):
                ad = JobAd(job)
                for path in log_paths(ad):
                    texts[path].append(_text(event, job, ad, None, _SPOOL))
    return {path: "".join(each) for path, each in texts.items()}


def _jobs_of(event: Event) -> range:
    """The ids of the jobs that an event is about."""
    if event.job_id:
        return range(event.job_id, event.job_id + 1)
    first = job_key(event.cluster_id, event.data["first"])
    return range(first, first + event.data["count"])


def _run_of(event: Event) -> int:
    """The id of the run that an event is about, or 0."""
    return int(event.data.get("interrupted") or event.data.get("run") or 0)


def _ends_a_run(event: Event) -> bool:
    """Whether the event is the result of a run that had ended, and not an order to stop one."""
    return event.kind != Kind.STARTED and "run" in event.data and "interrupted" not in event.data


def log_paths(ad: JobAd) -> list[str]:
    """The absolute path of each of a job's user logs, once each."""
    given = filter(None, map(ad.text, LOG_ATTRIBUTES))
    return list(dict.fromkeys(posixpath.join(ad.text("Iwd") or "/", path) for path in given))


def _text(event: Event, job: Job, ad: JobAd, run: Run | None, access_point: str) -> str:
    """The event as HTCondor writes it in a user log."""
    head = user_log.Head(job.cluster_id, job.proc, event.at)
    data = event.data
    ends_a_run = _ends_a_run(event)
    outcome = (data.get("exit_code", job.exit_code), data.get("exit_signal"))
    ran_out = bool(ends_a_run and run and run.started_at and run.ending in _SHORTAGES)
    interrupted_a_run = "interrupted" in data or ran_out
    closing = logged_usage.events_after_exit(head, run) if ends_a_run else ""
    match event.kind:
        case Kind.SUBMITTED:
            node = ad.text("DAGNodeName")
            notes = ad.text("SubmitEventNotes") or (f"DAG Node: {node}" if node else "")
            return user_log.submitted(head, access_point, notes, ad.text("SubmitEventUserNotes") or "")
        case Kind.LAUNCHED:
            return user_log.submitted_to_grid(head, data["resource"], data["remote_id"])
        case Kind.STARTED if "resource" in data:
            return user_log.executing_on_grid(head, data["resource"])
        case Kind.STARTED:
            if run and run.started_at:  # the report may have come late
                head = head._replace(at=run.started_at)
            amounts = (data.get(name, 0) for name in ("cpus", "disk_kb", "memory_mb"))
            executing = user_log.executing(head, data.get("host", access_point), *amounts)
            return logged_usage.events_before_start(head, run) + executing
        case Kind.RESIZED:
            return user_log.image_size(head, data["peak_memory_kb"])
        case Kind.COMPLETED:
            usage, total = logged_usage.of_run(run), logged_usage.of_job(job)
            resources = logged_usage.resources(ad, run, head.at)
            return closing + user_log.terminated(head, usage, total, *outcome, resources)
        case Kind.RETRIED:
            usage = logged_usage.of_run(run)
            resources = logged_usage.resources(ad, run, head.at)
            return closing + user_log.requeued(head, usage, *outcome, event.reason, resources)
        case Kind.EVICTED if run and ran_out:
            codes = HoldCode.JobOutOfResources.value, _SHORTAGES[run.ending]
            return closing + logged_usage.eviction(head, ad, run, event.reason, *codes)
        case Kind.EVICTED:
            return closing + logged_usage.eviction(head, ad, run, event.reason, _VACATED)
        case Kind.HELD:
            codes = data["code"], data["subcode"]
            eviction = logged_usage.eviction(head, ad, run, event.reason, *codes) if interrupted_a_run else ""
            return closing + eviction + user_log.held(head, event.reason, *codes)
        case Kind.REMOVED:
            eviction = logged_usage.eviction(head, ad, run, event.reason, 0) if interrupted_a_run else ""
            return eviction + user_log.aborted(head, event.reason)
        case Kind.RELEASED:
            return user_log.released(head, event.reason)
        case Kind.SUSPENDED:
            return user_log.suspended(head)
        case _:  # CONTINUED, the only other kind that is logged
            return user_log.unsuspended(head)


def _backlogs() -> QuerySet[Machine, Any]:
    """Each connected access point, how far it has written, and the time of the first event after that."""
    unwritten = Event.objects.filter(logged_by=OuterRef("id"), id__gt=OuterRef("logged_through"))
    writers = Machine.objects.filter(is_access_point=True).exclude(connection="")
    return writers.values_list("id", "logged_through", Subquery(unwritten.order_by("id").values("at")[:1]))


def catch_up(user: User) -> waits.Steps[None]:
    """Wait briefly for a user's logs to say all that has happened: scripts read them after a command.

    HTCondor writes an event before the queue shows it. An access point that is far behind is skipped.
    """
    for machine_id, through, behind_since in _backlogs():
        if behind_since is None:
            continue
        seconds = behind_since + CATCH_UP_SECONDS - time.time()
        if seconds <= 0:
            continue
        unwritten = Event.objects.filter(logged_by=machine_id, id__gt=through, cluster__owner=user.id)
        for event_id in unwritten.order_by("-id").values_list("id", flat=True)[:1]:
            yield from _wait_for_event(machine_id, event_id, min(seconds, CATCH_UP_SECONDS))


def until_written(cluster: Cluster) -> waits.Steps[bool]:
    """Wait for the cluster's submit events to be on disk. False if its access point is away or stuck."""
    if not cluster.logged:
        return True
    event_id = cluster.events.filter(job=None).order_by("id").values_list("id", flat=True).first() or 0
    seconds = _SUBMIT_WAIT_SECONDS + cluster.size / 1000
    return (yield from _wait_for_event(cluster.access_point_id or 0, event_id, seconds))


def _wait_for_event(machine_id: int, event_id: int, seconds: float) -> waits.Steps[bool]:
    """Wait until the machine has written that event or has disconnected. Returns whether it is written."""
    through = 0

    def is_written_or_away() -> bool:
        nonlocal through
        through, connection = Machine.objects.values_list("logged_through", "connection").get(id=machine_id)
        return through >= event_id or not connection

    yield from waits.until(is_written_or_away, seconds)
    return through >= event_id
