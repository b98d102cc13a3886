"""The event feed, one job's record, and waiting for a submission to end."""

import time
from itertools import chain
from typing import Annotated, Any

from django import db
from django.http import HttpResponse, StreamingHttpResponse
from ninja import Header, Router
from pydantic import Field

from caraway.errors import CarawayError
from console.common.json_values import encode
from console.common.rest.auth import ApiRequest, authenticate_again
from console.common.rest.schemas import StateWord, SubmissionSummary, summary
from console.common.rest.wire import Key, Limit, Moment, Next, Output, json_response, page_of
from console.common.submissions import find_submission
from scheduler import signals, waits
from scheduler.jobs import feed
from scheduler.jobs.queries import controlled_job
from scheduler.models import Event

router = Router(tags=["Events"])

EVENT_STREAM = "text/event-stream"
STREAM_BATCH = 1000
KEEP_ALIVE_SECONDS = 5
UNCACHED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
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
    cpus_usage: float | None
    """The cores that it kept busy, on average."""
    disk_kb: int
    peak_disk_kb: int
    bytes_received: int
    bytes_sent: int


class RunPage(Output):
    runs: list[JobRun]
    next: Next


class _FeedReader:
    """Reads the feed for one request, until its deadline. `page` is what it read last."""

    def __init__(
        self, request: ApiRequest, start: str | None, submission_id: int | None, limit: int, seconds: float
    ) -> None:
        self._request = request
        self._limit = limit
        self._deadline = time.monotonic() + seconds
        self._submission = None if submission_id is None else find_submission(submission_id)
        if start == "now":
            cursor: int | None = feed.latest()
        else:
            cursor = None if start is None else int(start)
        self.page = feed.read(request.user, cursor, limit, self._submission)

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def advance(self, seconds: float) -> waits.Steps[None]:
        """Read the next page. At the end of the feed, wait up to so many seconds for events."""
        if self.page.more:
            self._read_next()
        else:
            yield from waits.until(self._read_next, seconds, signals.JOBS)

    def _read_next(self) -> bool:
        authenticate_again(self._request)
        page = feed.read(self._request.user, self.page.cursor, self._limit, self._submission)
        if page.events:
            authenticate_again(self._request)  # a token revoked during the read must get no later event
        self.page = page
        return bool(page.events) or page.more


def _server_sent(page: feed.EventPage) -> bytes:
    messages = [b"id: %d\ndata: %s\n\n" % (event["id"], encode(event)) for event in page.events]
    # An id with no data moves a client's cursor and raises no event. It also keeps a quiet stream open.
    messages.append(b"id: %d\n\n" % page.cursor)
    return b"".join(messages)


@waits.resumable
def _next_piece(reader: _FeedReader) -> waits.Steps[bytes | None]:
    """None ends the stream: its time is up, or it cannot be read. A client that reconnects learns why."""
    if reader.seconds_left <= 0:
        return None
    try:
        yield from reader.advance(min(reader.seconds_left, KEEP_ALIVE_SECONDS))
    except (CarawayError, db.Error):
        return None
    return _server_sent(reader.page)


def _uncached_json(content: object) -> HttpResponse:
    return HttpResponse(encode(content), content_type="application/json", headers=UNCACHED)


@router.get("/events", response=Feed)
@waits.resumable
def poll_events(
    request: ApiRequest,
    cursor: FromCursor = None,
    submission: Key | None = None,
    wait: Seconds = 0,
    limit: Limit = 1000,
    last: LastEventId = None,
) -> waits.Steps[HttpResponse]:
    """The events of the jobs that you control. If there are none yet, waits up to `wait` seconds for one."""
    reader = _FeedReader(request, last or cursor, submission, limit, wait)
    while not reader.page.events and reader.seconds_left > 0:
        yield from reader.advance(reader.seconds_left)
    page = reader.page
    return _uncached_json({"events": page.events, "next": str(page.cursor), "more": page.more})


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
) -> StreamingHttpResponse:
    """The same feed as server-sent events, for so many seconds. Reconnect with the last `id` that you saw."""
    reader = _FeedReader(request, last or cursor, submission, STREAM_BATCH, seconds)
    # Not a generator, which could not go on after a wait has postponed it
    pieces = chain([_server_sent(reader.page)], iter(lambda: _next_piece(reader), None))
    return StreamingHttpResponse(pieces, content_type=EVENT_STREAM, headers=UNCACHED)


@router.get("/submissions/{submission_id}/wait", response=SubmissionSummary, tags=["Submissions"])
@waits.resumable
def wait_for_submission(
    request: ApiRequest, submission_id: Key, timeout: Seconds = 600
) -> waits.Steps[HttpResponse]:
    """Answers when every job has completed or been removed, or at the timeout with `finished_at` null."""
    submission = find_submission(submission_id)

    def has_finished() -> bool:
        nonlocal submission
        authenticate_again(request)
        submission = find_submission(submission_id)
        return submission.finished_at is not None

    if submission.finished_at is None and timeout:
        yield from waits.until(has_finished, timeout, signals.JOBS)
    return _uncached_json(summary(submission))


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
    runs, following = page_of(job.runs.exclude_prefetched().filter(id__gt=cursor).order_by("id"), limit)
    return {"runs": runs, "next": following}
