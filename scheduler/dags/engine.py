"""The task that advances DAGs. It finds its work by partial indexes, so a DAG that waits costs nothing."""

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
from scheduler.dags.updates import (
    DagUpdate,
    open_update,
)
from scheduler.db import one_at_a_time, writing
from scheduler.files import agent_requests
from scheduler.jobs import lifecycle
from scheduler.models import Dag, Job, Node, State
from scheduler.models.jobs import in_cluster

log = logging.getLogger(__name__)

_TIME_SLICE_SECONDS = 2  # after this the task yields to the others in its queue
_POSTPONED_SECONDS = 10


def advance() -> None:
    """Advance each DAG that has work, round robin, until none has any or the time slice is over."""
    with one_at_a_time("dags"):
        deadline = time.monotonic() + _TIME_SLICE_SECONDS
        while dags := _dags_with_work():
            for dag_id, needs_pass in dags.items():
                _advance(dag_id, needs_pass)
            if time.monotonic() > deadline:
                signals.wake(signals.ADVANCE_DAGS)
                return


def has_work() -> bool:
    return bool(_dags_with_work())


def _dags_with_work() -> dict[int, bool]:
    """The id of each DAG that has work, and whether it needs a pass.

    One that needs no pass has only had submit files read, so its nodes can be submitted straight away.
    """
    now = time.time()
    answered = answered_nodes()
    found = {dag_id: False for dag_id, _ in answered}
    found |= {dag_id: True for dag_id, state in answered if state != Node.State.SUBMITTING}
    found |= dict.fromkeys(due_dag_ids(now) + dag_ids_with_stale_nodes(now), True)
    for dag_id, controller, request_ids in closing_dags():
        files_written = len(agent_requests.answers(request_ids)) == len(request_ids)
        if files_written and not Job.objects.filter(in_cluster(controller), state=State.HELD).exists():
            found[dag_id] = True
    if found:
        for dag_id in postponed_dag_ids(found, now):
            del found[dag_id]
    return found


def _advance(dag_id: int, needs_pass: bool) -> None:
    """A DAG that raises an error is postponed, so that it does not hold up the others."""
    try:
        if needs_pass:
            with open_update(dag_id) as update:
                _run_pass(update)
        node_jobs.submit_nodes(dag_id)
    except Exception:
        log.exception("DAG %d could not be advanced, and is left for %d seconds", dag_id, _POSTPONED_SECONDS)
        with writing():
            Dag.objects.filter(id=dag_id).update(postponed_until=time.time() + _POSTPONED_SECONDS)


def _run_pass(update: DagUpdate) -> None:
    """Record what has ended, start what is ready, and end the DAG if nothing is left to run."""
    dag = update.dag
    controller = update.controller
    dag.due_at = None
    if dag.phase == Dag.Phase.ENDED:
        return
    if controller.state == State.IDLE:
        lifecycle.start_controller(update.ledger, controller)
    was_stopping = dag.phase == Dag.Phase.STOPPING
    held = controller.state == State.HELD
    node_events.read_changed_jobs(update)
    node_events.read_script_results(update)
    shutdown.stop_if_removed(update)
    if held:
        dispatch.cancel_submissions(update)
    elif dag.phase in (Dag.Phase.RUNNING, Dag.Phase.FINAL):
        dispatch.start_ready_nodes(update)
    if dag.phase == Dag.Phase.STOPPING:
        if not was_stopping:
            shutdown.mark_awaiting_nodes(update)
        shutdown.stop_nodes(update)
    if held:
        return
    shutdown.end_if_finished(update)
    if not dag.access_point_id and node_jobs.submittable_nodes(dag):
        update.schedule_pass()  # in case the worker dies before it has submitted them
