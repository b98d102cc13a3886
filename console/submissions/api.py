"""Submitting, and what was submitted."""

from collections.abc import Collection
from typing import Any, Literal

from ninja import Body, Router, Status
from pydantic import Field

from caraway.errors import BadInput
from caraway.language.submit import Description, parse
from console.common.rest.auth import ApiRequest
from console.common.rest.schemas import SubmissionSummary, summary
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
from console.common.submissions import described, find_access_point, find_submission
from scheduler import waits
from scheduler.execution import user_logs
from scheduler.files import holdings, space
from scheduler.operations import failures
from scheduler.remote.grid import destinations
from scheduler.submit import clusters, uploads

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

    def parsed(self, uploaded: Collection[str]) -> Description:
        if (self.description is None) == (self.resolved is None):
            raise BadInput("Give the text of a submit file as `description`, or give `resolved`, not both.")
        if self.description is None:
            return Description.from_json(self.resolved)
        return parse(self.description, uploaded=uploaded)


class Receipt(SubmissionSummary):
    count: int
    warnings: list[str]
    repeated: bool
    """The Idempotency-Key had been used, so nothing more was queued."""
    spool: bool
    """The jobs are held until their inputs are sent: as asked, or since `access_point` is not one."""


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
    return queue(request, body, key, asked=body)


def queue(
    request: ApiRequest, body: NewSubmission, key: str, asked: Input
) -> waits.Steps[Status[dict[str, Any]]]:
    """`asked` is what the caller sent, and must send again with the same key."""
    upload = None if body.upload is None else uploads.find(request.user, body.upload)
    uploaded = uploads.names(upload) if upload else {}
    machine = None if body.spool else find_access_point(body.access_point)
    description = destinations.sent_to(uploads.with_platform(upload, body.parsed(uploaded)), body.pool)
    receipt = clusters.submit(
        request.user,
        description,
        name=body.name,
        access_point=machine,
        spool=body.spool or (description.directory is not None and machine is None),
        uploaded=uploaded,
        on_publish=uploads.attaching(upload) if upload else None,
        idempotency_key=key,
        request_digest=digest_of(asked) if key else "",
        source=body.description or body.source,
    )
    if machine is None:
        receipt.warnings.extend(space.warnings_for(request.user.id))
    extra = {"count": receipt.count, "warnings": receipt.warnings, "repeated": receipt.repeated}
    if not (yield from user_logs.until_written(receipt.cluster)):
        receipt.warnings.append("The log is not written yet: the access point's agent is not answering.")
    return Status(201, summary(receipt.submission) | extra | {"spool": receipt.cluster.spooled})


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
    found = described().in_pool(pool).order_by("-id")
    found = found.prefetch_related("pool") if pool else found
    if owner:
        found = found.filter(owner__username=owner)
    if name:
        found = found.filter(name=name)
    if state != "any":
        found = found.filter(finished_at__isnull=state == "unfinished")
    page, following = page_of(found if cursor is None else found.filter(id__lt=cursor), limit)
    return {"submissions": list(map(summary, page, holdings.of_submissions(page))), "next": following}


@router.get("/submissions/{submission_id}", response=SubmissionSummary)
def get_submission(request: ApiRequest, submission_id: Key) -> dict[str, Any]:
    return summary(find_submission(submission_id))


@router.post("/submissions/{submission_id}/dismiss", response={204: None})
def dismiss_failures(request: ApiRequest, submission_id: Key) -> Status[None]:
    """Take its failures off the list of what needs attention, until another of its jobs fails."""
    submission = find_submission(submission_id)
    failures.dismiss(request.user, submission, submission.failed)
    return Status(204, None)
