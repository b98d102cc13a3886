"""The orders for an agent: the difference between its runs in the database and what it has been told.

Orders are derived and never queued, so none is lost with a connection. A new order about a run is a column of
Run and of `RunOrder`, a field of `protocol.Orders`, and a comparison here.
"""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable, Sequence

from caraway import protocol
from scheduler.compiled_queries.execution import RunOrder
from scheduler.db import by_id
from scheduler.execution.interactive import may_run_again, warnings_for
from scheduler.execution.run_spec import run_specs, stop_signals
from scheduler.jobs.ledger import with_clusters
from scheduler.jobs.run_details import with_details
from scheduler.models import Job, Machine, Run

Order = Run.Order
_ENDING_ORDERS = (Order.STOP, Order.KILL, Order.RECALL)
_UNKNOWN = ""  # equals no order, so a run that the agent had before this connection is sent its order again


class SentOrders:
    """What one connection has told its agent. It begins with the runs that the agent listed in its Hello."""

    def __init__(self, run_ids: Iterable[int], settings: protocol.MachineSettings) -> None:
        self._settings = settings
        self._last_order = dict.fromkeys(run_ids, _UNKNOWN)  # for each run that the agent has
        self._checks: set[tuple[int, float]] = set()  # sent, and not yet answered
        self._discards: set[int] = set()
        self.next_due = math.inf
        """When the next deferred run is to be sent."""

    @property
    def run_ids(self) -> Collection[int]:
        """The runs that the agent has."""
        return self._last_order.keys()

    def forget(self, run_id: int) -> None:
        """For a run that the agent has reported as ended."""
        self._last_order.pop(run_id, None)

    def new_settings(self, machine: Machine) -> protocol.MachineSettings | None:
        """The machine's settings if the agent has others, which then count as sent."""
        settings = machine.agent_settings
        if settings == self._settings:
            return None
        self._settings = settings
        return settings

    def given_up(self, wanted: Sequence[RunOrder]) -> list[int]:
        """The runs that the agent has, and that have ended in the database."""
        return sorted(self._last_order.keys() - {run.id for run in wanted})

    def difference(
        self, wanted: Sequence[RunOrder], new_runs: Sequence[Run]
    ) -> tuple[protocol.Orders | None, list[int]]:
        """Return the orders that bring the agent up to `wanted`, and count them as sent.

        Also returns the ids of the runs that will never be sent, which the caller must end.
        `new_runs` are those that this connection has just committed, which need not be read again.
        """
        now = time.time()
        orders = protocol.Orders()
        for run_id in self.given_up(wanted):
            orders.kill.append(run_id)
            orders.discard.append(run_id)
            self.forget(run_id)
        wanted = sorted(wanted)
        any_changed = self._add_changes(orders, wanted)
        loaded = {run.id: run for run in new_runs}
        to_start, unsendable = self._sort_unsent(wanted, loaded.keys(), now)
        if to_start:
            self._add_starts(orders, to_start, loaded, now)
        self._add_checks_and_discards(orders, wanted)
        has_any = any_changed or orders.start or orders.check or orders.discard
        return (orders if has_any else None), unsendable

    def _add_changes(self, orders: protocol.Orders, wanted: Sequence[RunOrder]) -> bool:
        """Add each new order for a run that the agent has, and return whether there was one."""
        changed = [run for run in wanted if self._last_order.get(run.id, run.order) != run.order]
        if not changed:
            return False
        lists: dict[str, list[int]] = {
            Order.RUN: orders.resume,
            Order.SUSPEND: orders.suspend,
            Order.STOP: orders.stop,
            Order.KILL: orders.kill,
            Order.RECALL: orders.recall,
        }
        for run in changed:
            lists[run.order].append(run.id)
            self._last_order[run.id] = run.order
        if orders.stop:
            jobs = with_clusters(Job.objects.filter(run__in=orders.stop))
            orders.signals = stop_signals(jobs)
            orders.resumable = [job.run_id for job in jobs if job.run_id and may_run_again(job)]
        return True

    def _sort_unsent(
        self, wanted: Sequence[RunOrder], just_committed: Collection[int], now: float
    ) -> tuple[list[int], list[int]]:
        """Of the runs that the agent lacks, the ids of those to start now, and of those never to be sent."""
        to_start, unsendable = [], []
        suspended_slots = set()
        self.next_due = math.inf
        for run in wanted:
            if run.id in self._last_order:
                continue
            # A prefetched run is sent as it is committed, while its permit holds, or never. Nor is it sent
            # if the run ahead of it is suspended and unsent, since the agent would start it at once
            is_stale_prefetch = run.position > 0 and (
                run.id not in just_committed or run.slot_index in suspended_slots
            )
            if run.order in _ENDING_ORDERS or is_stale_prefetch:
                unsendable.append(run.id)
            elif run.not_before > now:
                self.next_due = min(self.next_due, run.not_before)
            elif run.order == Order.RUN:
                to_start.append(run.id)
            else:
                suspended_slots.add(run.slot_index)
        return to_start, unsendable

    def _add_starts(
        self, orders: protocol.Orders, run_ids: list[int], loaded: dict[int, Run], now: float
    ) -> None:
        found = loaded | by_id(Run, set(run_ids) - loaded.keys())
        runs = with_details([found[run_id] for run_id in sorted(run_ids)])
        # The sweep holds a job that has missed its deferral window
        runs = [run for run in runs if (run.job.deadline or math.inf) >= now]
        orders.start = run_specs(runs)
        if runs:  # so that no run starts under older settings than it was matched under
            orders.settings = self.new_settings(runs[0].machine)
        self._last_order |= {run.id: Order.RUN.value for run in runs}

    def _add_checks_and_discards(self, orders: protocol.Orders, wanted: Sequence[RunOrder]) -> None:
        at_agent = [run for run in wanted if run.id in self._last_order]
        checks = {(run.id, run.checked_at) for run in at_agent if run.checked_at is not None}
        discards = {run.id for run in at_agent if run.discarded}
        orders.check += sorted(run_id for run_id, _ in checks - self._checks)
        if orders.check:
            orders.warnings = warnings_for(orders.check)
        orders.discard += sorted(discards - self._discards)
        self._checks = checks
        self._discards = discards
