"""How a DAG ends: its nodes stop, its FINAL node runs, its files are written, and its controller exits."""

from __future__ import annotations

from django.db.models import Q

from scheduler.dags import reports
from scheduler.dags.counts import UNDER_WAY, count_nodes
from scheduler.dags.updates import (
    DagUpdate,
)
from scheduler.files import agent_requests
from scheduler.jobs import lifecycle
from scheduler.models import Dag, Node, State

_BATCH = 10_000


def stop_if_removed(update: DagUpdate) -> None:
    """Start stopping a DAG whose controller was removed.

    After condor_rm the FINAL node still runs. After condor_rm -forcex it is stopped too.
    """
    dag = update.dag
    controller = update.controller
    if controller.state != State.REMOVED or dag.phase == Dag.Phase.CLOSING:
        return
    if dag.status != Dag.Status.REMOVED or not controller.in_queue:
        dag.status = Dag.Status.REMOVED
        dag.phase = Dag.Phase.STOPPING
        dag.exit_code = 2
        dag.reason = controller.remove_reason


def stop_nodes(update: DagUpdate) -> None:
    """Stop the nodes that have no jobs in the queue. `mark_awaiting_nodes` deals with the others."""
    unstarted = update.nodes().filter(state__in=(Node.State.PRE_DUE, Node.State.READY))[:_BATCH]
    for key, kind, category, state in unstarted.values_list("id", "kind", "category", "state"):
        update.move_unloaded(key, kind, category, state, Node.State.WAITING)
        update.schedule_pass()
    busy = (Node.State.PRE, Node.State.SUBMITTING, Node.State.POST_DUE, Node.State.POST, Node.State.DEFERRED)
    for node in update.nodes().filter(state__in=busy, awaited=None):
        update.stop_waiting(node)
        update.move(node, Node.State.STOPPED, ended_at=update.ledger.now)


def mark_awaiting_nodes(update: DagUpdate) -> None:
    """Mark the nodes that wait for jobs as stale, so that `node_events` removes those jobs."""
    awaiting = Q(state__in=(Node.State.PRE, Node.State.QUEUED, Node.State.POST), awaited__isnull=False)
    update.nodes().filter(awaiting).update(stale=True, not_before=0)


def end_if_finished(update: DagUpdate) -> None:
    """Once no node is under way, run FINAL, then write the DAG's files, then end the controller.

    Each call goes as far as it can without waiting.
    """
    dag = update.dag
    if count_nodes(dag, *UNDER_WAY):
        return
    if dag.phase != Dag.Phase.CLOSING:
        final = None
        if dag.final_number is not None:
            final = update.nodes().get(id=dag.node_key(dag.final_number))
        if final and final.state == Node.State.WAITING and update.controller.in_queue:
            dag.phase = Dag.Phase.FINAL
            update.move(final, Node.State(final.opening))
            update.schedule_pass()
            return
        if final and dag.status != Dag.Status.REMOVED:
            dag.exit_code = int(final.state != Node.State.DONE)
        elif dag.exit_code is None:
            dag.exit_code = int(count_nodes(dag, Node.State.DONE) < dag.size)
        _write_closing_files(update)
    answers = agent_requests.answers(dag.closing_requests)
    if len(answers) == len(dag.closing_requests):
        _end(update, [answer.error for answer in answers.values() if answer.error])


def _write_closing_files(update: DagUpdate) -> None:
    dag = update.dag
    dag.phase = Dag.Phase.CLOSING
    if dag.access_point_id:
        files = reports.closing_files(dag, update.nodes(), update.ledger.now)
        dag.closing_requests = [update.send(file) for file in files]


def _end(update: DagUpdate, write_errors: list[str]) -> None:
    dag = update.dag
    ledger = update.ledger
    controller = update.controller
    agent_requests.forget(dag.closing_requests)
    dag.closing_requests = []
    dag.phase = Dag.Phase.ENDED
    dag.ended_at = ledger.now
    dag.due_at = None
    dag.reason = " ".join([dag.reason, *write_errors]).strip()
    if controller.state == State.REMOVED:
        if controller.in_queue:
            lifecycle.dismiss(ledger, controller, "Its DAG has ended.")
        return
    lifecycle.complete_controller(ledger, controller, dag.exit_code)
