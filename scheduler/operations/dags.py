"""Reading a submission's DAG, and retrying one that failed."""

from __future__ import annotations

from collections.abc import Mapping

from caraway.errors import NotFound
from scheduler.accounts import access
from scheduler.dags import rescue
from scheduler.models import Dag, Submission, User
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


def retry(user: User, submission: Submission, edits: Mapping[str, str]) -> Receipt:
    """Run a failed DAG again, skipping the nodes that are done. `edits` gives new text for uploaded files."""
    access.require_control(user, submission)
    return rescue.resume(submission, edits)
