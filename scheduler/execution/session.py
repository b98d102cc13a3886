"""What the server keeps for one connection of an agent. The socket is in console/live/agents.py."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from caraway import protocol
from caraway.errors import CarawayError, Conflict
from scheduler import db, signals
from scheduler.compiled_queries.execution import RunOrder, run_orders
from scheduler.db import by_id
from scheduler.execution import faults, leases, log_errors, registration, reports
from scheduler.execution.run_spec import run_specs, stop_signals
from scheduler.jobs.ledger import open_ledger, with_clusters
from scheduler.jobs.run_details import with_details
from scheduler.models import Job, Machine, Run, Token

Order = Run.Order
_UNWANTED = (Order.STOP, Order.KILL, Order.RECALL)
_GIVEN_UP = "this connection was given up."


class Session:
    """Its methods are called one at a time. They raise Conflict once a newer connection has taken over."""

    def __init__(self, joined: registration.Joined, hello: protocol.Hello, terms: leases.Terms) -> None:
        self.machine, self.token_id = joined.machine, joined.token_id
        self.next_due = math.inf
        """When a deferred run is to be sent."""
        self._mine = Machine.objects.filter(id=self.machine.id, connection=self.machine.connection)
        self._runs = Run.objects.unended().filter(machine=self.machine)
        self._keeps_lines = hello.keeps_lines
        given_up = sorted(set(hello.runs) - joined.unended_runs)
        self.welcome = protocol.Welcome(
            name=self.machine.name,
            given_up=given_up,
            takes_resolved=True,
            pool=joined.pool,
            **terms._asdict(),
        )
        self.log_cursor = hello.log_cursor if hello.pool in ("", joined.pool) else (0, 0)
        # The last order given for each run that the agent has. An empty one means: say it again.
        self._told: dict[int, str] = dict.fromkeys(hello.runs, "")
        self._checks: set[tuple[int, float]] = set()  # that were sent, and are still awaited
        self._discards: set[int] = set()

    def orders(self, at_hand: Sequence[Run] = ()) -> protocol.Orders | None:
        """What the agent has yet to be told. Runs that were just committed need not be read again."""
        now, orders = time.time(), protocol.Orders()
        wanted = list(map(RunOrder._make, run_orders(self.machine.id, self.machine.connection)))
        if gone := self._told.keys() - {run.id for run in wanted}:
            self._require_current()
            orders.kill += sorted(gone)  # the server has given these up
            orders.discard += orders.kill
            self._told = {key: order for key, order in self._told.items() if key not in gone}
        lists = {"run": orders.resume, "suspend": orders.suspend, "stop": orders.stop, "kill": orders.kill}
        lists["recall"] = orders.recall
        fresh = {run.id: run for run in at_hand}  # a line is sent at once, while its permit holds, or never
        new, unsent, kept_back, self.next_due = [], [], set(), math.inf
        for place, slot_index, key, order, not_before, *_ in sorted(wanted):
            if key in self._told:
                if self._told[key] != order:
                    lists[order].append(key)
                    self._told[key] = order
            elif order in _UNWANTED or (place and (key not in fresh or slot_index in kept_back)):
                unsent.append(key)
            elif not_before > now:
                self.next_due = min(self.next_due, not_before)
            elif order == Order.RUN:
                new.append(key)
            else:
                kept_back.add(slot_index)  # its line would find the seat empty
        if orders.stop:
            orders.signals = stop_signals(with_clusters(Job.objects.filter(run__in=orders.stop)))
        if unsent:
            self._abandon(unsent, "")
        if new:
            found = fresh | by_id(Run, set(new) - fresh.keys())
            runs = with_details([found[key] for key in sorted(new)])
            runs = [run for run in runs if (run.job.deadline or math.inf) >= now]
            orders.start = run_specs(runs)
            self._told |= {run.id: Order.RUN.value for run in runs}
        self._add_checks_and_discards(orders, wanted)
        return orders if orders.start or orders.check or orders.discard or any(lists.values()) else None

    def _add_checks_and_discards(self, orders: protocol.Orders, wanted: list[RunOrder]) -> None:
        told = [run for run in wanted if run.id in self._told]
        checks = {(run.id, run.checked_at) for run in told if run.checked_at is not None}
        discards = {run.id for run in told if run.discarded}
        orders.check += sorted(key for key, _ in checks - self._checks)
        orders.discard += sorted(discards - self._discards)
        self._checks, self._discards = checks, discards

    def _abandon(self, keys: list[int], why: str) -> None:
        """End runs that the agent was never told of."""
        with open_ledger(self.machine.name) as ledger:
            if self._mine.exists():
                reports.abandon(ledger, ledger.load_runs(self._runs.filter(id__in=keys)), why, unsent=True)

    def record(self, batch: protocol.Reports) -> protocol.Orders | None:
        """Commit the reports, and give the orders that follow from them."""
        handed = reports.record(self.machine.id, batch, self.machine.connection, self._keeps_lines)
        for report in batch.items:
            if isinstance(report, protocol.Ended):
                self._told.pop(report.run, None)
        return self.orders(handed)

    def _require_current(self) -> None:
        if not self._mine.exists():
            raise Conflict(_GIVEN_UP)

    def close(self, said_goodbye: bool) -> None:
        """Without a goodbye, the runs that the agent may have stay its own until the lease ends."""
        with open_ledger(self.machine.name) as ledger:
            if not self._mine.exists():
                return
            runs = self._runs.all()
            if said_goodbye:
                self._mine.update(lease_ends_at=None)
            else:
                runs = runs.exclude(id__in=db.listed(self._told))
            reports.abandon(
                ledger, ledger.load_runs(runs), f"{self.machine.name} left the pool.", unsent=True
            )
            self._mine.update(connection="")
            signals.announce(signals.MACHINES)
            ledger.wake(signals.NEGOTIATE)


def open_all(arrivals: Sequence[tuple[str, protocol.Hello]]) -> list[Session | CarawayError]:
    """For each token's secret and Hello, a session or the reason to hang up."""
    terms = leases.terms()
    return [
        answer if isinstance(answer, CarawayError) else Session(answer, hello, terms)
        for answer, (_, hello) in zip(registration.join_all(arrivals, terms), arrivals, strict=True)
    ]


def renew_all(beats: Sequence[tuple[Session, protocol.Heartbeat]]) -> list[protocol.Renewed | CarawayError]:
    """Many machines' heartbeats in one commit. Each gets its answer, or the reason to hang up."""
    terms, answers, changes = leases.terms(), list[protocol.Renewed | CarawayError](), {}
    tokens = Token.objects.usable().filter(id__in=db.listed(each.token_id for each, _ in beats))
    usable = set(tokens.values_list("id", flat=True))
    with db.writing():
        now = time.time()
        machines = by_id(Machine, [each.machine.id for each, _ in beats], "hardware", "accounts")
        for session, heartbeat in beats:
            machine = machines.get(session.machine.id)
            if session.token_id not in usable:
                answers.append(registration.refusal_of(Token.objects.filter(id=session.token_id)))
            elif machine is None or machine.connection != session.machine.connection:
                answers.append(Conflict(_GIVEN_UP))
            elif machine.is_access_point != session.machine.is_access_point:  # so it connects afresh
                answers.append(Conflict("an admin has changed whether it is an access point."))
            else:
                # Never shortened: the agent may not hear this answer, and go by the last
                lease = max(machine.lease_ends_at or 0, now + terms.lease_seconds)
                changes[machine.id] = {
                    "last_contact": now,
                    "renewed_at": now,
                    "lease_ends_at": lease,
                    "load": heartbeat.load,
                }
                faults.note_self_check(machine, heartbeat.scratch_error, now)
                log_errors.note(machine, heartbeat.log_troubles)
                answers.append(protocol.Renewed(sent=heartbeat.sent, **terms._asdict()))
        db.update(Machine, changes)
    return answers
