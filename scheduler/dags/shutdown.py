"""How a DAG ends: stopping its nodes, its FINAL node, its files, and last of all its controller."""

from __future__ import annotations

from django.db.models import Q

from scheduler.dags import reports
from scheduler.dags.updates import UNDER_WAY, Progress, S, count
from scheduler.files import agent_requests
from scheduler.jobs import lifecycle
from scheduler.models import Dag, State

_BATCH = 10_000


def notice_removal(progress: Progress) -> None:
    """The first removal leaves the FINAL node to run. Forcing the controller out of the queue does not."""
    dag, controller = progress.dag, progress.controller
    if controller.state != State.REMOVED or dag.phase == Dag.Phase.CLOSING:
        return
    if dag.status != Dag.Status.REMOVED or not controller.in_queue:
        dag.status, dag.phase, dag.exit_code = Dag.Status.REMOVED, Dag.Phase.STOPPING, 2
        dag.reason = controller.remove_reason


def stop_nodes(progress: Progress) -> None:
    """A node that waits for jobs is marked, so that `news` removes them and sees them go."""
    idle = progress.nodes().filter(state__in=(S.PRE_DUE, S.READY))[:_BATCH]
    for key, kind, category, state in idle.values_list("id", "kind", "category", "state"):
        progress.move_unloaded(key, kind, category, state, S.WAITING)
        progress.look_again()
    busy = (S.PRE, S.SUBMITTING, S.POST_DUE, S.POST, S.DEFERRED)
    for node in progress.nodes().filter(state__in=busy, awaited=None):
        progress.end_step(node)
        progress.move(node, S.STOPPED, ended_at=progress.ledger.now)


def mark_awaiting_nodes(progress: Progress) -> None:
    awaiting = Q(state__in=(S.PRE, S.QUEUED, S.POST), awaited__isnull=False)
    progress.nodes().filter(awaiting).update(stale=True, not_before=0)


def wind_up(progress: Progress) -> None:
    """Take the DAG as far towards its end as it can go now."""
    dag = progress.dag
    if count(dag, *UNDER_WAY):
        return
    if dag.phase != Dag.Phase.CLOSING:
        final = None if dag.final_number is None else progress.nodes().get(id=dag.node_key(dag.final_number))
        if final and final.state == S.WAITING and progress.controller.in_queue:
            dag.phase = Dag.Phase.FINAL
            progress.move(final, S(final.opening))
            progress.look_again()
            return
        if final and dag.status != Dag.Status.REMOVED:
            dag.exit_code = int(final.state != S.DONE)
        elif dag.exit_code is None:
            dag.exit_code = int(count(dag, S.DONE) < dag.size)
        _close(progress)
    answers = agent_requests.answers(dag.closing_requests)
    if len(answers) == len(dag.closing_requests):
        _end(progress, [answer.error for answer in answers.values() if answer.error])


def _close(progress: Progress) -> None:
    dag = progress.dag
    dag.phase = Dag.Phase.CLOSING
    if dag.access_point_id:
        files = reports.closing_files(dag, progress.nodes(), progress.ledger.now)
        dag.closing_requests = [progress.send(file) for file in files]


def _end(progress: Progress, troubles: list[str]) -> None:
    dag, ledger, controller = progress.dag, progress.ledger, progress.controller
    agent_requests.forget(dag.closing_requests)
    dag.phase, dag.ended_at, dag.due_at, dag.closing_requests = Dag.Phase.ENDED, ledger.now, None, []
    dag.reason = " ".join([dag.reason, *troubles]).strip()
    if controller.state == State.REMOVED:
        if controller.in_queue:
            lifecycle.dismiss(ledger, controller, "Its DAG has ended.")
        return
    lifecycle.complete_controller(ledger, controller, dag.exit_code)
