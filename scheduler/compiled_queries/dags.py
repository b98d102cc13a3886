"""Queries that run in each pass over a DAG.

Needed by the DAG chain in `benchmarks.race`, and by `benchmarks.dags`.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from django.db.models import Count, Min, QuerySet

from scheduler.db.compiler import CompiledQuery
from scheduler.models import AgentRequest, Dag, Job, Node


@CompiledQuery
def due_dag_ids(now: float) -> QuerySet[Dag, int]:
    return Dag.objects.filter(due_at__lte=now).values_list("id", flat=True)


@CompiledQuery
def postponed_dag_ids(ids: Collection[int], now: float) -> QuerySet[Dag, int]:
    return Dag.objects.filter(id__in=ids, postponed_until__gt=now).values_list("id", flat=True)


@CompiledQuery
def closing_dags() -> QuerySet[Dag, tuple[int, int, list[int]]]:
    """Each one's id, its controller's cluster, and the agent requests that it waits for."""
    closing = Dag.objects.filter(ended_at=None, phase=Dag.Phase.CLOSING)
    return closing.values_list("id", "controller", "closing_requests")


@CompiledQuery
def dag_ids_with_stale_nodes(now: float) -> QuerySet[Node, int]:
    return Node.objects.filter(stale=True, not_before__lte=now).values_list("dag", flat=True).distinct()


@CompiledQuery
def stale_nodes(dag_id: int, now: float) -> QuerySet[Node]:
    """The nodes whose jobs have changed since the DAG last read them."""
    return Node.objects.filter(dag=dag_id, stale=True, not_before__lte=now).order_by("id")


@CompiledQuery
def answered_nodes() -> QuerySet[Node, tuple[int, str]]:
    """The DAG and the state of each node whose agent request has been answered."""
    answered = Node.objects.filter(agent_request__isnull=False, agent_request__answer__isnull=False)
    return answered.values_list("dag", "state")


@CompiledQuery
def ready_nodes(dag_id: int, category: str) -> QuerySet[Node]:
    """In the order in which they are to be submitted."""
    ready = Node.objects.filter(dag=dag_id, state=Node.State.READY, category=category)
    return ready.order_by("-priority", "id")


@CompiledQuery
def nodes_with_submit_file_read(dag_id: int) -> QuerySet[Node]:
    return Node.objects.filter(dag=dag_id, state=Node.State.SUBMITTING, agent_request__answer__isnull=False)


@CompiledQuery
def node_awaiting_submit(node_id: int, state: str, attempt: int) -> QuerySet[Node]:
    """The node, if it is still in this state and attempt, and has no jobs yet."""
    return Node.objects.filter(id=node_id, state=state, attempt=attempt, awaited=None)


@CompiledQuery
def nodes_with_parents_done(node_ids: Collection[int]) -> QuerySet[Node, tuple[int, str, str, str]]:
    waiting = Node.objects.filter(id__in=node_ids, waiting_on=0, state=Node.State.WAITING)
    return waiting.values_list("id", "kind", "category", "opening")


class JobGroup(NamedTuple):
    """Jobs that agree in the first five fields."""

    state: int
    last_state: int | None
    exit_code: int | None
    exit_signal: int | None
    in_queue: bool
    jobs: int
    open_runs: int
    first_job_id: int
    first_started_at: float | None
    entered_state_at: float


@CompiledQuery
def job_groups(first_id: int, last_id: int) -> QuerySet[Job, tuple[Any, ...]]:
    """A `JobGroup`'s fields for the jobs in a range of ids, by when they entered their states."""
    jobs = Job.objects.filter(id__gte=first_id, id__lte=last_id)
    groups = jobs.values_list("state", "last_state", "exit_code", "exit_signal", "in_queue")
    return groups.annotate(
        Count("id"), Count("run"), Min("id"), Min("first_started_at"), at=Min("entered_state_at")
    ).order_by("at")


@CompiledQuery
def pending_request_ids(machine_id: int) -> QuerySet[AgentRequest, int]:
    """The machine's agent requests that still need an answer. A DAG sends one for each node."""
    return AgentRequest.objects.pending(machine_id).order_by("id").values_list("id", flat=True)


@CompiledQuery
def pending_requests(machine_id: int, request_ids: Collection[int]) -> QuerySet[AgentRequest]:
    return AgentRequest.objects.pending(machine_id).filter(id__in=request_ids)


@CompiledQuery
def request_answers(request_ids: Collection[int]) -> QuerySet[AgentRequest, tuple[int, Any]]:
    return AgentRequest.objects.filter(id__in=request_ids, answer__isnull=False).values_list("id", "answer")


@CompiledQuery
def machine_ids_yet_to_answer(request_ids: Collection[int]) -> QuerySet[AgentRequest, int]:
    unanswered = AgentRequest.objects.filter(id__in=request_ids, answer__isnull=True)
    return unanswered.values_list("machine", flat=True)
