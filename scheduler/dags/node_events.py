"""Reading what has become of the jobs and scripts that nodes wait for."""

from __future__ import annotations

from collections import Counter

from caraway.language.dag.workflow import Kind
from scheduler.compiled_queries.dags import JobGroup, job_groups, stale_nodes
from scheduler.dags import node_result
from scheduler.dags.attempts import NOT_SUBMITTED, REMOVED, Tally, stored, tally_of
from scheduler.dags.updates import JOB_COUNTS, Progress, S
from scheduler.files import agent_requests
from scheduler.jobs import lifecycle
from scheduler.models import Job, Node, State
from scheduler.models.jobs import ACTIVE, FINISHED, in_cluster, job_key

BATCH = 200  # nodes, or jobs to remove, in one transaction
_JOBS_RECOUNTED_A_SECOND = 10_000  # so that a node of very many jobs is not counted again at each one's end


def hear_of_jobs(progress: Progress) -> None:
    hear_of(progress, stale_nodes.first(BATCH, progress.dag.id, progress.ledger.now))


def hear_of(progress: Progress, nodes: list[Node]) -> None:
    for node in nodes:
        assert node.awaited_id is not None
        rows = _job_groups(node.awaited_id)
        tally = _tally(node, rows)
        pause = tally.submitted / _JOBS_RECOUNTED_A_SECOND if tally.submitted > BATCH else 0
        progress.change(node, stale=False, not_before=pause and progress.ledger.now + pause)
        if node.state == S.QUEUED:
            _keep(progress, node, tally, rows)
        if tally.completed == tally.submitted:
            _step_ended(progress, node, tally)
        elif progress.dag.phase == progress.dag.Phase.STOPPING:
            _remove_jobs(progress, node, f"Its DAG, job {progress.controller.label}, was stopped.")
        elif tally.failure is not None:
            _remove_jobs(progress, node, "Another job of its DAG node failed.")


def hear_of_scripts(progress: Progress) -> None:
    if not progress.dag.counts.get(S.PRE) and not progress.dag.counts.get(S.POST):
        return
    nodes = list(
        progress.nodes().filter(state__in=(S.PRE, S.POST), agent_request__answer__isnull=False)[:BATCH]
    )
    answers = agent_requests.answers(node.agent_request_id for node in nodes if node.agent_request_id)
    for node in nodes:
        assert node.agent_request_id is not None
        answer = answers[node.agent_request_id]
        code = -answer.signal if answer.signal else answer.exit_code
        node_result.script_ended(
            progress, node, NOT_SUBMITTED if code is None else code, answer.error, answer.text
        )


def _job_groups(cluster: int) -> list[JobGroup]:
    """The cluster's jobs, grouped by how they stand, in the order in which they came to."""
    rows = job_groups(job_key(cluster, 0), job_key(cluster + 1, 0) - 1)
    return [JobGroup._make(row) for row in rows]


def _tally(node: Node, rows: list[JobGroup]) -> Tally:
    """A job is over once its processes are gone, and a sub-DAG's controller once it has left the queue."""
    tally = Tally(cluster=node.awaited_id or 0)
    for row in rows:
        state, jobs = row.state, row.jobs
        tally.submitted += jobs
        tally.idle += jobs * (state == State.IDLE and row.in_queue)
        tally.running += jobs * (state in ACTIVE)
        tally.held += jobs * (state == State.HELD)
        if state not in FINISHED:
            continue
        tally.completed += 0 if node.kind == Kind.SUBDAG and row.in_queue else jobs - row.open_runs
        if state == State.REMOVED and row.last_state != State.COMPLETED:  # else it was only cleared away
            code = REMOVED
            tally.removed += jobs
        else:
            code = -row.exit_signal if row.exit_signal else row.exit_code or 0
            tally.exit_codes[code] = tally.exit_codes.get(code, 0) + jobs
        if code and tally.failure is None:
            tally.failure, tally.failed_job = code, row.first_job_id
    return tally


def _keep(progress: Progress, node: Node, tally: Tally, rows: list[JobGroup]) -> None:
    earlier = tally_of(node)
    progress.count_jobs(Counter({name: getattr(tally, name) - getattr(earlier, name) for name in JOB_COUNTS}))
    started_at = min((row.first_started_at for row in rows if row.first_started_at), default=None)
    progress.change(node, tally=stored(tally), started_at=started_at)


def _step_ended(progress: Progress, node: Node, tally: Tally) -> None:
    if node.state == S.QUEUED:
        node_result.job_ended(progress, node, tally.failure or 0)
    else:
        node_result.script_ended(progress, node, tally.failure or 0, job=tally.failed_job)


def _remove_jobs(progress: Progress, node: Node, reason: str) -> None:
    """Some of them: the Ledger then marks the node again, until none is left."""
    assert node.awaited_id is not None
    unfinished = Job.objects.filter(in_cluster(node.awaited_id)).exclude(state__in=FINISHED)
    for job in progress.ledger.load(unfinished[: 5 * BATCH]):
        lifecycle.remove(progress.ledger, job, reason)
        progress.change(node, not_before=0)
