"""Asking an agent to do something as a user: the server opens no user's path and runs no user's program.

An agent request is a row, so any process can send one, and it outlives a restart. It is delivered on each of
the machine's connections until it is answered, so an agent that dies before answering does it again.

A new kind of request is a member of `protocol.Request` and a handler in caraway/agent. Nothing here changes.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping

import msgspec
from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from caraway import protocol
from caraway.errors import CarawayError
from caraway.protocol import Answer, Request
from scheduler import db, signals, waits
from scheduler.accounts import keys
from scheduler.compiled_queries.dags import (
    machine_ids_yet_to_answer,
    pending_request_ids,
    pending_requests,
    request_answers,
)
from scheduler.db import by_id, create, delete, writing
from scheduler.files import spool
from scheduler.models import AgentRequest, Job, Machine, Node, Run, State, User
from scheduler.models.jobs import job_key

ANSWER_SECONDS = 10


def _of_held_dags(ids: Collection[int]) -> set[int | None]:
    """Those of these requests that a node of a held DAG has sent."""
    held = Job.objects.filter(id=OuterRef("dag__controller") * job_key(1, 0), state=State.HELD)
    nodes = Node.objects.filter(Exists(held), agent_request__isnull=False, agent_request__in=ids)
    return set(nodes.values_list("agent_request", flat=True))


class MachineAway(CarawayError):
    """The machine that has the files is not connected, or does not answer."""


def send(
    machine_id: int,
    owner: User,
    request: Request,
    *,
    wakes: str = "",
    run: Run | None = None,
    expires_at: float | None = None,
) -> int:
    """Store a request for the machine's agent to do as `owner`, and return its id. This does not wait.

    `wakes` is a task to wake on the answer. The request is given up when `run` ends, or at `expires_at`.
    """
    agent_request = AgentRequest(
        machine_id=machine_id,
        account=owner.unix_account,
        request=msgspec.to_builtins(request),
        wakes=wakes,
        run=run,
        expires_at=expires_at,
    )
    with writing():
        create([agent_request])
        signals.announce(signals.requests_for(machine_id))
    return int(agent_request.id)


def answers(ids: Iterable[int]) -> dict[int, Answer]:
    """The answers of those that have one. An answer stays until its request is forgotten."""
    rows = request_answers(list(ids))
    return {agent_request_id: msgspec.convert(answer, Answer) for agent_request_id, answer in rows}


def forget(ids: Iterable[int]) -> None:
    """Delete requests and their files. One that has no answer yet is given up, which kills its script."""
    found = list(ids)
    with writing():
        machine_ids = set(machine_ids_yet_to_answer(found))
        signals.announce(*map(signals.requests_for, machine_ids))
        delete(AgentRequest.objects.filter(id__in=found))
        transaction.on_commit(lambda: _remove_files(found))


def _remove_files(ids: list[int]) -> None:
    for agent_request_id in ids:
        spool.agent_request_file(agent_request_id).unlink(missing_ok=True)


def ask(machine: Machine, owner: User, request: Request) -> Answer:
    """Send a quick request, and wait for its answer. Raises MachineAway. Never call this in a transaction."""
    return waits.finish(_send_and_wait(machine, owner, request), (machine.id, msgspec.json.encode(request)))


def _send_and_wait(machine: Machine, owner: User, request: Request) -> waits.Steps[Answer]:
    if not machine.connected:
        raise MachineAway(f"The machine {machine.name} is not connected.")
    agent_request_id = send(machine.id, owner, request, expires_at=time.time() + 2 * ANSWER_SECONDS)
    try:
        found = yield from waits.until(lambda: answers([agent_request_id]), ANSWER_SECONDS)
        if not found:
            raise MachineAway(f"The machine {machine.name} did not answer in {ANSWER_SECONDS} seconds.")
        return found[agent_request_id]
    finally:
        forget([agent_request_id])


class Feed:
    """What one connection has been told of its machine's agent requests."""

    def __init__(self, machine_id: int) -> None:
        self._machine_id = machine_id
        self._open: list[int] | None = None
        self._delivered: set[int] = set()

    def next_message(self) -> protocol.AgentRequests | None:
        """The requests new to this connection and the ids of all open ones, if either has changed."""
        ids = pending_request_ids(self._machine_id)
        due = _without_held_scripts(by_id(AgentRequest, set(ids) - self._delivered).values())
        if ids == self._open and not due:
            return None
        self._open = ids
        self._delivered = self._delivered.intersection(ids) | {row.id for row in due}
        return protocol.AgentRequests(new=[_as_sent(row) for row in due], open=ids)


def _without_held_scripts(rows: Collection[AgentRequest]) -> list[AgentRequest]:
    """Leave out the scripts of held DAGs, which after a restore may have run already."""
    scripts = [row.id for row in rows if row.request["type"] == protocol.RunScript.__name__]
    withheld = _of_held_dags(scripts) if scripts else set()
    return [row for row in rows if row.id not in withheld]


def _as_sent(row: AgentRequest) -> protocol.AgentRequest:
    return protocol.AgentRequest(
        id=row.id, account=row.account or None, request=msgspec.convert(row.request, Request)
    )


def record_answer(agent_request: AgentRequest, answer: Answer) -> None:
    record_answers(agent_request.machine_id, {agent_request.id: answer})


def record_answers(machine_id: int, given: Mapping[int, Answer]) -> None:
    """Store answers, by request id, in one commit. Any for a request not open on this machine is dropped."""
    with writing():
        found = pending_requests(machine_id, given.keys())
        db.update(AgentRequest, {it.id: {"answer": _as_stored(it, given[it.id])} for it in found})
        for task in {agent_request.wakes for agent_request in found} - {""}:
            signals.wake(task)


def _as_stored(agent_request: AgentRequest, answer: Answer) -> str:
    if agent_request.request["type"] == protocol.ResolveSubmit.__name__:
        answer = msgspec.structs.replace(answer, text=keys.guarded(answer.text))
    return db.as_json(answer)


def forget_abandoned() -> None:
    """Forget some of the requests that have expired, or whose run has ended."""
    abandoned = Q(expires_at__lt=time.time()) | Q(run__ended_at__isnull=False)
    ids = list(AgentRequest.objects.filter(abandoned).values_list("id", flat=True)[:1000])
    if ids:
        forget(ids)
