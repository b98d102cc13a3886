"""Prefetching: short jobs are sent to the agent ahead of time, so that no slot waits for the server.

Each slot index of a machine has a prefetch queue. A run in it has a `position` from 1, claims nothing, and
its job is idle. Agent and server keep one rule: when the run that has a slot ends, the first of its queue
takes over its claim. The agent gives back a prefetched run that is recalled, or that has waited too long.

handover.py fills and advances the queues. What that does to a job is in jobs/lifecycle/prefetched.py.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple, TypeVar

from caraway.protocol import Ended, Ending
from scheduler import db, waits
from scheduler.compiled_queries.execution import prefetched_runs
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import AutoCluster, Job, Run

T = TypeVar("T")

QUEUE_SECONDS = 0.2
"""A queue holds about this much work, so a job that takes longer is not prefetched."""
LONGEST_QUEUE = 8
PATIENCE_SECONDS = 1.0
"""How long an agent keeps a prefetched run waiting before it gives the run back."""
RECALL_SECONDS = 8.0
"""The longest that a user's action waits for agents to give prefetched runs back."""
_SUSPENSION_SECONDS = 2.0  # in which nothing more is prefetched after a recall, at the least


def is_allowed(now: float, suspended_until: float, permit_ends_at: float) -> bool:
    """Whether an auto-cluster may prefetch. Its permit must last for as long as a run may wait."""
    return suspended_until <= now < permit_ends_at - PATIENCE_SECONDS


def patience_seconds(run: Run) -> float:
    """How long the agent may keep the run waiting for its slot. 0 tells it to start the run at once."""
    return PATIENCE_SECONDS if run.is_prefetched else 0


def was_given_back(run: Run, report: Ended) -> bool:
    """Whether a prefetched run ended without having begun. One that is LOST may have begun unreported."""
    return run.is_prefetched and report.duration is None and report.ending == Ending.STOPPED


class _Entry(NamedTuple):
    position: int
    run_id: int


class Vacancy(NamedTuple):
    """Room for one more run in a prefetch queue."""

    runs_ahead: int
    position: int
    last_ended: Run
    """The run that last ended on the slot, whose claim a prefetched run copies."""


class Queues:
    """One machine's prefetch queues in one transaction. They are read on first use, in one query."""

    def __init__(self, ledger: Ledger, machine_id: int) -> None:
        self._ledger = ledger
        self._machine_id = machine_id
        self._dequeued: set[int] = set()
        self.any_withdrawn = False

    @cached_property
    def _stored(self) -> defaultdict[int, list[_Entry]]:
        queues = defaultdict(list)
        for slot_index, position, run_id in sorted(prefetched_runs(self._machine_id)):
            queues[slot_index].append(_Entry(position, run_id))
        return queues

    def _queue(self, slot_index: int) -> list[_Entry]:
        return [entry for entry in self._stored[slot_index] if entry.run_id not in self._dequeued]

    def start(self, job: Job, run: Run, at: float) -> None:
        """Take a run out of its queue, as having begun at that time."""
        self._dequeued.add(run.id)
        lifecycle.start_prefetched(self._ledger, job, run, max(at, run.created_at))

    def withdraw(self, job: Job, run: Run) -> None:
        """Take a run out of its queue and end it, as never having begun."""
        self._dequeued.add(run.id)
        self.any_withdrawn = True
        lifecycle.withdraw_prefetched(self._ledger, job, run)

    def was_dequeued(self, run: Run) -> bool:
        """Whether the run left a queue in this transaction."""
        return run.id in self._dequeued

    def heads(self, slot_indexes: Iterable[int]) -> list[tuple[Job, Run]]:
        """Load the first run of each of these slots' queues that has one."""
        run_ids = [queue[0].run_id for queue in map(self._queue, slot_indexes) if queue]
        return self._ledger.load_runs(db.by_id(Run, run_ids).values())

    def vacancies(self, ended: list[Run]) -> list[Vacancy]:
        """The room in the queues of these runs' slots, with what would start soonest first.

        A queue's length is set by how long its last run had the slot.
        """
        found = []
        for run in ended:
            seconds = (run.ended_at or 0) - run.created_at
            length = min(int(QUEUE_SECONDS / max(seconds, 0.001)), LONGEST_QUEUE)
            queue = self._queue(run.slot_index)
            position = queue[-1].position if queue else 0
            for runs_ahead in range(len(queue), length):
                position += 1
                found.append(Vacancy(runs_ahead, position, run))
        return sorted(found, key=lambda vacancy: vacancy.runs_ahead)


def change_after_recall(
    actor: str, load: Callable[[Ledger], list[Job]], change: Callable[[Ledger, list[Job]], T]
) -> waits.Steps[T]:
    """Call `change` on the jobs that `load` gives, once their auto-clusters' prefetched runs are back.

    A prefetched job looks idle and may already have run. Holding it at once would make it run again.
    `load` is called once in each transaction, and `change` in the last one. Agents that do not answer within
    RECALL_SECONDS are not waited for.
    """
    began = time.time()
    waited = 0.0  # only the pauses count: while the database is slow, no agent's answer can be recorded
    while True:
        with open_ledger(actor) as ledger:
            jobs = load(ledger)
            auto_cluster_ids = {job.run.auto_cluster_id for job in jobs if job.run}
            if waited >= RECALL_SECONDS or not _any_awaited(auto_cluster_ids, began):
                return change(ledger, jobs)
            # Long enough to outlast the next pass of this loop, however slow the passes have been
            suspended_until = ledger.now + _SUSPENSION_SECONDS + 2 * (ledger.now - began)
            listed = db.listed(auto_cluster_ids)
            AutoCluster.objects.filter(id__in=listed).update(no_prefetch_until=suspended_until)
            lifecycle.recall_prefetched(Run.objects.filter(auto_cluster__in=listed))
        seconds = 0.03 + waited / 10
        yield waits.Pause(seconds)
        waited += seconds


def _any_awaited(auto_cluster_ids: set[int], began: float) -> bool:
    """Whether an agent that may yet answer has a prefetched run of these auto-clusters."""
    if not auto_cluster_ids:
        return False
    runs = Run.objects.prefetched().filter(auto_cluster__in=db.listed(auto_cluster_ids))
    # The agent of an older run has already been silent for as long as anyone waits
    recent = runs.filter(created_at__gt=began - RECALL_SECONDS)
    return recent.exclude(machine__connection="").exists()
