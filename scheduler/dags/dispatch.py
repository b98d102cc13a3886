"""Beginning the steps that are due, as far as the throttles allow."""

from __future__ import annotations

import posixpath

from django.db.models import Min

from caraway.language.dag.workflow import Kind
from caraway.protocol import ReadDag, Request, ResolveSubmit, RunScript
from scheduler.compiled_queries.dags import ready_nodes
from scheduler.dags import macros, node_result, uploaded_dags
from scheduler.dags.attempts import outcome_of
from scheduler.dags.updates import Progress, S, count
from scheduler.jobs.ads import JobAd
from scheduler.models import Node

AT_ONCE = 50  # nodes of one DAG that are being submitted, or steps that one transaction begins


def begin_steps(progress: Progress) -> None:
    _end_deferrals(progress)
    _begin_scripts(progress, S.POST_DUE, S.POST, "DAGMan_MaxPostScripts")
    _begin_scripts(progress, S.PRE_DUE, S.PRE, "DAGMan_MaxPreScripts")
    _begin_jobs(progress)


def _room(progress: Progress, limit: str, taken: int) -> int:
    """The limits are the controller's attributes, so that they can be edited while the DAG runs."""
    most = JobAd(progress.controller).number(limit) or 0
    return int(most) - taken if 0 < most < 2**31 else AT_ONCE


def _end_deferrals(progress: Progress) -> None:
    if not count(progress.dag, S.DEFERRED):
        return
    for node in progress.nodes().filter(state=S.DEFERRED, not_before__lte=progress.ledger.now)[:AT_ONCE]:
        progress.move(node, S.PRE_DUE if outcome_of(node).job is None else S.POST_DUE, not_before=0)
    if at := progress.nodes().filter(state=S.DEFERRED).aggregate(at=Min("not_before"))["at"]:
        progress.look_again(at)


def _begin_scripts(progress: Progress, due: Node.State, running: Node.State, limit: str) -> None:
    dag = progress.dag
    room = min(_room(progress, limit, count(dag, running)), count(dag, due), AT_ONCE)
    if room <= 0:
        return
    # In the index's order: a sort by priority alone would read every node that is due
    for node in list(progress.nodes().filter(state=due).order_by("category", "-priority", "id")[:room]):
        progress.move(node, running, began_at=node.began_at or progress.ledger.now)
        if dag.access_point_id:
            program, *arguments = macros.script_command(dag, node)
            directory = node.task.folder(dag.directory)
            command = [posixpath.join(directory, program), *arguments]
            script = RunScript(command=command, directory=directory, environment=dag.environment)
            progress.change(node, agent_request_id=progress.send(script))
    if room == AT_ONCE:
        progress.look_again()


def _begin_jobs(progress: Progress) -> None:
    dag = progress.dag
    if not count(dag, S.READY):
        return
    submitting = count(dag, S.SUBMITTING)
    room = min(
        AT_ONCE - submitting,
        _room(progress, "DAGMan_MaxJobs", submitting + count(dag, S.QUEUED)),
        _room(progress, "DAGMan_MaxIdle", submitting + dag.jobs.get("idle", 0) + dag.jobs.get("held", 0)),
    )
    for node in _first_ready(progress, room) if room > 0 else ():
        progress.move(node, S.SUBMITTING, began_at=node.began_at or progress.ledger.now)
        if node.task.noop:
            node_result.job_ended(progress, node, 0)
            progress.look_again()
            if dag.phase == dag.Phase.STOPPING:
                return
        elif dag.access_point_id:
            progress.change(node, agent_request_id=progress.send(_reading(progress, node)))


def _first_ready(progress: Progress, room: int) -> list[Node]:
    rooms = {"": room} | {
        category: min(room, throttle["limit"] - throttle["queued"])
        for category, throttle in progress.dag.throttles.items()
        if throttle["ready"] and throttle["queued"] < throttle["limit"]
    }
    progress.write_nodes()
    nodes = [node for name, most in rooms.items() for node in ready_nodes.first(most, progress.dag.id, name)]
    return sorted(nodes, key=lambda node: (-node.priority, node.id))[:room]


def _reading(progress: Progress, node: Node) -> Request:
    dag = progress.dag
    directory = node.task.folder(dag.directory)
    if node.kind == Kind.SUBDAG:
        options = macros.subdag_options(dag, node)
        # -force sets aside only the rescue files that are older than this submission
        afresh = options.force and not uploaded_dags.run_to_resume(dag, directory, [node.task.file])
        rescue = 0 if afresh else None
        return ReadDag(
            files=[node.task.file], directory=directory, use_dag_dir=options.use_dag_dir, rescue=rescue
        )
    wording = macros.wording(dag, node)._asdict()
    return ResolveSubmit(directory=directory, environment=dag.environment, **wording)


def take_back_submissions(progress: Progress) -> None:
    """For a DAG that is held. Each file is read afresh once it is released."""
    if count(progress.dag, S.SUBMITTING):
        for node in progress.nodes().filter(state=S.SUBMITTING):
            progress.end_step(node)
            progress.move(node, S.READY)
