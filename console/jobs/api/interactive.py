"""The time that an interactive job has left, giving it more, and ending it."""

from typing import Annotated, Any

from ninja import Body, Router
from pydantic import Field

from caraway.errors import Conflict
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Moment, Output
from console.jobs.api.queries import JobDetails, job_details
from scheduler.jobs.queries import controlled_job
from scheduler.models import Job
from scheduler.operations import interactive
from scheduler.policy import interactive as limits
from scheduler.policy.rules import MAX_REASON

router = Router(tags=["Jobs"])


class TimeLeft(Output):
    ends_at: Moment
    """At its time limit."""
    seconds_left: float
    can_extend: bool
    warning: str
    """A sentence, if it is near its time limit or the idle limit."""
    seconds_to_warning: float
    end_reason: str
    """Why it is being ended, if it is."""


class Extension(Input):
    seconds: int = interactive.USUAL_EXTENSION


class EndReason(Input):
    reason: Annotated[str, Field(max_length=MAX_REASON)] = ""


def _time_left(job: Job) -> limits.TimeLeft:
    if found := limits.time_left(job):
        return found
    raise Conflict(f"Job {job.label} is not an interactive job that is running.")


@router.get("/jobs/{job_id}/time-left", response=TimeLeft)
def get_time_left(request: ApiRequest, job_id: str) -> limits.TimeLeft:
    """For a running interactive job. For any other, 409."""
    return _time_left(controlled_job(request.user, job_id))


@router.post("/jobs/{job_id}/extend", response=TimeLeft)
def extend_job(request: ApiRequest, job_id: str, body: Body[Extension] = Extension()) -> limits.TimeLeft:  # noqa: B008
    """Add to an interactive job's time limit, up to INTERACTIVE_MAX_TIME in all."""
    return _time_left(interactive.extend(request.user, job_id, body.seconds))


@router.post("/jobs/{job_id}/end", response=JobDetails)
def end_job(request: ApiRequest, job_id: str, body: Body[EndReason] = EndReason()) -> Any:  # noqa: B008
    """End an interactive job. It completes once its files are sent. One that has not started is removed."""
    return job_details(request, interactive.end(request.user, job_id, body.reason))
