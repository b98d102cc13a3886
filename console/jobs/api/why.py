"""Why a job waits, and why the jobs of a submission do."""

from typing import Annotated, Any

from ninja import Router
from pydantic import Field

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Key, Moment, Output
from console.common.submissions import find_submission
from scheduler.jobs.selection import find_job
from scheduler.negotiation import why
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.why.contention import Holder
from scheduler.negotiation.why.fixes import Fix
from scheduler.remote import sources

router = Router(tags=["Negotiation"])


class Why(Output):
    cause: Cause
    title: str
    sentence: str
    hopeless: bool
    """Waiting will not help: the job or the pool has to change."""
    survey: why.Survey | None
    holders: list[Holder]
    """Who has what it waits for."""
    fix: Fix | None
    """What would let it run. Send its attributes to the job's edit action."""
    due_at: Moment | None
    passed_since: Moment | None
    subject: str
    """The limit, group, submitter, machine or resource that the cause is about."""


class WaitingJobs(Output):
    cause: Cause
    title: str
    count: int
    job: Annotated[str, Field(validation_alias="job_label")]
    """The first of them, which the sentence is about."""
    sentence: str
    hopeless: bool


class Causes(Output):
    causes: list[WaitingJobs]


@router.get("/jobs/{job_id}/why", response=Why)
def explain_job(request: ApiRequest, job_id: str) -> why.Explanation:
    """Why an idle job waits. For a job in any other state, 409."""
    job = find_job(job_id)
    return sources.of_job(job).explain(request.user, job)


@router.get("/submissions/{submission_id}/why", response=Causes)
def explain_submission(request: ApiRequest, submission_id: Key) -> dict[str, Any]:
    submission = find_submission(submission_id)
    return {"causes": sources.of_submission(submission).summarise_waiting(request.user, submission)}
