"""What the server keeps for one connection of an agent. The socket is in console/live/agents.py."""

from __future__ import annotations

import time
from collections.abc import Sequence

import msgspec

from caraway import protocol
from caraway.errors import CarawayError, Conflict
from scheduler import db, signals
from scheduler.compiled_queries.execution import RunOrder, run_orders
from scheduler.db import by_id
from scheduler.execution import faults, health, leases, log_errors, registration, reports
from scheduler.execution.orders import SentOrders
from scheduler.execution.slot_layout import apply_layout
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Machine, Run, Token

_GIVEN_UP = "this connection was given up."


class Session:
    """Its methods are called one at a time. They raise Conflict once a newer connection has taken over."""

    def __init__(self, joined: registration.Joined, hello: protocol.Hello, terms: leases.Terms) -> None:
        self.machine = joined.machine
        self.token_id = joined.token_id
        self._machine_if_current = Machine.objects.filter(
            id=self.machine.id, connection=self.machine.connection
        )
        self._runs = Run.objects.unended().filter(machine=self.machine)
        given_up = sorted(set(hello.runs) - joined.unended_runs)
        self.welcome = protocol.Welcome(
            name=self.machine.name,
            given_up=given_up,
            pool=joined.pool,
            settings=self.machine.agent_settings,
            **terms._asdict(),
        )
        self.log_cursor = hello.log_cursor if hello.pool in ("", joined.pool) else (0, 0)

        self._sent = SentOrders(hello.runs, self.welcome.settings)

    @property
    def next_due(self) -> float:
        """When `orders` is next to be called even if nothing changes, for a deferred run."""
        return self._sent.next_due

    def orders(self, new_runs: Sequence[Run] = ()) -> protocol.Orders | None:
        """Return what the agent has yet to be told, which the caller must send."""
        wanted = list(map(RunOrder._make, run_orders(self.machine.id, self.machine.connection)))
        # A replaced connection reads no runs, and must not take that as a reason to kill them all
        if self._sent.given_up(wanted) and not self._machine_if_current.exists():
            raise Conflict(_GIVEN_UP)
        orders, unsendable = self._sent.difference(wanted, new_runs)
        if unsendable:
            self._abandon_unsent(unsendable)
        return orders

    def new_settings(self) -> protocol.Orders | None:
        """Return the machine's settings if they have changed, which the caller must send."""
        machine = self._machine_if_current.only("settings").first()
        settings = self._sent.new_settings(machine) if machine else None
        return protocol.Orders(settings=settings) if settings else None

    def _abandon_unsent(self, run_ids: list[int]) -> None:
        with open_ledger(self.machine.name) as ledger:
            if self._machine_if_current.exists():
                runs = ledger.load_runs(self._runs.filter(id__in=run_ids))
                reports.abandon(ledger, runs, reason="", unsent=True)

    def record(self, batch: protocol.Reports) -> protocol.Orders | None:
        """Commit the reports, and return the orders that follow from them."""
        new_runs = reports.record(self.machine.id, batch, self.machine.connection)
        for report in batch.items:
            if isinstance(report, protocol.Ended):
                self._sent.forget(report.run)
        return self.orders(new_runs)

    def set_capabilities(self, capabilities: dict[str, protocol.Capability]) -> None:
        """Record what the machine can run, and put it in its slots' ads."""
        with open_ledger(self.machine.name) as ledger:
            machine = self._machine_if_current.first()
            if machine is None:
                raise Conflict(_GIVEN_UP)
            machine.hardware["capabilities"] = msgspec.to_builtins(capabilities)
            machine.save(update_fields=["hardware"])
            apply_layout(machine)
            signals.announce(signals.MACHINES)
            ledger.wake(signals.NEGOTIATE)

    def close(self, said_goodbye: bool) -> None:
        """Mark the machine as disconnected, and end the runs that its agent cannot have.

        Without a goodbye, the runs that the agent was sent stay its own until the lease ends.
        """
        with open_ledger(self.machine.name) as ledger:
            if not self._machine_if_current.exists():
                return
            runs = self._runs.all()
            if said_goodbye:
                self._machine_if_current.update(lease_ends_at=None)
            else:
                runs = runs.exclude(id__in=db.listed(self._sent.run_ids))
            reason = f"{self.machine.name} left the pool."
            reports.abandon(ledger, ledger.load_runs(runs), reason, unsent=True)
            self._machine_if_current.update(connection="")
            signals.announce(signals.MACHINES)
            ledger.wake(signals.NEGOTIATE)


def open_all(arrivals: Sequence[tuple[str, protocol.Hello]]) -> list[Session | CarawayError]:
    """For each token's secret and Hello, return a session or the error to disconnect with."""
    terms = leases.terms()
    answers = registration.join_all(arrivals, terms)
    return [
        answer if isinstance(answer, CarawayError) else Session(answer, hello, terms)
        for answer, (_, hello) in zip(answers, arrivals, strict=True)
    ]


def renew_all(
    heartbeats: Sequence[tuple[Session, protocol.Heartbeat]],
) -> list[protocol.Renewed | CarawayError]:
    """Record many heartbeats in one commit. Each gets its answer, or an error to disconnect with."""
    terms = leases.terms()
    tokens = Token.objects.usable().filter(id__in=db.listed(session.token_id for session, _ in heartbeats))
    usable_token_ids = set(tokens.values_list("id", flat=True))
    answers: list[protocol.Renewed | CarawayError] = []
    changes = {}
    with db.writing():
        now = time.time()
        machines = by_id(Machine, [session.machine.id for session, _ in heartbeats], "hardware", "accounts")
        for session, heartbeat in heartbeats:
            machine = machines.get(session.machine.id)
            if session.token_id not in usable_token_ids:
                answers.append(registration.token_error(Token.objects.filter(id=session.token_id)))
            elif machine is None or machine.connection != session.machine.connection:
                answers.append(Conflict(_GIVEN_UP))
            elif machine.is_access_point != session.machine.is_access_point:  # so it connects afresh
                answers.append(Conflict("an admin has changed whether it is an access point."))
            else:
                # A lease is never shortened: the agent may miss this answer, and go by the one before
                lease_ends_at = max(machine.lease_ends_at or 0, now + terms.lease_seconds)
                changes[machine.id] = {
                    "last_contact": now,
                    "renewed_at": now,
                    "lease_ends_at": lease_ends_at,
                    "load": heartbeat.load,
                }
                error = heartbeat.scratch_error or health.error_of(machine, heartbeat.health)
                faults.note_self_check(machine, error, now)
                log_errors.note(machine, heartbeat.log_errors)
                answers.append(protocol.Renewed(sent=heartbeat.sent, **terms._asdict()))
        db.update(Machine, changes)
    return answers
