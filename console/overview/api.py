"""What the Overview page shows."""

import time
from typing import Any, Literal

from ninja import Router, Status

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Key, Moment, Output, PoolName
from console.common.submissions import find_submission
from console.overview import attention
from scheduler.maintenance import samples
from scheduler.operations import failures
from scheduler.remote import sources

router = Router(tags=["Pool"])


class Sample(Output):
    """Each is a mean over the sample's time."""

    at: Moment
    idle: float
    running: float
    held: float
    cores: float
    cores_used: float


class Samples(Output):
    samples: list[Sample]


class Trouble(Output):
    title: str
    detail: str
    url: str
    """The path of the page that shows it."""


class Troubles(Output):
    troubles: list[Trouble]


@router.get("/pool/samples", response=Samples)
def list_samples(
    request: ApiRequest, span: Literal["hour", "day", "week", "month"] = "hour", pool: PoolName = ""
) -> dict[str, Any]:
    """Jobs and cores over time, the oldest first."""
    names, rows = (
        ("at", *samples.MEASURES),
        samples.over(samples.SPANS[span], time.time(), sources.named(pool)),
    )
    return {"samples": [dict(zip(names, row, strict=True)) for row in rows]}


@router.get("/pool/attention", response=Troubles)
def list_troubles(request: ApiRequest, pool: PoolName = "") -> dict[str, Any]:
    """Held jobs by cause, failures and lost machines: your own, or for an operator everyone's."""
    return {"troubles": attention.entries(request.user, sources.named(pool))}


@router.post("/submissions/{submission_id}/dismiss", response={204: None}, tags=["Submissions"])
def dismiss_failures(request: ApiRequest, submission_id: Key) -> Status[None]:
    """Take its failures off the list of what needs attention, until another of its jobs fails."""
    submission = find_submission(submission_id)
    failures.dismiss(request.user, submission, submission.failed)
    return Status(204, None)
