"""Adding a machine to the pool, and admitting its agent each time that it connects."""

from __future__ import annotations

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple

import msgspec
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from caraway import protocol
from caraway.errors import BadInput, CarawayError, Conflict, NotAllowed
from scheduler import db, signals, standby
from scheduler.accounts.tokens import revoke
from scheduler.config import identity
from scheduler.db import by_id, sequences
from scheduler.execution import health, late_results, leases
from scheduler.execution.reports import abandon
from scheduler.execution.slot_layout import apply_layout
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Drain, Machine, Run, Token

log = logging.getLogger(__name__)

_NO_TOKEN = "its token is not a machine's in this pool, or has expired."
_HIGHEST_RUN = 2**50  # far past any real id, and far short of the end of ids


class Revoked(NotAllowed):
    """The only refusal on which an agent kills its jobs. Only the pool that issued a token can give it."""

    def __init__(self) -> None:
        super().__init__("its token was revoked.")


def token_error(token: QuerySet[Token]) -> NotAllowed:
    """The error for a token that is not usable. An unknown one is not Revoked: the database may be wrong."""
    revoked = token.filter(machine__isnull=False, revoked_at__isnull=False)
    return Revoked() if revoked.exists() else NotAllowed(_NO_TOKEN)


def enrol(name: str, **fields: Any) -> tuple[Machine, str]:
    """Add a machine, and return it with the secret with which its agent joins."""
    machine = Machine(name=name, **fields)
    with db.writing():
        replace_namesake(machine)
        try:
            machine.clean_fields(exclude=[it.name for it in Machine._meta.fields if not it.editable])
        except ValidationError:
            raise BadInput(
                "A machine's name is made of letters, digits, dots, - and _. It and its FileSystemDomain may "
                "each have at most 200 characters."
            ) from None
        machine.save()
        _, secret = Token.objects.issue(name=f"agent of {name}"[:100], machine=machine)
    return machine, secret


def replace_namesake(new: Machine) -> None:
    """Have a new machine take the row of a removed one with its name, which the history refers to."""
    old = Machine.objects.filter(name__iexact=new.name).first()
    if old is None:
        return
    if old.removed_at is None:
        raise Conflict(f"There is already a machine named {new.name}.")
    if old.runs.unended().exists():
        raise Conflict(f"Jobs may still be running on the removed {old.name}, until their leases end.")
    revoke(old.tokens.all())
    old.tags.clear()
    Drain.objects.filter(machine=old).delete()
    new.id = old.id
    new.logged_through = old.logged_through


def machines_of(secrets: Sequence[str]) -> list[int | CarawayError]:
    """For each token's secret, the id of its machine or the error to refuse it with."""
    tokens = Token.objects.by_secret(secrets)
    answers: list[int | CarawayError] = []
    for secret in secrets:
        machine_id = tokens[secret].machine_id if secret in tokens else None
        answers.append(machine_id or token_error(Token.objects.issued_as(secret)))
    return answers


def record_join_error(machine_id: int, error: str) -> None:
    """Keep why a machine's agent is refused, for operators to see, until it joins.

    A refused agent dials again every few seconds, so only a new error is written and logged.
    """
    machine = Machine.objects.filter(id=machine_id).exclude(join_error=error)
    if name := machine.values_list("name", flat=True).first():
        log.warning("The agent of %s is refused: %s", name, error)
        with db.writing():
            machine.update(join_error=error)
            signals.announce(signals.MACHINES)


class Joined(NamedTuple):
    """An agent that has been admitted."""

    machine: Machine
    token_id: int
    unended_runs: set[int]
    pool: str


def join_all(
    arrivals: Sequence[tuple[str, protocol.Hello]], terms: leases.Terms
) -> list[Joined | CarawayError]:
    """Admit agents, each given as its token's secret and its Hello. Each replaces any earlier connection.

    After a restart all agents come at once, so many share a commit.
    One that is refused gets NotAllowed if it need not try again, and Conflict if it should.
    """
    tokens = Token.objects.filter(machine__isnull=False).by_secret(secret for secret, _ in arrivals)
    machine_ids = {token.machine_id for token in tokens.values() if token.machine_id}
    answers = list[Joined | CarawayError]()
    pool = identity.pool_id()
    _detect_rollback(hello for secret, hello in arrivals if secret in tokens and hello.pool == pool)
    is_copy = bool(standby.reason())
    with open_ledger("") as ledger:
        machines = by_id(Machine, machine_ids)
        runs = defaultdict[int, dict[int, float | None]](dict)  # by machine and run, when that started
        unended = Run.objects.unended().filter(machine__in=db.listed(machine_ids))
        for machine_id, run_id, started_at in unended.values_list("machine", "id", "started_at"):
            runs[machine_id][run_id] = started_at
        for secret, hello in arrivals:
            try:
                token = tokens.get(secret)
                if token is None or token.machine_id not in machines:
                    raise token_error(Token.objects.issued_as(secret))
                _require_same_pool(hello, pool)
                machine = machines[token.machine_id]
                if is_copy:
                    _require_known_runs(hello)
                _admit(ledger, machine, hello, runs[machine.id], terms.lease_seconds)
            except CarawayError as error:
                answers.append(error)
            else:
                answers.append(Joined(copy(machine), token.id, set(runs[machine.id]), pool))
        joined = {each.machine.id: each.machine for each in answers if isinstance(each, Joined)}
        if joined:
            db.update(Machine, {key: _changed_columns(machine) for key, machine in joined.items()})
            ledger.flush()  # so that the layout sees only the runs that are left
            apply_layout(*joined.values())
            for answer, (_, hello) in zip(answers, arrivals, strict=True):
                if isinstance(answer, Joined) and hello.just_started:
                    health.await_answer(joined[answer.machine.id], ledger.now)
            signals.announce(signals.MACHINES, *map(signals.orders_for, joined))
            ledger.wake(signals.NEGOTIATE)
    return answers


def _require_same_pool(hello: protocol.Hello, pool: str) -> None:
    """Refuse an agent that still has runs of another pool. One that has none may move."""
    if hello.runs and hello.pool not in ("", pool):
        raise NotAllowed(
            f"its folder holds jobs or results of pool {hello.pool}, and this is pool {pool}. "
            "Give it its own pool's address and token, or another --home."
        )


def _detect_rollback(hellos: Iterable[protocol.Hello]) -> None:
    """Put the pool on standby if an agent knows of a later run than the database does.

    When database and spool go back together, as with a snapshot of the server, only agents can tell.
    """
    newest = max((hello.newest_run for hello in hellos), default=0)
    if 0 < newest < _HIGHEST_RUN and newest > sequences.last_id(Run._meta.db_table):
        standby.begin("An agent knows of later runs than the database, which is a copy from", ids_seen=newest)


def _require_known_runs(hello: protocol.Hello) -> None:
    """On standby, refuse an agent with unknown runs. Joining would kill the original pool's jobs."""
    if Run.objects.filter(id__in=db.listed(hello.runs)).count() < len(set(hello.runs)):
        raise Conflict("it has runs that this restored copy of the pool lacks, and no admin has taken over.")


def _admit(
    ledger: Ledger, machine: Machine, hello: protocol.Hello, runs: dict[int, float | None], lease: float
) -> None:
    """Update the machine from its Hello, for the caller to save. Raises if the agent may not join.

    `runs` has the start time of each of the machine's unended runs, and is kept up to date.
    """
    if machine.instance != hello.instance and (machine.connected or runs):
        raise Conflict("another agent is using its token, or left jobs whose lease has yet to end.")
    ledger.actor = machine.name
    machine.instance = hello.instance
    machine.version = hello.version
    machine.hardware = msgspec.to_builtins(hello.hardware)
    machine.accounts = msgspec.to_builtins(hello.accounts)
    machine.connection = secrets.token_hex(16)
    machine.leaving = False
    machine.lost = False
    machine.removed_at = None
    machine.join_error = ""
    machine.last_contact = machine.renewed_at = ledger.now
    machine.lease_ends_at = max(machine.lease_ends_at or 0, ledger.now + lease)
    _reconcile_runs(ledger, machine, hello, runs)
    machine.in_doubt_since = None


def _reconcile_runs(
    ledger: Ledger, machine: Machine, hello: protocol.Hello, runs: dict[int, float | None]
) -> None:
    """End the runs that the agent has lost, and take back those that it finished after they were given up."""
    # A run is sent again only if it cannot have begun, or two attempts would share its id and its uploads.
    cannot_tell = hello.just_started or machine.in_doubt_since is not None
    maybe_begun = {run for run, started_at in runs.items() if cannot_tell or started_at is not None}
    missing = maybe_begun - set(hello.runs)
    abandon(ledger, ledger.load_runs(by_id(Run, missing).values()), f"The agent on {machine.name} restarted.")
    for run in missing:
        del runs[run]
    # In this transaction, before a negotiation cycle can give their jobs other runs
    late_results.take_results(ledger, machine.id, (it for it in hello.results if it.run not in runs))
    given_up = [it for it in hello.sending if it.run not in runs]
    for reopened in late_results.await_files(ledger, machine.id, given_up):
        runs[reopened.id] = reopened.started_at


def _changed_columns(machine: Machine) -> dict[str, Any]:
    plain = ("instance", "version", "connection", "leaving", "lost", "join_error")
    times = ("last_contact", "renewed_at", "lease_ends_at", "in_doubt_since", "removed_at")
    as_json = {name: db.as_json(getattr(machine, name)) for name in ("hardware", "accounts")}
    return {name: getattr(machine, name) for name in plain + times} | as_json
