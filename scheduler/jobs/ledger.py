"""The unit of work through which every job changes.

Inside `with open_ledger(actor) as ledger`, the caller is the pool's only writer. It loads jobs and changes them in
memory, by the functions of `lifecycle`. On leaving, jobs, runs, events and totals are written together, in a
number of statements that does not grow with the number of jobs, and everyone concerned is told to look.
"""

from __future__ import annotations

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

from django.db import transaction

from caraway.errors import Conflict
from scheduler import db, signals
from scheduler.compiled_queries.execution import taken_slot_indexes
from scheduler.db import by_id, create
from scheduler.jobs import dag_marks, equivalent_jobs
from scheduler.jobs.transitions import Move, next_state
from scheduler.models import Cluster, Event, Job, Run, State, Submission
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, FINISHED, job_label
from scheduler.models.submissions import Universe
from scheduler.policy.rules import site_has_rules

_events_log = logging.getLogger("scheduler.events")

_EVENT_COLUMNS = ("at", "kind", "job_id", "cluster_id", "state", "actor", "reason", "data", "logged_by_id")
_UNLOGGED = frozenset({Event.Kind.MATCHED, Event.Kind.EDITED, Event.Kind.DISMISSED})
_NO_NEWS_TO_A_DAG = frozenset({Event.Kind.SUBMITTED, Event.Kind.MATCHED})
_NEXT_VERSION = "version = version + 1"
_MANY_TWINS = 20  # from which they are worth statements of their own
_WORDS = {state.value: state.word for state in State}


def with_clusters(jobs: Iterable[Job], known: dict[int, Cluster] | None = None) -> list[Job]:
    """The jobs, each with its cluster attached. A join would parse the shared ad once for each job."""
    jobs, known = list(jobs), {} if known is None else known
    if missing := {job.cluster_id for job in jobs} - known.keys():
        known |= by_id(Cluster, missing, "source")
    cache = Job._meta.get_field("cluster").set_cached_value
    for job in jobs:
        cache(job, known[job.cluster_id])
    return jobs


def _log(events: list[tuple[Any, ...]]) -> None:
    for _, kind, key, cluster, state, actor, reason, *_ in events:
        job = key and job_label(key)
        facts = {"event": kind, "job": job, "cluster": cluster, "state": _WORDS[state], "actor": actor}
        _events_log.info("%s %s", job or cluster, kind, extra=facts | {"reason": reason})


class Ledger:
    def __init__(self, actor: str) -> None:
        self.actor = actor
        self.now = time.time()
        self._jobs: dict[int, Job] = {}
        self._runs: dict[int, Run] = {}
        self._clusters: dict[int, Cluster] = {}
        self._seats: dict[int, set[int]] = {}
        self._twins: dict[int, list[int]] = {}
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._job_changes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self._run_changes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self._new_runs: list[tuple[Job, Run]] = []
        self._events: list[tuple[Any, ...]] = []
        self._totals: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._moved: dict[int, Cluster] = {}
        self._topics: set[str] = set()
        self._tasks: set[str] = set()

    def load(self, jobs: Iterable[Job]) -> list[Job]:
        """The jobs, with their clusters and open runs. One that is already loaded keeps its changes."""
        loaded = with_clusters((self._jobs.setdefault(job.id, job) for job in jobs), self._clusters)
        if missing := {job.run_id for job in loaded if job.run_id} - self._runs.keys():
            self._runs |= by_id(Run, missing)
        for job in loaded:
            if job.run_id:
                job.run = self._runs[job.run_id]
        return loaded

    def load_one_of_each(self, keys: list[int]) -> list[Job]:
        """Like `load`, but one job stands for its twins: whatever is done to it is written for them too."""
        self._twins = equivalent_jobs.among(set(keys))
        alone = set(keys).difference(*self._twins.values())
        return self.load(by_id(Job, alone).values())

    def stands_for(self, job: Job) -> int:
        return 1 + len(self._twins.get(job.id, ()))

    def load_runs(self, runs: Iterable[Run]) -> list[tuple[Job, Run]]:
        """The open ones among the runs, each with its job."""
        found = [self._runs.setdefault(run.id, run) for run in runs if run.ended_at is None]
        self.load(by_id(Job, [run.job_id for run in found]).values())
        return [(self._jobs[run.job_id], run) for run in found if run.ended_at is None]

    def change(self, job: Job, **columns: Any) -> None:
        if "left_at" in columns and job.cluster.universe == Universe.SCHEDULER:
            self._count(job, -1)
            job.left_at = columns["left_at"]
            self._count(job, +1)
        job.__dict__.update(columns)
        self._job_changes[job.id].update(columns)
        if "left_at" in columns or columns.get("run_id", 0) is None:
            self._moved[job.cluster_id] = job.cluster

    def change_run(self, run: Run, **columns: Any) -> None:
        run.__dict__.update(columns)
        if run.id:
            self._run_changes[run.id].update(columns)
        if "order" in columns or "discarded" in columns or columns.get("checked_at"):
            self._topics.add(signals.orders_for(run.machine_id))

    def move(self, job: Job, move: Move, **columns: Any) -> None:
        """Take the job to its next state, and its submission's totals with it, or raise Conflict."""
        state = next_state(job.state, move)
        if job.left_at is not None:
            raise Conflict(f"Cannot {move} a job that has left the queue.")
        self._count(job, -1)
        if job.state == State.COMPLETED and job.cluster.universe != Universe.SCHEDULER:
            jobs = self.stands_for(job)
            self._totals[job.submission_id].update(cleared=jobs, cleared_failed=jobs * job.failed)
        if job.state == State.SUSPENDED:
            columns["suspended_seconds"] = job.suspended_seconds + self.now - job.entered_state_at
        self.change(
            job,
            state=state.value,
            last_state=job.state,
            entered_state_at=self.now,
            auto_cluster_id=None,
            **columns,
        )
        self._count(job, +1)

    def _count(self, job: Job, step: int) -> None:
        totals, step = self._totals[job.submission_id], step * self.stands_for(job)
        if job.cluster.universe == Universe.SCHEDULER:
            winding_up = job.state == State.REMOVED and job.left_at is None  # FINAL may be yet to run
            totals["controllers"] += step * (job.state not in FINISHED or winding_up)
        else:
            totals[_WORDS[job.state]] += step
            totals["failed"] += step * job.failed

    def admit(self, cluster: Cluster, states: Counter[int]) -> None:
        """Count the jobs of a cluster that is being published."""
        for state, count in states.items():
            column = "controllers" if cluster.universe == Universe.SCHEDULER else _WORDS[state]
            self._totals[cluster.submission_id][column] += count

    def adopt(self, job: Job) -> None:
        """Count a job of an attached pool, in whatever state it is first seen."""
        self._count(job, +1)

    def record(self, job: Job, kind: Event.Kind, reason: str = "", logged: bool = True, **data: Any) -> None:
        logged = logged and job.in_queue and kind not in _UNLOGGED
        self._append(job.cluster, job.id, job.state, kind, reason, data, logged)
        if job.has_policy or job.cluster.throttled:
            self.wake(signals.APPLY_POLICY)

    def record_submission(self, cluster: Cluster, first: int, count: int) -> None:
        """One event for a range of the cluster's jobs that have entered the queue."""
        data = {"first": first, "count": count}
        self._append(cluster, None, State.IDLE.value, Event.Kind.SUBMITTED, "", data, True)

    def _append(
        self,
        cluster: Cluster,
        job: int | None,
        state: int,
        kind: Event.Kind,
        reason: str,
        data: Any,
        logged: bool,
    ) -> None:
        if kind not in _NO_NEWS_TO_A_DAG:
            self._moved[cluster.id] = cluster
        if cluster.universe == Universe.GRID and cluster.id < CLUSTERS_PER_SCHEDD:
            self.wake(signals.TEND_GRID)
        writer = cluster.access_point_id if logged and cluster.logged else None
        stored = db.as_json(data) if data else "{}"
        self._events.append(
            (self.now, kind.value, job, cluster.id, state, self.actor, reason, stored, writer)
        )
        if writer:
            self._topics.add(signals.logs_for(writer))

    def read_seats(self, machine_ids: Iterable[int]) -> None:
        """Saves a query for each machine, before runs are opened on many."""
        if missing := set(machine_ids) - self._seats.keys():
            self._seats |= {machine_id: set() for machine_id in missing}
            for machine_id, slot_index in taken_slot_indexes(missing):
                self._seats[machine_id].add(slot_index)

    def take_seat(self, machine_id: int) -> int:
        self.read_seats([machine_id])
        taken = self._seats[machine_id]
        slot_index = next(slot_index for slot_index in range(1, len(taken) + 2) if slot_index not in taken)
        taken.add(slot_index)
        return slot_index

    def open_run(self, job: Job, run: Run) -> None:
        job.run = run
        self._new_runs.append((job, run))
        self._topics.add(signals.orders_for(run.machine_id))

    def reopen_run(self, job: Job, run: Run, **columns: Any) -> None:
        self._runs[run.id] = job.run = run
        self.change_run(run, ended_at=None, ending="", **columns)
        self.change(job, run_id=run.id)

    def close_run(self, job: Job, run: Run, **columns: Any) -> None:
        self.change_run(run, **columns)
        job.run = None
        self.change(job, run_id=None)

    def wake(self, task: str) -> None:
        self._tasks.add(task)

    def leave_unannounced(self, topic: str) -> None:
        self._topics.discard(topic)

    def flush(self) -> None:
        """Write what has changed so far, so that queries in this transaction see it."""
        for ended in (True, False):  # a seat is left before it is taken
            changes = {key: it for key, it in self._run_changes.items() if ("ended_at" in it) == ended}
            db.update(Run, changes)
        create([run for _, run in self._new_runs])
        for job, run in self._new_runs:
            self._runs[run.id] = run
            self.change(job, run_id=run.id)
        for columns in self._job_changes.values():
            for name in ("attributes", "holds_by_code"):
                if name in columns:
                    columns[name] = db.as_json(columns[name])
        self._write_jobs()
        self._write_events()
        self._write_totals()
        dag_marks.note_changes(self._moved.values())
        if self._job_changes or self._events:
            signals.announce(*self._topics, signals.JOBS)
        if self._job_changes and site_has_rules():
            self.wake(signals.APPLY_POLICY)
        for task in self._tasks:
            signals.wake(task)
        self._start_afresh()

    def _write_jobs(self) -> None:
        singly: dict[int, dict[str, Any]] = {}
        for key, columns in self._job_changes.items():
            keys = [key, *self._twins.get(key, ())]
            if len(keys) >= _MANY_TWINS:
                db.update_alike(Job, keys, columns, _NEXT_VERSION)
            else:
                singly |= dict.fromkeys(keys, columns)
        db.update(Job, singly, _NEXT_VERSION)

    def _write_events(self) -> None:
        for many, events in groupby(self._events, lambda it: len(self._twins.get(it[2], ())) >= _MANY_TWINS):
            if not many:
                db.insert(Event, _EVENT_COLUMNS, self._with_twins(events))
                continue
            for event in events:
                shared = dict(zip(_EVENT_COLUMNS, event, strict=True))
                first = shared.pop("job_id")
                db.insert_alike(Event, "job_id", [first, *self._twins[first]], shared)
        if self._events and _events_log.isEnabledFor(logging.INFO):
            transaction.on_commit(partial(_log, self._with_twins(self._events)))

    def _with_twins(self, events: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        return [
            (at, kind, key, *rest)
            for at, kind, first, *rest in events
            for key in (first, *self._twins.get(first, ()))
        ]

    def _write_totals(self) -> None:
        if not self._totals:
            return
        changes: dict[int, dict[str, Any]] = {}
        for submission in by_id(Submission, self._totals).values():
            steps = self._totals[submission.id]
            columns = {name: getattr(submission, name) + steps[name] for name in sorted(steps)}
            submission.__dict__.update(columns)
            finished_at = None if submission.unfinished else submission.finished_at or self.now
            changes[submission.id] = columns | {"finished_at": finished_at}
        db.update(Submission, changes)


@contextmanager
def open_ledger(actor: str) -> Iterator[Ledger]:
    with db.writing():
        ledger = Ledger(actor)
        yield ledger
        ledger.flush()
