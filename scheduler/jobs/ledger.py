"""The unit of work through which every job changes.

Inside `with open_ledger(actor) as ledger`, the caller is the pool's only writer. It loads jobs from the
ledger and passes them to the functions of `lifecycle`, which change them in memory. On leaving the block,
jobs, runs, events and totals are stored in one transaction, and pages, agents and tasks are signalled.

A Ledger has no public method that changes a job: those are in `writes`, which only the lifecycle may import.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from scheduler import db
from scheduler.compiled_queries.execution import taken_slot_indexes
from scheduler.db import by_id
from scheduler.jobs import equivalent_jobs
from scheduler.jobs.pending import PendingWrites
from scheduler.models import Cluster, Job, Run


def with_clusters(jobs: Iterable[Job], known: dict[int, Cluster] | None = None) -> list[Job]:
    """The jobs, each with its cluster attached. A join would parse the shared ad once for each job.

    `known` is a cache of clusters by id, to which the ones read here are added.
    """
    jobs = list(jobs)
    if known is None:
        known = {}
    if missing := {job.cluster_id for job in jobs} - known.keys():
        known |= by_id(Cluster, missing, "source")
    attach_cluster = Job._meta.get_field("cluster").set_cached_value
    for job in jobs:
        attach_cluster(job, known[job.cluster_id])
    return jobs


class Ledger:
    """The jobs and runs of one transaction, each loaded once, with their unsaved changes."""

    def __init__(self, actor: str) -> None:
        self.actor = actor
        """The user, machine or component that the next events are attributed to."""
        self.now = time.time()
        """The time of every change in the transaction."""
        self._jobs: dict[int, Job] = {}
        self._runs: dict[int, Run] = {}
        self._clusters: dict[int, Cluster] = {}
        self._slot_indexes: dict[int, set[int]] = {}
        self._pending = PendingWrites(equivalents={})

    def load(self, jobs: Iterable[Job]) -> list[Job]:
        """The jobs, with their clusters and open runs. One that is already loaded keeps its changes."""
        loaded = with_clusters((self._jobs.setdefault(job.id, job) for job in jobs), self._clusters)
        if missing := {job.run_id for job in loaded if job.run_id} - self._runs.keys():
            self._runs |= by_id(Run, missing)
        for job in loaded:
            if job.run_id:
                job.run = self._runs[job.run_id]
        return loaded

    def load_representatives(self, keys: list[int]) -> list[Job]:
        """Load one job of each set of equivalent jobs. Whatever is done to it is stored for the whole set.

        Only for a hold, a release or a removal: see `equivalent_jobs`.
        """
        equivalents = self._pending.equivalents = equivalent_jobs.among(set(keys))
        representatives = set(keys).difference(*equivalents.values())
        return self.load(by_id(Job, representatives).values())

    def jobs_represented(self, job: Job) -> int:
        """How many jobs a change to this one applies to, itself included."""
        return 1 + len(self._pending.equivalents.get(job.id, ()))

    def load_runs(self, runs: Iterable[Run]) -> list[tuple[Job, Run]]:
        """Those of the runs that have not ended, each with its job."""
        found = [self._runs.setdefault(run.id, run) for run in runs if run.ended_at is None]
        self.load(by_id(Job, [run.job_id for run in found]).values())
        return [(self._jobs[run.job_id], run) for run in found if run.ended_at is None]

    def load_slot_indexes(self, machine_ids: Iterable[int]) -> None:
        """Read in one query which slot indexes are in use, before runs are started on many machines."""
        if missing := set(machine_ids) - self._slot_indexes.keys():
            self._slot_indexes |= {machine_id: set() for machine_id in missing}
            for machine_id, slot_index in taken_slot_indexes(missing):
                self._slot_indexes[machine_id].add(slot_index)

    def next_slot_index(self, machine_id: int) -> int:
        """The machine's lowest slot index that no open run has, and that this ledger has not given out."""
        self.load_slot_indexes([machine_id])
        taken = self._slot_indexes[machine_id]
        slot_index = next(index for index in count(1) if index not in taken)
        taken.add(slot_index)
        return slot_index

    def wake(self, task: str) -> None:
        """Wake a background task when the transaction commits."""
        self._pending.tasks.add(task)

    def skip_announcement(self, topic: str) -> None:
        """Do not announce the changes so far on this topic, because its listener already knows of them."""
        self._pending.topics.discard(topic)

    def flush(self) -> None:
        """Store what has changed so far, so that queries in this transaction see it."""
        pending = self._pending
        pending.store(self.now)
        for _, run in pending.new_runs:
            self._runs[run.id] = run
        self._pending = PendingWrites(pending.equivalents)


@contextmanager
def open_ledger(actor: str) -> Iterator[Ledger]:
    """Take the writer's lock and begin a transaction. An exception in the block discards every change."""
    with db.writing():
        ledger = Ledger(actor)
        yield ledger
        ledger.flush()
