"""Short jobs wait in line at the agent, so that a seat is not empty while the server hears of an exit.

A run in line claims nothing, and its job is idle. Agent and server keep one rule: when a seat's run ends, the
first of its line takes over the claim. The agent gives back a run that is recalled, or has waited too long.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import count
from operator import itemgetter
from typing import TypeVar

from scheduler import db, waits
from scheduler.compiled_queries.execution import prefetched_runs
from scheduler.db import by_id
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import AutoCluster, Job, Run

T = TypeVar("T")

AHEAD_SECONDS = 0.2  # of work, in each line
LONGEST = 8
PATIENCE_SECONDS = 1.0
RECALL_SECONDS = 8.0  # that a user's action waits for lines to come back, at most
_NO_LINES_SECONDS = 2.0


class Turnover:
    """The seats of one machine that change hands in one transaction."""

    def __init__(self, ledger: Ledger, machine_id: int) -> None:
        self._book, self._machine_id = ledger, machine_id
        self._left_line: set[int] = set()
        self.ended: dict[int, Run] = {}
        """By seat, the last run that ended there."""
        self.holders: dict[int, Run] = {}
        """The runs that have taken those seats since."""
        self.any_given_back = False

    @cached_property
    def _lines(self) -> dict[int, list[tuple[int, int]]]:
        lines = defaultdict(list)
        for slot_index, place, key in sorted(prefetched_runs(self._machine_id)):
            lines[slot_index].append((place, key))
        return lines

    def _line(self, slot_index: int) -> list[tuple[int, int]]:
        """The place and id of each run that still waits for it."""
        return [(place, key) for place, key in self._lines[slot_index] if key not in self._left_line]

    def is_free(self, slot_index: int) -> bool:
        return slot_index in self.ended and slot_index not in self.holders

    def give_seat(self, job: Job, run: Run) -> None:
        self._left_line.add(run.id)
        since = self._book.now
        if self.is_free(run.slot_index):
            since, self.holders[run.slot_index] = self.ended[run.slot_index].ended_at or since, run
        lifecycle.start_prefetched(self._book, job, run, max(since, run.created_at))

    def withdraw(self, job: Job, run: Run) -> None:
        self._left_line.add(run.id)
        self.any_given_back = True
        lifecycle.withdraw_prefetched(self._book, job, run)

    def vacate(self, run: Run) -> None:
        if self.holders.get(run.slot_index) is run or run.id not in self._left_line:
            self.ended[run.slot_index] = run
            self.holders.pop(run.slot_index, None)

    def move_up(self) -> None:
        """Give each free seat to the first of its line, which the agent has begun by now."""
        firsts = [
            line[0][1]
            for slot_index in self.ended
            if self.is_free(slot_index) and (line := self._line(slot_index))
        ]
        for job, run in self._book.load_runs(by_id(Run, firsts).values()):
            self.give_seat(job, run)

    def open_places(self, ended: list[Run]) -> list[tuple[Run, int]]:
        """Where more should wait, soonest first, going by how long each of these runs had its seat."""
        found = []
        for run in ended:
            line, seconds = self._line(run.slot_index), (run.ended_at or 0) - run.created_at
            length = min(int(AHEAD_SECONDS / max(seconds, 0.001)), LONGEST)
            places = count(line[-1][0] + 1 if line else 1)
            found += [(turn, next(places), run) for turn in range(len(line), length)]
        return [(run, place) for _, place, run in sorted(found, key=itemgetter(0))]


def out_of_line(
    actor: str, load: Callable[[Ledger], list[Job]], change: Callable[[Ledger, list[Job]], T]
) -> waits.Steps[T]:
    """Change the jobs that `load` gives, once the agents have given back the lines that they are in.

    Or a hold would meet whole lines of jobs that look idle and have run, and those would have to run again.
    """
    began = time.time()
    overdue = began - RECALL_SECONDS  # an older line's agent has been silent for as long as anyone waits
    waited = 0.0  # only the pauses count: while the database is slow, no agent's answer can be recorded
    while True:
        with open_ledger(actor) as ledger:
            jobs = load(ledger)
            auto_clusters = db.listed({job.run.auto_cluster_id for job in jobs if job.run})
            lined = Run.objects.in_line().filter(auto_cluster__in=auto_clusters, created_at__gt=overdue)
            awaited = lined.exclude(machine__connection="")
            if waited >= RECALL_SECONDS or not any(job.run for job in jobs) or not awaited.exists():
                return change(ledger, jobs)
            until = (
                ledger.now + _NO_LINES_SECONDS + 2 * (ledger.now - began)
            )  # past the next look, however slow
            AutoCluster.objects.filter(id__in=auto_clusters).update(no_prefetch_until=until)
            lifecycle.recall_prefetched(Run.objects.filter(auto_cluster__in=auto_clusters))
        seconds = 0.03 + waited / 10
        yield waits.Pause(seconds)
        waited += seconds
