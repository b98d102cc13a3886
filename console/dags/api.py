"""Submitting DAGs, following their nodes, and retrying them."""

from typing import Annotated, Any, Literal

from ninja import Body, Query, Router, Status
from pydantic import Field

from caraway.errors import BadInput, Conflict
from caraway.language.dag.limits import MAX_RESCUE
from caraway.language.dag.workflow import Kind, Options, Sources
from console.common.rest.auth import ApiRequest
from console.common.rest.schemas import SubmissionSummary, summary
from console.common.rest.wire import (
    IdempotencyKey,
    Input,
    Key,
    Limit,
    Moment,
    Next,
    Output,
    digest_of,
    page_of,
)
from console.common.submissions import find_submission
from scheduler import waits
from scheduler.dags import overview, submission
from scheduler.dags.attempts import outcome_of, tally_of
from scheduler.execution import user_logs
from scheduler.models import Node, User
from scheduler.models.jobs import job_label
from scheduler.operations import dags
from scheduler.operations.submit import find_access_point
from scheduler.submit import uploads
from scheduler.submit.amendments import Changes
from scheduler.submit.clusters import Receipt

router = Router(tags=["DAGs"])

Throttle = Annotated[int | None, Field(ge=0, lt=2**31, description="0 is no limit.")]
Rescue = Annotated[int, Field(ge=0, le=MAX_RESCUE)]
NodeState = Literal["done", "failed", "active", "ready", "waiting", "futile", "stopped"]


class DagOptions(Input):
    """The flags of condor_submit_dag."""

    max_jobs: Throttle = None
    max_idle: Throttle = None
    max_pre: Throttle = None
    max_post: Throttle = None
    always_run_post: bool | None = None
    priority: int = 0
    use_dag_dir: bool = False
    force: bool = False
    """Sub-DAGs ignore the rescue files of earlier runs."""
    batch_name: str = ""
    config: str = ""
    output_directory: str = ""
    append: list[str] = []


class LocalDag(Input):
    """What condor_submit_dag read on an access point."""

    access_point: str
    directory: str = Field(pattern="^/")
    environment: dict[str, str] = {}
    texts: dict[str, str]
    rescue: Rescue = 0
    latest_rescue: Rescue = 0


class NewDag(Input):
    files: list[str] = Field(min_length=1, max_length=1000, examples=[["flow.dag"]])
    """The DAG file. Several run as one DAG."""
    upload: Key | None = None
    """From POST /uploads. It holds the DAG file, the submit files, and their executables and inputs."""
    local: LocalDag | None = None
    """In place of `upload`."""
    name: str = ""
    options: DagOptions = DagOptions()


class DagReceipt(SubmissionSummary):
    controller: int
    """The cluster of the job that stands for the DAG. Hold, release or remove that job to control it."""
    warnings: list[str]
    repeated: bool


class DagSummary(Output):
    controller: int
    parent: int | None
    """The controller of the DAG that this one is a node of."""
    files: list[str]
    state: Literal["running", "held", "stopping", "succeeded", "failed", "removed"]
    exit_code: int | None
    reason: str
    warnings: list[str]
    """Those that its nodes drew as they were submitted."""
    total: int
    nodes: dict[NodeState, int]
    created_at: Moment
    ended_at: Moment | None


class NodeSummary(Output):
    name: str
    kind: Literal["job", "subdag", "final"]
    layer: int
    state: NodeState
    retries: int
    cluster: int | None
    """Of its latest attempt. A sub-DAG's is its controller."""
    exit_code: int | None
    """Of the last step that ended. A signal is negative."""
    reason: str
    failed_job: str | None
    began_at: Moment | None
    ended_at: Moment | None


class NodePage(Output):
    nodes: list[NodeSummary]
    next: Next


class Retry(Input):
    files: dict[str, str] = {}
    """For an uploaded DAG: the text of files to add or replace, by their paths from the top of its upload."""
    upload: Key | None = None
    """From POST /uploads: more files to add or replace, of any kind and size. It is deleted once taken."""

    def changes(self, user: User) -> Changes:
        return Changes(self.files, None if self.upload is None else uploads.find(user, self.upload))


def _receipt_response(receipt: Receipt) -> Status[dict[str, Any]]:
    waits.before_answering(user_logs.until_written(receipt.cluster))
    extra = {"controller": receipt.cluster.id, "warnings": receipt.warnings, "repeated": receipt.repeated}
    found = find_submission(receipt.submission.id) if receipt.repeated else receipt.submission
    return Status(201, summary(found) | extra)


@router.post("/dags", response={201: DagReceipt})
def submit_dag(
    request: ApiRequest,
    body: NewDag,
    key: IdempotencyKey = "",
) -> Status[dict[str, Any]]:
    """Queue a DAG as one submission, or refuse it with the file and the line at fault."""
    options = Options(**dict(body.options))
    local = body.local
    digest = digest_of(body) if key else ""
    if local is None and body.upload is not None:
        upload = uploads.find(request.user, body.upload)
        receipt = submission.accept_upload(request.user, upload, body.files, options, body.name, key, digest)
        return _receipt_response(receipt)
    if local is None or body.upload is not None:
        raise BadInput("Give the `upload` that holds the DAG's files, or give `local`, not both.")
    machine = find_access_point(local.access_point)
    if not machine:
        raise Conflict(
            f"{local.access_point[:200] or 'This machine'} is not an access point, so no agent can read the "
            "DAG's files when their turn comes. Submit it on one, or upload it on the Submit page."
        )
    sources = Sources(body.files, local.texts, local.rescue, local.latest_rescue)
    location = submission.DagLocation(machine, local.directory, local.environment)
    return _receipt_response(
        submission.accept(
            request.user,
            sources,
            options,
            location,
            name=body.name,
            idempotency_key=key,
            request_digest=digest,
        )
    )


@router.get("/submissions/{submission_id}/dag", response=DagSummary)
def get_dag(request: ApiRequest, submission_id: Key, controller: Query[Key | None] = None) -> dict[str, Any]:
    """Its latest run. `controller` picks an earlier run, or a sub-DAG."""
    dag = dags.find_dag(request.user, find_submission(submission_id), controller)
    plain = ("files", "exit_code", "reason", "warnings", "created_at", "ended_at")
    return {name: getattr(dag, name) for name in plain} | {
        "controller": dag.controller_id,
        "parent": dag.parent.controller_id if dag.parent else None,
        "state": overview.state_of(dag),
        "total": dag.size,
        "nodes": overview.node_counts(dag),
    }


@router.get("/submissions/{submission_id}/dag/nodes", response=NodePage)
def list_nodes(
    request: ApiRequest,
    submission_id: Key,
    controller: Query[Key | None] = None,
    state: NodeState | None = None,
    limit: Limit = 100,
    cursor: Key = 0,
) -> dict[str, Any]:
    """Parents come before their children."""
    dag = dags.find_dag(request.user, find_submission(submission_id), controller)
    nodes = dag.in_order().filter(id__gt=cursor).exclude(kind=Kind.JOIN).defer("children", "work")
    if state:
        nodes = nodes.filter(state__in=overview.GROUPS[state])
    page, next_cursor = page_of(nodes, limit)
    return {"nodes": [_node_summary(node) for node in page], "next": next_cursor}


def _node_summary(node: Node) -> dict[str, Any]:
    outcome = outcome_of(node)
    failed_job = overview.job_at_fault(node)
    return {name: getattr(node, name) for name in ("name", "kind", "layer", "began_at", "ended_at")} | {
        "state": overview.GROUP_OF[node.state],
        "retries": node.attempt,
        "cluster": tally_of(node).cluster or None,
        "exit_code": outcome.code,
        "reason": outcome.reason,
        "failed_job": job_label(failed_job) if failed_job else None,
    }


@router.post("/submissions/{submission_id}/dag/retry", response={201: DagReceipt})
def retry_dag(request: ApiRequest, submission_id: Key, body: Body[Retry] = Retry()) -> Status[dict[str, Any]]:  # noqa: B008
    """Run what a failed or removed DAG left undone, in the same submission. Its files are read again.

    While the DAG runs, this retries the nodes whose jobs are held after failing. A refusal changes no file.
    """
    changes = body.changes(request.user)
    return _receipt_response(dags.retry(request.user, find_submission(submission_id), changes))


@router.post("/submissions/{submission_id}/dag/resubmit", response={201: DagReceipt})
def resubmit_dag(
    request: ApiRequest,
    submission_id: Key,
    body: Body[Retry] = Retry(),  # noqa: B008
    key: IdempotencyKey = "",
) -> Status[dict[str, Any]]:
    """Run the whole DAG from the start, as a new submission of its owner's, with a copy of any upload."""
    found = find_submission(submission_id)
    digest = digest_of(body) if key else ""
    receipt = dags.submitted_again(request.user, found, key, digest)
    receipt = receipt or dags.submit_again(request.user, found, body.changes(request.user), key, digest)
    return _receipt_response(receipt)
