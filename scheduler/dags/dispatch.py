"""Starting the scripts and jobs of nodes that are ready, as far as the DAG's throttles allow."""

from __future__ import annotations

import posixpath

from django.db.models import Min

from caraway.language.dag.workflow import Kind
from caraway.protocol import ReadDag, Request, ResolveSubmit, RunScript
from scheduler.compiled_queries.dags import ready_nodes
from scheduler.dags import macros, node_result, uploaded_dags
from scheduler.dags.attempts import outcome_of
from scheduler.dags.counts import count_nodes
from scheduler.dags.updates import (
    DagUpdate,
)
from scheduler.jobs.ads import JobAd
from scheduler.models import Node

BATCH_SIZE = 50  # the most nodes of one DAG that are being submitted, and the most scripts that a pass starts


def start_ready_nodes(update: DagUpdate) -> None:
    _end_deferrals(update)
    _start_scripts(update, Node.State.POST_DUE, Node.State.POST, "DAGMan_MaxPostScripts")
    _start_scripts(update, Node.State.PRE_DUE, Node.State.PRE, "DAGMan_MaxPreScripts")
    _start_jobs(update)


def _free_capacity(update: DagUpdate, attribute: str, in_use: int) -> int:
    """How many more a throttle allows. It is read from the controller's ad, so condor_qedit can change it."""
    limit = JobAd(update.controller).number(attribute) or 0
    is_limited = 0 < limit < 2**31
    return int(limit) - in_use if is_limited else BATCH_SIZE


def _end_deferrals(update: DagUpdate) -> None:
    """Make deferred scripts due again once their time has come."""
    if not count_nodes(update.dag, Node.State.DEFERRED):
        return
    due = update.nodes().filter(state=Node.State.DEFERRED, not_before__lte=update.ledger.now)
    for node in due[:BATCH_SIZE]:
        is_pre_script = outcome_of(node).job is None
        update.move(node, Node.State.PRE_DUE if is_pre_script else Node.State.POST_DUE, not_before=0)
    next_due_at = update.nodes().filter(state=Node.State.DEFERRED).aggregate(at=Min("not_before"))["at"]
    if next_due_at:
        update.schedule_pass(next_due_at)


def _start_scripts(update: DagUpdate, due: Node.State, running: Node.State, limit: str) -> None:
    """Ask the access point to run the scripts that are due. With none, `node_jobs` runs them as jobs."""
    dag = update.dag
    allowed = _free_capacity(update, limit, count_nodes(dag, running))
    capacity = min(allowed, count_nodes(dag, due), BATCH_SIZE)
    if capacity <= 0:
        return
    # In the index's order: a sort by priority alone would read every node that is due
    nodes = update.nodes().filter(state=due).order_by("category", "-priority", "id")
    for node in list(nodes[:capacity]):
        update.move(node, running, began_at=node.began_at or update.ledger.now)
        if dag.access_point_id:
            program, *arguments = macros.script_command(dag, node)
            directory = node.definition.folder(dag.directory)
            command = [posixpath.join(directory, program), *arguments]
            script = RunScript(command=command, directory=directory, environment=dag.environment)
            update.change(node, agent_request_id=update.send(script))
    if capacity == BATCH_SIZE:
        update.schedule_pass()


def _start_jobs(update: DagUpdate) -> None:
    """Have the files of ready nodes read. `node_jobs` submits their jobs after this transaction."""
    dag = update.dag
    if not count_nodes(dag, Node.State.READY):
        return
    submitting = count_nodes(dag, Node.State.SUBMITTING)
    queued_nodes = count_nodes(dag, Node.State.QUEUED)
    waiting_jobs = dag.jobs.get("idle", 0) + dag.jobs.get("held", 0)
    capacity = min(
        BATCH_SIZE - submitting,
        _free_capacity(update, "DAGMan_MaxJobs", submitting + queued_nodes),
        _free_capacity(update, "DAGMan_MaxIdle", submitting + waiting_jobs),
    )
    if capacity <= 0:
        return
    for node in _first_ready(update, capacity):
        update.move(node, Node.State.SUBMITTING, began_at=node.began_at or update.ledger.now)
        if node.definition.noop:
            node_result.job_ended(update, node, 0)
            update.schedule_pass()
            if dag.phase == dag.Phase.STOPPING:
                return
        elif dag.access_point_id:
            update.change(node, agent_request_id=update.send(_read_request(update, node)))


def _first_ready(update: DagUpdate, capacity: int) -> list[Node]:
    """Up to `capacity` ready nodes, by priority, with no category taken past its MAXJOBS."""
    capacities = {"": capacity}
    for category, throttle in update.dag.throttles.items():
        free = throttle["limit"] - throttle["queued"]
        if throttle["ready"] and free > 0:
            capacities[category] = min(capacity, free)
    update.write_nodes()
    nodes: list[Node] = []
    for category, limit in capacities.items():
        nodes += ready_nodes.first(limit, update.dag.id, category)
    return sorted(nodes, key=lambda node: (-node.priority, node.id))[:capacity]


def _read_request(update: DagUpdate, node: Node) -> Request:
    """The request that has the access point read a node's submit file or sub-DAG."""
    dag = update.dag
    directory = node.definition.folder(dag.directory)
    if node.kind == Kind.SUBDAG:
        options = macros.subdag_options(dag, node)
        # -force sets aside only the rescue files that are older than this submission
        afresh = options.force and not uploaded_dags.run_to_resume(dag, directory, [node.definition.file])
        rescue = 0 if afresh else None
        return ReadDag(
            files=[node.definition.file], directory=directory, use_dag_dir=options.use_dag_dir, rescue=rescue
        )
    arguments = macros.submit_input(dag, node)._asdict()
    return ResolveSubmit(directory=directory, environment=dag.environment, **arguments)


def cancel_submissions(update: DagUpdate) -> None:
    """Put the nodes being submitted back to ready, for a held DAG. Their files are read again later."""
    if count_nodes(update.dag, Node.State.SUBMITTING):
        for node in update.nodes().filter(state=Node.State.SUBMITTING):
            update.stop_waiting(node)
            update.move(node, Node.State.READY)
