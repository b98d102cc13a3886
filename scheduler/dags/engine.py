"""The task that moves DAGs on. It finds its work by partial indexes, so a DAG with no news costs nothing."""

from __future__ import annotations

import logging
import time

from scheduler import signals
from scheduler.compiled_queries.dags import (
    answered_nodes,
    closing_dags,
    dag_ids_with_stale_nodes,
    due_dag_ids,
    postponed_dag_ids,
)
from scheduler.dags import dispatch, node_events, node_jobs, shutdown
from scheduler.dags.updates import Progress, progressing
from scheduler.db import one_at_a_time, writing
from scheduler.files import agent_requests
from scheduler.jobs import lifecycle
from scheduler.models import Dag, Job, Node, State
from scheduler.models.jobs import in_cluster

log = logging.getLogger(__name__)

_TURN_SECONDS = 2  # then other tasks of its queue get a turn
_POSTPONED_SECONDS = 10


def advance() -> None:
    """Give each DAG that has news one step, in turn, until none has."""
    with one_at_a_time("dags"):
        until = time.monotonic() + _TURN_SECONDS
        while dags := _with_news():
            for dag_id, needs_step in dags.items():
                _advance(dag_id, needs_step)
            if time.monotonic() > until:
                signals.wake(signals.ADVANCE_DAGS)
                return


def has_work() -> bool:
    return bool(_with_news())


def _with_news() -> dict[int, bool]:
    """Each with whether it needs a step. Otherwise all its news is that submit files have been read."""
    now, answered = time.time(), answered_nodes()
    found = {dag_id: False for dag_id, _ in answered}
    found |= {dag_id: True for dag_id, state in answered if state != Node.State.SUBMITTING}
    found |= dict.fromkeys(due_dag_ids(now) + dag_ids_with_stale_nodes(now), True)
    for dag_id, controller, waited_for in closing_dags():
        held = Job.objects.filter(in_cluster(controller), state=State.HELD)
        if len(agent_requests.answers(waited_for)) == len(waited_for) and not held.exists():
            found[dag_id] = True
    for dag_id in postponed_dag_ids(found, now) if found else ():
        del found[dag_id]
    return found


def _advance(dag_id: int, needs_step: bool) -> None:
    try:
        if needs_step:
            with progressing(dag_id) as progress:
                _step(progress)
        node_jobs.launch(dag_id)
    except Exception:
        log.exception("DAG %d could not be advanced, and is left for %d seconds", dag_id, _POSTPONED_SECONDS)
        with writing():
            Dag.objects.filter(id=dag_id).update(postponed_until=time.time() + _POSTPONED_SECONDS)


def _step(progress: Progress) -> None:
    dag, controller = progress.dag, progress.controller
    dag.due_at = None
    if dag.phase == Dag.Phase.ENDED:
        return
    if controller.state == State.IDLE:
        lifecycle.start_controller(progress.ledger, controller)
    was_stopping, held = dag.phase == Dag.Phase.STOPPING, controller.state == State.HELD
    node_events.hear_of_jobs(progress)
    node_events.hear_of_scripts(progress)
    shutdown.notice_removal(progress)
    if held:
        dispatch.take_back_submissions(progress)
    elif dag.phase in (Dag.Phase.RUNNING, Dag.Phase.FINAL):
        dispatch.begin_steps(progress)
    if dag.phase == Dag.Phase.STOPPING:
        if not was_stopping:
            shutdown.mark_awaiting_nodes(progress)
        shutdown.stop_nodes(progress)
    if held:
        return
    shutdown.wind_up(progress)
    if not dag.access_point_id and node_jobs.unlaunched(dag):
        progress.look_again()  # which covers a crash before they are launched
