"""The event feed, one job's record, and waiting for a submission to end."""

from typing import Annotated, Any

from django.http import HttpResponse
from ninja import Header, Router
from pydantic import Field

from console.common.json_values import encode
from console.common.rate_limit import ASKED_AGAIN
from console.common.rest.auth import USER, ApiRequest
from console.common.rest.wire import Key, Limit, Moment, Next, Output, json_response, page_of
from console.common.submissions import find_submission
from console.jobs.api import StateWord
from console.live.long_polls import EVENT_STREAM, Provisional
from console.submissions.api import SubmissionSummary, summary
from scheduler.jobs import feed
from scheduler.jobs.queries import controlled_job
from scheduler.models import Event

router = Router(tags=["Events"])

STREAM_BATCH = 1000
Seconds = Annotated[float, Field(ge=0, le=86_400)]
PLACE = r"^([0-9]{1,15}|now)$"
FromCursor = Annotated[
    str | None,
    Field(pattern=PLACE, description="An event's id, a `next`, or `now`. With none, the first that is kept."),
]
LastEventId = Annotated[
    str | None, Header(alias="Last-Event-ID", pattern=PLACE, description="Takes the place of `cursor`.")
]


class JobEvent(Output):
    id: int
    at: Moment
    kind: Event.Kind
    job: str | None
    """Null for `submitted`, which stands for `data.count` jobs of the cluster."""
    cluster: int
    submission: int
    state: StateWord
    """The job's, afterwards."""
    actor: str
    reason: str
    data: dict[str, Any]


class Feed(Output):
    events: list[JobEvent]
    next: str
    """The cursor for the next call. The feed has no end."""
    more: bool
    """The next call will not have to wait."""


class EventPage(Output):
    events: list[JobEvent]
    next: Next


class JobRun(Output):
    id: int
    host: str
    created_at: Moment
    started_at: Moment | None
    ended_at: Moment | None
    ending: str
    """Empty while it lasts."""
    exit_code: int | None
    exit_signal: int | None
    cpus: int
    memory_mb: int
    user_cpu: float
    system_cpu: float
    peak_memory_kb: int


class RunPage(Output):
    runs: list[JobRun]
    next: Next


def _read(request: ApiRequest, place: str | None, limit: int, submission: int | None) -> feed.Stretch:
    cursor = None if place is None else feed.latest() if place == "now" else int(place)
    of = None if submission is None else find_submission(submission)
    stretch = feed.read(request.user, cursor, limit, of)
    if stretch.events and ASKED_AGAIN in request.META:
        USER(request)  # a token that was revoked during this look must get no later event
    return stretch


@router.get("/events", response=Feed)
def poll_events(
    request: ApiRequest,
    cursor: FromCursor = None,
    submission: Key | None = None,
    wait: Seconds = 0,
    limit: Limit = 1000,
    last: LastEventId = None,
) -> HttpResponse:
    """The events of the jobs that you control. If there are none yet, waits up to `wait` seconds for one."""
    stretch = _read(request, last or cursor, limit, submission)
    answer = {"events": stretch.events, "next": str(stretch.cursor), "more": stretch.more}
    return Provisional(encode(answer), 0 if stretch.events else wait, stretch.cursor, stretch.more)


@router.get(
    "/events/stream",
    openapi_extra={"responses": {200: {"content": {EVENT_STREAM: {}}}}},
)
def stream_events(
    request: ApiRequest,
    cursor: FromCursor = None,
    submission: Key | None = None,
    seconds: Seconds = 86_400,
    last: LastEventId = None,
) -> HttpResponse:
    """The same feed as server-sent events, for so many seconds. Reconnect with the last `id` that you saw."""
    stretch = _read(request, last or cursor, STREAM_BATCH, submission)
    messages = [b"id: %d\ndata: %s\n\n" % (event["id"], encode(event)) for event in stretch.events]
    # An id with no data moves a client's cursor and raises no event. It also keeps a quiet stream open.
    messages.append(b"id: %d\n\n" % stretch.cursor)
    return Provisional(b"".join(messages), seconds, stretch.cursor, stretch.more, EVENT_STREAM)


@router.get("/submissions/{submission_id}/wait", response=SubmissionSummary, tags=["Submissions"])
def wait_for_submission(request: ApiRequest, submission_id: Key, timeout: Seconds = 600) -> HttpResponse:
    """Answers when every job has completed or been removed, or at the timeout with `finished_at` null."""
    submission = find_submission(submission_id)
    return Provisional(encode(summary(submission)), 0 if submission.finished_at else timeout)


@router.get("/jobs/{job_id}/events", response=EventPage, tags=["Jobs"])
def list_job_events(request: ApiRequest, job_id: str, limit: Limit = 1000, cursor: Key = 0) -> HttpResponse:
    """What happened to the job, who did it and why, the earliest first."""
    job = controlled_job(request.user, job_id)
    events = feed.of_job(job, cursor, limit + 1)
    following = str(events[limit - 1]["id"]) if len(events) > limit else None
    return json_response({"events": events[:limit], "next": following})


@router.get("/jobs/{job_id}/runs", response=RunPage, tags=["Jobs"])
def list_job_runs(request: ApiRequest, job_id: str, limit: Limit = 1000, cursor: Key = 0) -> dict[str, Any]:
    """Each attempt at the job, with its slot and its ending, the earliest first."""
    job = controlled_job(request.user, job_id)
    runs, following = page_of(job.runs.seated().filter(id__gt=cursor).order_by("id"), limit)
    return {"runs": runs, "next": following}
