"""Reading what has become of the jobs and scripts that nodes wait for."""

from __future__ import annotations

from collections import Counter

from caraway.language.dag.workflow import Kind
from scheduler.compiled_queries.dags import JobGroup, job_groups, stale_nodes
from scheduler.dags import node_result
from scheduler.dags.attempts import NOT_SUBMITTED, REMOVED, Tally, as_column, tally_of
from scheduler.dags.counts import JOB_COUNTS, count_nodes
from scheduler.dags.updates import (
    DagUpdate,
)
from scheduler.files import agent_requests
from scheduler.jobs import lifecycle
from scheduler.models import Job, Node, State
from scheduler.models.jobs import ACTIVE, FINISHED, in_cluster, job_key

BATCH = 200  # nodes, or jobs to remove, in one transaction
_JOBS_RECOUNTED_A_SECOND = 10_000  # so that a node of very many jobs is not counted again at each one's end
_STATE_BEFORE: dict[str, Node.State] = {
    Node.State.PRE: Node.State.PRE_DUE,
    Node.State.QUEUED: Node.State.READY,
    Node.State.POST: Node.State.POST_DUE,
}


def read_changed_jobs(update: DagUpdate) -> None:
    """Recount the jobs of stale nodes: those that the ledger marked when a job of theirs changed."""
    recount_jobs(update, stale_nodes.first(BATCH, update.dag.id, update.ledger.now))


def recount_jobs(update: DagUpdate, nodes: list[Node]) -> None:
    """Tally each node's cluster, and act on it.

    If all its jobs have ended, that part of the node ends. If one has failed, or the DAG is stopping, the
    others are removed.
    """
    for node in nodes:
        assert node.awaited_id is not None
        groups = _job_groups(node.awaited_id)
        tally = _tally(node, groups)
        next_count_at = 0.0
        if tally.submitted > BATCH:
            next_count_at = update.ledger.now + tally.submitted / _JOBS_RECOUNTED_A_SECOND
        update.change(node, stale=False, not_before=next_count_at)
        if node.state == Node.State.QUEUED:
            _save_tally(update, node, tally, groups)
        if tally.completed == tally.submitted:
            _cluster_ended(update, node, tally)
        elif update.dag.phase == update.dag.Phase.STOPPING:
            _remove_jobs(update, node, f"Its DAG, job {update.controller.label}, was stopped.")
        elif tally.failure is not None:
            _remove_jobs(update, node, "Another job of its DAG node failed.")


def repeat_part(update: DagUpdate, node: Node) -> None:
    """Have the node submit its job or script afresh. Every job of the cluster that it waits for has ended."""
    assert node.awaited_id is not None
    if node.state == Node.State.QUEUED:
        groups = _job_groups(node.awaited_id)
        _save_tally(update, node, _tally(node, groups), groups)
        update.change(node, tally=None)
    update.stop_waiting(node)
    update.move(node, _STATE_BEFORE[node.state])
    update.schedule_pass()


def read_script_results(update: DagUpdate) -> None:
    """Conclude the PRE and POST scripts whose results the access point has sent."""
    running_scripts = (Node.State.PRE, Node.State.POST)
    if not count_nodes(update.dag, *running_scripts):
        return
    answered = update.nodes().filter(state__in=running_scripts, agent_request__answer__isnull=False)
    nodes = list(answered[:BATCH])
    answers = agent_requests.answers(node.agent_request_id for node in nodes if node.agent_request_id)
    for node in nodes:
        assert node.agent_request_id is not None
        answer = answers[node.agent_request_id]
        code = -answer.signal if answer.signal else answer.exit_code
        node_result.script_ended(
            update, node, NOT_SUBMITTED if code is None else code, answer.error, answer.text
        )


def _job_groups(cluster: int) -> list[JobGroup]:
    """The cluster's jobs, grouped by state and exit status, with the earliest to reach its state first."""
    groups = job_groups(job_key(cluster, 0), job_key(cluster + 1, 0) - 1)
    return [JobGroup._make(group) for group in groups]


def _tally(node: Node, groups: list[JobGroup]) -> Tally:
    """A job counts as completed once its processes are gone, and a sub-DAG once it has left the queue."""
    tally = Tally(cluster=node.awaited_id or 0)
    for group in groups:
        tally.submitted += group.jobs
        if group.state == State.IDLE and group.in_queue:
            tally.idle += group.jobs
        elif group.state in ACTIVE:
            tally.running += group.jobs
        elif group.state == State.HELD:
            tally.held += group.jobs
        if group.state not in FINISHED:
            continue
        if not (node.kind == Kind.SUBDAG and group.in_queue):
            tally.completed += group.jobs - group.open_runs
        # Removing a job that has already completed only clears it from the queue
        if group.state == State.REMOVED and group.last_state != State.COMPLETED:
            code = REMOVED
            tally.removed += group.jobs
        else:
            code = -group.exit_signal if group.exit_signal else group.exit_code or 0
            tally.exit_codes[code] = tally.exit_codes.get(code, 0) + group.jobs
        if code and tally.failure is None:
            tally.failure = code
            tally.failed_job = group.first_job_id
    return tally


def _save_tally(update: DagUpdate, node: Node, tally: Tally, groups: list[JobGroup]) -> None:
    earlier = tally_of(node)
    update.count_jobs(Counter({name: getattr(tally, name) - getattr(earlier, name) for name in JOB_COUNTS}))
    started_at = min((group.first_started_at for group in groups if group.first_started_at), default=None)
    update.change(node, tally=as_column(tally), started_at=started_at)


def _cluster_ended(update: DagUpdate, node: Node, tally: Tally) -> None:
    """The cluster was the node's job or, in an uploaded DAG, one of its scripts."""
    if node.state == Node.State.QUEUED:
        node_result.job_ended(update, node, tally.failure or 0)
    else:
        node_result.script_ended(update, node, tally.failure or 0, job=tally.failed_job)


def _remove_jobs(update: DagUpdate, node: Node, reason: str) -> None:
    """Remove a batch of the node's jobs. That marks the node stale, so the next pass removes more."""
    assert node.awaited_id is not None
    unfinished = Job.objects.filter(in_cluster(node.awaited_id)).exclude(state__in=FINISHED)
    for job in update.ledger.load(unfinished[: 5 * BATCH]):
        lifecycle.remove(update.ledger, job, reason)
        update.change(node, not_before=0)
