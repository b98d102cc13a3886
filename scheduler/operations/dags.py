"""Reading a submission's DAG, and running it again. It stays its owner's, whoever asks."""

from __future__ import annotations

from caraway.errors import NotFound
from scheduler.accounts import access
from scheduler.dags import held_nodes, rescue
from scheduler.models import Dag, Submission, User
from scheduler.submit import clusters, reruns
from scheduler.submit.amendments import Changes
from scheduler.submit.clusters import Receipt


def find_dag(user: User, submission: Submission, controller: int | None = None) -> Dag:
    """The latest run of the submission's DAG, or the run or sub-DAG whose controller is that cluster."""
    access.require_control(user, submission)
    if controller is None:
        dag = rescue.latest_run(submission)
        wanted = "DAG"
    else:
        dag = submission.dags.filter(controller=controller).first()
        wanted = "such DAG"
    if dag is None:
        raise NotFound(f"Submission {submission.id} has no {wanted}.")
    return dag


def retry(user: User, submission: Submission, changes: Changes) -> Receipt:
    """Run what a failed DAG left undone or, while it runs, the nodes whose jobs are held after failing."""
    dag = find_dag(user, submission)
    access.require_rerun(user, submission)
    if held_nodes.jobs_of(dag).exists():
        return rescue.resume_held(user, dag, changes)
    return rescue.resume(user, dag, changes)


def submit_again(user: User, submission: Submission, changes: Changes, key: str, digest: str = "") -> Receipt:
    """Queue the whole DAG as a new submission. `key` is an idempotency key."""
    dag = find_dag(user, submission)
    access.require_rerun(user, submission)
    return rescue.start_afresh(user, dag, changes, reruns.idempotency_key(user, submission, key), digest)


def submitted_again(user: User, submission: Submission, key: str, digest: str = "") -> Receipt | None:
    """What `submit_again` queued with this key. Ask first, since it has used up the request's upload."""
    return clusters.earlier_receipt(submission.owner, reruns.idempotency_key(user, submission, key), digest)
