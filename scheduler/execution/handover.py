"""Passing a slot from a run that ends to the next run, in one transaction and with no negotiation cycle."""

from __future__ import annotations

from collections import defaultdict

import msgspec

from caraway.protocol import Ended
from scheduler import db, signals
from scheduler.compiled_queries.execution import valid_permits
from scheduler.execution import endings, faults, prefetch
from scheduler.execution.blame import Blamer
from scheduler.execution.permits import Permit
from scheduler.execution.placement import next_jobs
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Machine, Run

_CLAIM_COLUMNS = (
    "slot_id", "auto_cluster_id", "slot_index", "host", "cpus", "memory_mb", "disk_kb", "resources",
    "devices", "limits", "user", "group", "weight", "machine_rank",
)  # fmt: skip


class Handover:
    """The slots of one machine that are freed, and taken again, in one transaction.

    End runs with `end_run`, then call `advance_queues`, and then `fill_slots` if new runs are wanted.
    """

    def __init__(self, ledger: Ledger, machine_id: int) -> None:
        self._ledger = ledger
        self.queues = prefetch.Queues(ledger, machine_id)
        self._last_ended: dict[int, Run] = {}  # by slot index
        self._successors: dict[int, Run] = {}  # the runs that have taken those slots since

    def _is_free(self, slot_index: int) -> bool:
        return slot_index in self._last_ended and slot_index not in self._successors

    def ensure_slot(self, job: Job, run: Run) -> bool:
        """For a run that the agent has begun: give it its slot if that is free. Returns whether it has it."""
        if run.is_prefetched and self._is_free(run.slot_index):
            self._start_prefetched(job, run)
        return not run.is_prefetched

    def end_run(self, job: Job, run: Run, report: Ended, blamer: Blamer | None = None) -> None:
        """End a run that has begun, or may have, and free its slot."""
        if run.is_prefetched:
            self._start_prefetched(job, run)
        endings.end_run(self._ledger, job, run, report, blamer)
        # A prefetched run that ends while another run still has the slot frees nothing
        had_slot = self._successors.get(run.slot_index) is run or not self.queues.was_dequeued(run)
        if had_slot:
            self._last_ended[run.slot_index] = run
            self._successors.pop(run.slot_index, None)

    def advance_queues(self) -> None:
        """Give each free slot to the first run of its prefetch queue, which the agent has begun by now."""
        for job, run in self.queues.heads(filter(self._is_free, self._last_ended)):
            self._start_prefetched(job, run)

    def _start_prefetched(self, job: Job, run: Run) -> None:
        started_at = self._ledger.now
        if self._is_free(run.slot_index):
            previous = self._last_ended[run.slot_index]
            started_at = previous.ended_at or started_at
            self._successors[run.slot_index] = run
        self.queues.start(job, run, started_at)

    def fill_slots(self, machine: Machine) -> list[Run]:
        """Under each auto-cluster's permit, give its next jobs the freed slots and their prefetch queues.

        A slot that is not filled is free as this transaction commits, and the negotiator is woken.
        Returns the new runs, each with its job and machine.
        """
        now = self._ledger.now
        if self.queues.any_withdrawn:
            self._ledger.flush()  # so that the withdrawn jobs are found before those that follow them
        ended_by_auto_cluster = self._eligible_runs(machine)
        permits = valid_permits(ended_by_auto_cluster, now) if ended_by_auto_cluster else ()
        new_runs = []
        for auto_cluster_id, terms, permit_ends_at, no_prefetch_until in permits:
            permit = msgspec.convert(terms, Permit)
            ended = ended_by_auto_cluster[auto_cluster_id]
            ended = [run for run in ended if run.slot_id not in permit.barred_slots]
            may_prefetch = prefetch.is_allowed(now, no_prefetch_until, permit_ends_at)
            new_runs += self._fill(machine, auto_cluster_id, permit, ended, may_prefetch)
        if len(self._successors) < len(self._last_ended):
            self._ledger.wake(signals.NEGOTIATE)
        return new_runs

    def _eligible_runs(self, machine: Machine) -> dict[int, list[Run]]:
        """By auto-cluster, the ended runs that another job may follow."""
        takes_jobs = machine.mode == Machine.Mode.ON and machine.connected and not machine.leaving
        if not takes_jobs or faults.in_force(machine, self._ledger.now):
            return {}
        by_auto_cluster = defaultdict(list)
        for slot_index, run in self._last_ended.items():
            latest = self._successors.get(slot_index, run)
            if not (run.doubted or run.stopping or latest.stopping):
                by_auto_cluster[run.auto_cluster_id].append(run)
        return by_auto_cluster

    def _fill(
        self, machine: Machine, auto_cluster_id: int, permit: Permit, ended: list[Run], may_prefetch: bool
    ) -> list[Run]:
        freed = [run for run in ended if self._is_free(run.slot_index)]
        vacancies = self.queues.vacancies(ended) if may_prefetch else []
        # An auto-cluster's last jobs are not prefetched. They stay for whichever slot is free first
        kept_back = len(ended) if vacancies else 0
        wanted = len(freed) + len(vacancies) + kept_back
        waiting = next_jobs(self._ledger, auto_cluster_id, wanted)
        jobs = [job for job in waiting if permit.covers(job.priority, job.id)]

        new_runs = []
        for previous, job in zip(freed, jobs, strict=False):
            run = self._run_after(previous, machine, job, position=0)
            self._successors[run.slot_index] = run
            lifecycle.start(self._ledger, job, run)
            new_runs.append(run)
        if len(jobs) == wanted and all(job.deadline is None for job in jobs):
            for vacancy, job in zip(vacancies, jobs[len(freed) :], strict=False):
                run = self._run_after(vacancy.last_ended, machine, job, vacancy.position)
                lifecycle.prefetch(self._ledger, job, run)
                new_runs.append(run)
        return new_runs

    def _run_after(self, previous: Run, machine: Machine, job: Job, position: int) -> Run:
        claim = {column: getattr(previous, column) for column in _CLAIM_COLUMNS}
        columns = claim | {"created_at": self._ledger.now, "position": position}
        return db.unsaved(Run, columns, job=job, machine=machine)
