"""The changes that a ledger has gathered in memory, and the statements that store them.

The number of statements does not grow with the number of jobs. Only `ledger` and `writes` may import this.
"""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from typing import Any

from django.db import transaction

from scheduler import db, signals
from scheduler.config.site_rules import site_has_rules
from scheduler.db import by_id, create
from scheduler.jobs import dag_marks
from scheduler.jobs.counts import STATUS_WORDS
from scheduler.models import Cluster, Event, Job, Run, Submission
from scheduler.models.jobs import job_label

_events_log = logging.getLogger("scheduler.events")

EVENT_COLUMNS = ("at", "kind", "job_id", "cluster_id", "state", "actor", "reason", "data", "logged_by_id")
EventRow = tuple[float, str, int | None, int, int, str, str, str, int | None]

_JSON_COLUMNS = ("attributes", "holds_by_code", "inputs", "outputs")
_NEXT_VERSION = "version = version + 1"
_MANY_EQUIVALENTS = 20  # from this many, equivalent jobs are written by a statement of their own


class PendingWrites:
    """Everything that has changed since the ledger was opened or last flushed."""

    def __init__(self, equivalents: dict[int, list[int]]) -> None:
        self.equivalents = equivalents
        """By a job's key, the keys of other jobs to which its changes and events are copied."""
        self.job_changes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self.run_changes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self.new_runs: list[tuple[Job, Run]] = []
        self.events: list[EventRow] = []
        self.totals: defaultdict[int, Counter[str]] = defaultdict(Counter)
        """By submission, how much to add to each of its counts."""
        self.changed_clusters: dict[int, Cluster] = {}
        """The clusters with a change that a DAG may be waiting for."""
        self.topics: set[str] = set()
        self.tasks: set[str] = set()

    def store(self, now: float) -> None:
        """Write the rows. The topics are announced, and the tasks woken, when the transaction commits."""
        self._store_runs()
        self._store_jobs()
        self._store_events()
        self._store_totals(now)
        dag_marks.note_changes(self.changed_clusters.values())
        if self.job_changes or self.events:
            signals.announce(*self.topics, signals.JOBS)
        if self.job_changes and site_has_rules():
            self.tasks.add(signals.APPLY_POLICY)
        for task in self.tasks:
            signals.wake(task)

    def _store_runs(self) -> None:
        for columns in self.run_changes.values():
            _encode_json(columns)
        # Ended runs go first, since a unique index allows one open run for each slot index
        ended = {key: columns for key, columns in self.run_changes.items() if "ended_at" in columns}
        others = {key: columns for key, columns in self.run_changes.items() if key not in ended}
        db.update(Run, ended)
        db.update(Run, others)
        create([run for _, run in self.new_runs])
        for job, run in self.new_runs:
            job.__dict__["run_id"] = run.id  # assigning to `job.run_id` would drop the cached run
            self.job_changes[job.id]["run_id"] = run.id

    def _store_jobs(self) -> None:
        one_by_one: dict[int, dict[str, Any]] = {}
        for key, columns in self.job_changes.items():
            _encode_json(columns)
            keys = [key, *self.equivalents.get(key, ())]
            if len(keys) >= _MANY_EQUIVALENTS:
                db.update_alike(Job, keys, columns, _NEXT_VERSION)
            else:
                one_by_one |= dict.fromkeys(keys, columns)
        db.update(Job, one_by_one, _NEXT_VERSION)

    def _store_events(self) -> None:
        for has_many, events in groupby(self.events, self._has_many_equivalents):
            if not has_many:
                db.insert(Event, EVENT_COLUMNS, self._with_equivalents(events))
                continue
            for event in events:
                shared: dict[str, Any] = dict(zip(EVENT_COLUMNS, event, strict=True))
                key = shared.pop("job_id")
                db.insert_alike(Event, "job_id", [key, *self.equivalents[key]], shared)
        if self.events and _events_log.isEnabledFor(logging.INFO):
            transaction.on_commit(partial(_log, self._with_equivalents(self.events)))

    def _equivalents_of(self, key: int | None) -> list[int]:
        return [] if key is None else self.equivalents.get(key, [])

    def _has_many_equivalents(self, event: EventRow) -> bool:
        _, _, key, *_ = event
        return len(self._equivalents_of(key)) >= _MANY_EQUIVALENTS

    def _with_equivalents(self, events: Iterable[EventRow]) -> list[tuple[Any, ...]]:
        """The events, each followed by a copy for every job that is equivalent to its own."""
        return [
            (at, kind, key, *rest)
            for at, kind, first, *rest in events
            for key in (first, *self._equivalents_of(first))
        ]

    def _store_totals(self, now: float) -> None:
        if not self.totals:
            return
        changes: dict[int, dict[str, Any]] = {}
        for submission in by_id(Submission, self.totals).values():
            steps = self.totals[submission.id]
            columns = {name: getattr(submission, name) + steps[name] for name in sorted(steps)}
            submission.__dict__.update(columns)
            finished_at = None if submission.unfinished else (submission.finished_at or now)
            changes[submission.id] = columns | {"finished_at": finished_at}
        db.update(Submission, changes)


def _encode_json(columns: dict[str, Any]) -> None:
    for name in _JSON_COLUMNS:
        if name in columns:
            columns[name] = db.as_json(columns[name])


def _log(events: list[tuple[Any, ...]]) -> None:
    for _, kind, key, cluster, state, actor, reason, *_ in events:
        job = key and job_label(key)
        facts = {"event": kind, "job": job, "cluster": cluster, "state": STATUS_WORDS[state], "actor": actor}
        _events_log.info("%s %s", job or cluster, kind, extra=facts | {"reason": reason})
