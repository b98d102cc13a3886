"""Turns events into user log entries, for the access point whose agent appends them."""

from __future__ import annotations

import posixpath
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery

from caraway.language import user_log
from caraway.protocol import LogEntry
from scheduler import db, waits
from scheduler.compiled_queries.execution import events_to_log
from scheduler.db import by_id
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Cluster, Event, Job, Machine, Run, User
from scheduler.models.jobs import job_key

Cursor = tuple[int, int]
Kind = Event.Kind

LOG_ATTRIBUTES = ("userlog", "dagmannodeslog")
"""The attributes of a job that each name a user log."""
BATCH = 1000  # jobs
_WHOLE = 2**40  # a place after every entry of an event
_VACATED = 1022  # HTCondor's code for an eviction on request
_SPOOL = "spool"  # the host in a spooled job's submit event, by which condor_wait knows it
_PATIENCE_SECONDS = 30
CATCH_UP_SECONDS = 2


class LogFeed:
    """One connection's place in a machine's events. `confirm` follows each batch, once it is on disk."""

    def __init__(self, machine: Machine, agents_cursor: Cursor) -> None:
        self._machine = machine
        self._cursor = self._ahead = max(agents_cursor, (machine.logged_through, _WHOLE))
        self.has_more = False
        """The last batch was full. Otherwise, any later event is announced."""

    def next_batch(self) -> list[LogEntry] | None:
        """None when there is nothing new. A batch may be empty, and is still to be confirmed."""
        event_id, place = self._cursor
        spans, room = [], BATCH
        for event in events_to_log.first(BATCH, self._machine.id, event_id + (place == _WHOLE)):
            keys = _jobs_of(event)
            done = place // len(LOG_ATTRIBUTES) if event.id == event_id else 0
            spans.append((event, done, taken := keys[done : done + room]))
            room -= len(taken)
            whole = done + len(taken) >= len(keys)
            self._ahead = (event.id, _WHOLE if whole else (done + len(taken)) * len(LOG_ATTRIBUTES) - 1)
            if not room:
                break
        self.has_more = not room
        return [entry for entry in self._entries(spans) if entry.cursor > self._cursor] if spans else None

    def _entries(self, spans: list[tuple[Event, int, range]]) -> Iterator[LogEntry]:
        wanted = {key for _, _, keys in spans for key in keys}
        jobs = by_id(Job, wanted)
        runs = by_id(Run, {key for event, _, _ in spans if (key := _run_of(event))})
        owners = by_id(User, {job.owner_id for job in with_clusters(jobs.values())})
        accounts = {key: owner.unix_account for key, owner in owners.items()}
        for event, done, keys in spans:
            for index, job in enumerate(map(jobs.get, keys), done):
                if job and accounts[job.owner_id]:
                    ad = JobAd(job)
                    text = _text(event, job, ad, runs.get(_run_of(event)), self._machine.name)
                    for place, path in enumerate(log_paths(ad), index * len(LOG_ATTRIBUTES)):
                        yield LogEntry((event.id, place), accounts[job.owner_id], path, text)

    def confirm(self) -> None:
        """The database is told at once, since a command may be waiting."""
        self._cursor = self._ahead
        through = self._cursor[0] - (self._cursor[1] != _WHOLE)
        if through > self._machine.logged_through:
            with db.writing():
                db.update(Machine, {self._machine.id: {"logged_through": through}})
            self._machine.logged_through = through


def whole_story(job: Job) -> tuple[list[str], str]:
    """The paths of a job's logs and all of its events, for a job whose log no access point writes."""
    ad = JobAd(job)
    if not (paths := log_paths(ad)):
        return [], ""
    submitted = [event for event in job.cluster.events.filter(job=None) if job.id in _jobs_of(event)]
    own = Event.objects.filter(job=job).exclude(kind__in=(Kind.MATCHED, Kind.EDITED, Kind.DISMISSED))
    runs = job.runs.in_bulk()
    unstarted = {key for key, run in runs.items() if run.started_at is None}
    return paths, "".join(
        _text(event, job, ad, runs.get(_run_of(event)), _SPOOL)
        for event in [*submitted, *own.order_by("id")]
        if not (event.kind == Kind.EVICTED and _run_of(event) in unstarted)
    )


def submit_events(cluster: Cluster) -> dict[str, str]:
    """By the path of each log, the first event of each `whole_story` in a spooled cluster."""
    texts: defaultdict[str, list[str]] = defaultdict(list)
    for event in cluster.events.filter(job=None).order_by("id"):
        for keys in db.chunks(_jobs_of(event), BATCH):
            for job in with_clusters(Job.objects.filter(id__in=keys).order_by("id")):
                ad = JobAd(job)
                for path in log_paths(ad):
                    texts[path].append(_text(event, job, ad, None, _SPOOL))
    return {path: "".join(each) for path, each in texts.items()}


def _jobs_of(event: Event) -> range:
    first = event.job_id or job_key(event.cluster_id, event.data["first"])
    return range(first, first + (1 if event.job_id else event.data["count"]))


def _run_of(event: Event) -> int:
    return int(event.data.get("interrupted") or event.data.get("run") or 0)


def log_paths(ad: JobAd) -> list[str]:
    named = (
        posixpath.join(ad.text("Iwd") or "/", path) for name in LOG_ATTRIBUTES if (path := ad.text(name))
    )
    return list(dict.fromkeys(named))


def _text(event: Event, job: Job, ad: JobAd, run: Run | None, access_point: str) -> str:
    head, data = user_log.Head(job.cluster_id, job.proc, event.at), event.data
    usage = user_log.Usage(run.user_cpu, run.system_cpu) if run else user_log.Usage()
    outcome = (data.get("exit_code", job.exit_code), data.get("exit_signal"))
    cut_short = "interrupted" in data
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
            amounts = (data.get(name, 0) for name in ("cpus", "disk_kb", "memory_mb"))
            return user_log.executing(head, data.get("host", access_point), *amounts)
        case Kind.COMPLETED:
            size = user_log.image_size(head, run.peak_memory_kb) if run and run.peak_memory_kb else ""
            return size + user_log.terminated(head, usage, *outcome, _resources(ad, run))
        case Kind.RETRIED:
            return user_log.requeued(head, usage, *outcome, event.reason)
        case Kind.EVICTED:
            return user_log.evicted(head, usage, _VACATED)
        case Kind.HELD:
            codes = data["code"], data["subcode"]
            return cut_short * user_log.evicted(head, usage, *codes) + user_log.held(
                head, event.reason, *codes
            )
        case Kind.REMOVED:
            return cut_short * user_log.evicted(head, usage, 0) + user_log.aborted(head, event.reason)
        case Kind.RELEASED:
            return user_log.released(head, event.reason)
        case Kind.SUSPENDED:
            return user_log.suspended(head)
        case _:
            return user_log.unsuspended(head)


def _resources(ad: JobAd, run: Run | None) -> list[user_log.Resource]:
    if run is None or run.slot_id is None:
        return []
    seconds = max((run.ended_at or 0) - (run.started_at or 0), 1)
    rows = (
        ("Cpus", (run.user_cpu + run.system_cpu) / seconds, "RequestCpus", run.cpus),
        ("Disk (KB)", None, "RequestDisk", run.disk_kb),
        ("Memory (MB)", (run.peak_memory_kb + 1023) // 1024, "RequestMemory", run.memory_mb),
    )
    return [
        user_log.Resource(label, used, ad.number(name) or given, given) for label, used, name, given in rows
    ]


def _backlogs() -> QuerySet[Machine, Any]:
    """Each connected access point, how far it has written, and the time of the first event after that."""
    unwritten = Event.objects.filter(logged_by=OuterRef("id"), id__gt=OuterRef("logged_through"))
    writers = Machine.objects.filter(is_access_point=True).exclude(connection="")
    return writers.values_list("id", "logged_through", Subquery(unwritten.order_by("id").values("at")[:1]))


def catch_up(user: User) -> waits.Steps[None]:
    """Wait briefly for a user's logs to say all that has happened: scripts read them after a command.

    HTCondor writes an event before the queue shows it. An access point that is stuck or far behind is left.
    """
    for machine_id, through, behind_since in _backlogs():
        if behind_since is None or (seconds := behind_since + CATCH_UP_SECONDS - time.time()) <= 0:
            continue
        unwritten = Event.objects.filter(logged_by=machine_id, id__gt=through, cluster__owner=user.id)
        for event_id in unwritten.order_by("-id").values_list("id", flat=True)[:1]:
            yield from _written(machine_id, event_id, min(seconds, CATCH_UP_SECONDS))


def until_written(cluster: Cluster) -> waits.Steps[bool]:
    """Wait for the cluster's submit events to be on disk. False if its access point is away or stuck."""
    if not cluster.logged:
        return True
    event_id = cluster.events.filter(job=None).order_by("id").values_list("id", flat=True).first() or 0
    patience = _PATIENCE_SECONDS + cluster.size / 1000
    return (yield from _written(cluster.access_point_id or 0, event_id, patience))


def _written(machine_id: int, event_id: int, seconds: float) -> waits.Steps[bool]:
    through = 0

    def is_settled() -> bool:
        nonlocal through
        through, connection = Machine.objects.values_list("logged_through", "connection").get(id=machine_id)
        return through >= event_id or not connection

    yield from waits.until(is_settled, seconds)
    return through >= event_id
