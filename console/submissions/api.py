"""Queueing a submission, and reading submissions."""

from typing import Any, Literal

from ninja import Body, Router, Status
from pydantic import Field

from console.common.rest.auth import ApiRequest
from console.common.rest.schemas import Receipt, SubmissionSummary, receipt_fields, summary
from console.common.rest.wire import (
    IdempotencyKey,
    Input,
    Key,
    Limit,
    Next,
    Output,
    PoolName,
    digest_of,
    page_of,
)
from console.common.submissions import find_submission, with_details
from scheduler import waits
from scheduler.files import stored_files
from scheduler.operations import failures
from scheduler.operations.submit import Request, submit_jobs

router = Router(tags=["Submissions"])


class NewSubmission(Input):
    name: str = ""
    """A label. Two submissions may share one."""
    description: str | None = Field(None, examples=["executable = /bin/sleep\narguments = 60\nqueue 3"])
    """The text of a submit file."""
    upload: Key | None = None
    """With `description`: the id of an upload, whose files it may name as executable and inputs."""
    resolved: dict[str, Any] | None = None
    """In place of the text, what condor_submit made of it on the submitter's side."""
    source: str = ""
    """With `resolved`: the text as it was written."""
    access_point: str | None = None
    """With `resolved`: the machine whose agent can reach the submitter's files."""
    spool: bool = False
    """Hold the jobs until their input files have been sent."""
    pool: str = ""
    """Send the jobs to this attached HTCondor pool: `POOL`, or `POOL/SCHEDD` if it has several."""


class SubmissionPage(Output):
    submissions: list[SubmissionSummary]
    next: Next


@router.post("/submissions", response={201: Receipt})
@waits.resumable
def submit(
    request: ApiRequest,
    body: Body[NewSubmission] = NewSubmission(description=None),  # noqa: B008
    key: IdempotencyKey = "",
) -> waits.Steps[Status[dict[str, Any]]]:
    """Queue every job of a description, or none. A retry with the same Idempotency-Key queues no more."""
    asked = Request(
        name=body.name,
        text=body.description,
        upload_id=body.upload,
        resolved=body.resolved,
        source=body.source,
        access_point=body.access_point,
        spool=body.spool,
        pool=body.pool,
        idempotency_key=key,
        digest=digest_of(body) if key else "",
    )
    receipt = yield from submit_jobs(request.user, asked)
    return Status(201, receipt_fields(receipt))


@router.get("/submissions", response=SubmissionPage)
def list_submissions(
    request: ApiRequest,
    owner: str = "",
    name: str = "",
    state: Literal["any", "unfinished", "finished"] = "any",
    pool: PoolName = "",
    limit: Limit = 100,
    cursor: Key | None = None,
) -> dict[str, Any]:
    """The newest first. `pool` may also be `all`."""
    found = with_details().in_pool(pool).order_by("-id")
    if pool:
        found = found.prefetch_related("pool")
    if owner:
        found = found.filter(owner__username=owner)
    if name:
        found = found.filter(name=name)
    if state != "any":
        found = found.filter(finished_at__isnull=state == "unfinished")
    if cursor is not None:
        found = found.filter(id__lt=cursor)
    page, next_cursor = page_of(found, limit)
    return {"submissions": list(map(summary, page, stored_files.of_submissions(page))), "next": next_cursor}


@router.get("/submissions/{submission_id}", response=SubmissionSummary)
def get_submission(request: ApiRequest, submission_id: Key) -> dict[str, Any]:
    return summary(find_submission(submission_id))


@router.post("/submissions/{submission_id}/dismiss", response={204: None})
def dismiss_failures(request: ApiRequest, submission_id: Key) -> Status[None]:
    """Take its failures off the list of what needs attention, until another of its jobs fails."""
    submission = find_submission(submission_id)
    failures.dismiss(request.user, submission, submission.failed)
    return Status(204, None)
