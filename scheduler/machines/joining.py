"""Adding a machine to the pool, and taking its agent in each time that it connects."""

from __future__ import annotations

import secrets
from typing import Any

import msgspec
from django.core.exceptions import ValidationError

from scheduler import database, protocol, signals
from scheduler.errors import BadInput, Conflict, NotAllowed
from scheduler.jobs.ledger import ledger
from scheduler.machines import leases
from scheduler.machines.layout import apply_layout
from scheduler.machines.reports import abandon
from scheduler.models import Machine, Run, Token


def enrol(name: str, **fields: Any) -> tuple[Machine, str]:
    """A new machine, and the secret with which its agent joins."""
    machine = Machine(name=name, **fields)
    with database.writing():
        if Machine.objects.filter(name__iexact=name).exists():
            raise Conflict(f"There is already a machine named {name}.")
        try:
            machine.clean_fields(exclude=["hardware", "accounts", "last_contact", "lease_ends_at"])
        except ValidationError:
            raise BadInput(
                "A machine's name is made of letters, digits, dots, - and _. It and its FileSystemDomain may "
                "each have at most 200 characters."
            ) from None
        machine.save()
        return machine, Token.objects.issue(name=f"agent of {name}"[:100], machine=machine)[1]


def agent_token(secret: str) -> Token:
    token = Token.objects.with_secret(secret).filter(machine__isnull=False).first()
    if token is None:
        raise NotAllowed("its token is not a machine's, or was revoked.")
    return token


def join(machine_id: int, hello: protocol.Hello) -> Machine:
    """Make this connection the machine's only one, and compare the two sides' runs.

    Raises NotAllowed if the agent need not try again, and Conflict if it should.
    """
    protocol.require_version(hello.protocol)
    terms = leases.terms()
    with ledger("") as book:
        machine = Machine.objects.get(id=machine_id)
        book.actor = machine.name
        runs = Run.objects.open().filter(machine=machine)
        if machine.instance != hello.instance and (machine.connected or runs.exists()):
            raise Conflict("another agent is using its token, or left jobs whose lease has yet to end.")
        machine.instance, machine.version = hello.instance, hello.version
        machine.hardware = msgspec.to_builtins(hello.hardware)
        machine.accounts = msgspec.to_builtins(hello.accounts)
        machine.connection, machine.leaving, machine.lost = secrets.token_hex(16), False, False
        machine.last_contact = book.now
        machine.lease_ends_at = max(machine.lease_ends_at or 0, book.now + terms.lease_seconds)
        machine.save()
        known = set(hello.runs)
        started = runs.filter(started_at__isnull=False).values_list("id", flat=True)
        if missing := set(started) - known:
            abandon(
                book, book.load_runs(runs.filter(id__in=missing)), f"The agent on {machine.name} restarted."
            )
        apply_layout(machine)
        signals.announce(signals.MACHINES, signals.orders_for(machine.id))
        book.wake(signals.NEGOTIATE)
    return machine
