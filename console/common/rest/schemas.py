"""The schemas that the routes of several features answer with."""

from typing import Annotated, Any, Literal

from pydantic import Field

from console.common.rest.wire import (
    Moment,
    Output,
)
from scheduler.files import stored_files
from scheduler.models import Submission
from scheduler.submit import clusters

StateWord = Literal["idle", "running", "suspended", "held", "completed", "removed", "unknown"]


class Totals(Output):
    idle: int
    running: int
    suspended: int
    held: int
    completed: int
    removed: int
    unknown: Annotated[int, Field(exclude_if=lambda count: not count)] = 0
    """Jobs of an attached pool whose history does not say how they ended. Left out if there are none."""


class SubmissionSummary(Output):
    id: int
    name: str
    owner: str
    pool: str | None
    """The attached pool that it is mirrored from."""
    cluster: int
    """Its first. A DAG has more."""
    totals: Totals
    failed: int
    """How many of the completed did not succeed."""
    dag_exit_code: int | None
    """Of a DAG's latest run, once it has ended: 0 for success. A DAG can fail though none of its jobs did."""
    rerun_of: int | None
    """The submission whose failed jobs, or whose failed DAG, it runs again."""
    created_at: Moment
    finished_at: Moment | None
    files_expire_at: Moment | None
    """When its files are deleted from the spool, if it has some and the pool deletes them."""


class Receipt(SubmissionSummary):
    count: int
    warnings: list[str]
    repeated: bool
    """The Idempotency-Key had been used, so nothing more was queued."""
    spool: bool
    """The jobs are held until their inputs are sent: as asked, or since `access_point` is not one."""


def summary(submission: Submission, stored: stored_files.StoredFiles | None = None) -> dict[str, Any]:
    """The fields of a SubmissionSummary. A list passes each `stored`, to save a query for each row."""
    plain = ("id", "name", "totals", "failed", "created_at", "finished_at")
    return {name: getattr(submission, name) for name in plain} | {
        "owner": submission.owner.username,
        "pool": submission.pool and submission.pool.name,
        "cluster": submission.first_cluster,
        "rerun_of": submission.rerun_of_id,
        "dag_exit_code": getattr(submission, "dag_exit_code", None),
        "files_expire_at": (stored or stored_files.of_submission(submission)).expires_at,
    }


def receipt_fields(receipt: clusters.Receipt) -> dict[str, Any]:
    return summary(receipt.submission) | {
        "count": receipt.count,
        "warnings": receipt.warnings,
        "repeated": receipt.repeated,
        "spool": receipt.cluster.spooled,
    }
