"""A DAG as its page and the API tell of it."""

from __future__ import annotations

from collections.abc import Iterable

from caraway.errors import NotFound
from scheduler.accounts import access
from scheduler.dags.attempts import outcome_of, tally_of
from scheduler.dags.rescue import latest_run
from scheduler.dags.updates import S, count
from scheduler.models import Dag, Job, Node, State, Submission, User
from scheduler.models.jobs import job_key

GROUPS = {
    "done": (S.DONE,),
    "failed": (S.FAILED,),
    "active": (S.PRE, S.QUEUED, S.POST_DUE, S.POST),
    "ready": (S.PRE_DUE, S.READY, S.SUBMITTING, S.DEFERRED),
    "waiting": (S.WAITING,),
    "futile": (S.FUTILE,),
    "stopped": (S.STOPPED,),
}
"""The states of nodes, as coarsely as users care about them."""
GROUP_OF = {state.value: group for group, states in GROUPS.items() for state in states}


def find_dag(by: User, submission: Submission, controller: int | None = None) -> Dag:
    """The latest run of the submission's DAG, or the run or sub-DAG that has this controller."""
    access.require_control(by, submission)
    dag = (
        latest_run(submission)
        if controller is None
        else submission.dags.filter(controller=controller).first()
    )
    if dag is None:
        raise NotFound(f"Submission {submission.id} has no {'such ' * (controller is not None)}DAG.")
    return dag


def state_of(dag: Dag) -> str:
    return _state(dag, dag.ended_at is None and bool(_held([dag])))


def states_of(submissions: Iterable[int]) -> dict[int | None, str]:
    """For those of the submissions that are DAGs, the state of the latest run."""
    runs = Dag.objects.filter(submission__in=list(submissions), parent=None).order_by("id")
    dags = list(runs.only("submission", "controller", "phase", "status", "exit_code", "ended_at"))
    held = _held(dag for dag in dags if dag.ended_at is None)
    return {dag.submission_id: _state(dag, dag.controller_id in held) for dag in dags}


def _held(dags: Iterable[Dag]) -> set[int]:
    keys = [job_key(dag.controller_id or 0, 0) for dag in dags]
    return set(Job.objects.filter(id__in=keys, state=State.HELD).values_list("cluster", flat=True))


def _state(dag: Dag, held: bool) -> str:
    if dag.ended_at is None:
        return "held" if held else "stopping" if dag.phase == Dag.Phase.STOPPING else "running"
    if dag.status == Dag.Status.REMOVED:
        return "removed"
    return "failed" if dag.exit_code else "succeeded"


def node_counts(dag: Dag) -> dict[str, int]:
    return {group: count(dag, *states) for group, states in GROUPS.items()}


def job_at_fault(node: Node) -> int | None:
    """The key of the job whose standard error tells why the node failed."""
    outcome = outcome_of(node)
    return outcome.script_job or tally_of(node).failed_job
