"""Before submitting: the preview, saved templates, and earlier jobs made again."""

from typing import Any

from ninja import Body, Router, Status

from caraway.errors import BadInput, NotFound
from caraway.language.submit import parse
from console.common.rest.auth import QUERY, ApiRequest
from console.common.rest.wire import IdempotencyKey, Input, Key, Output
from console.common.submissions import controlled_submission, find_submission
from console.submissions.api import NewSubmission, Receipt, queue
from console.submit import saved_templates
from scheduler import waits
from scheduler.dags.overview import states_of
from scheduler.jobs.queries import controlled_job
from scheduler.models import SubmitTemplate
from scheduler.operations import failures
from scheduler.remote import sources
from scheduler.remote.grid import destinations
from scheduler.submit import previews, resubmission, uploads

router = Router(tags=["Submissions"])


class Draft(Input):
    description: str
    upload: Key | None = None
    pool: str = ""
    """As for a submission."""


class ClauseCount(Output):
    text: str
    machines: int
    """How many meet it."""
    hint: str


class DraftSurvey(Output):
    machines: int
    suitable: int
    clauses: list[ClauseCount]
    sentence: str
    """Why no machine could run it, if none could."""


class Preview(Output):
    count: int
    commands: list[str]
    """Of the first few jobs."""
    warnings: list[str]
    survey: DraftSurvey
    """For the first job."""


class JobDescription(Output):
    description: str


class Rerun(Input):
    name: str = ""
    """By default, that of the submission."""
    upload: Key | None = None
    """In place of the submission's own files. `POST /uploads?copy_of=ID` makes a copy of them to fix."""


class NewTemplate(Input):
    name: str
    fields: dict[str, str]
    """The Submit page's. For a submit file: {"mode": "file", "text": "..."}."""


class Template(Output):
    id: int
    name: str
    fields: dict[str, str]


class TemplateName(Output):
    id: int
    name: str


class TemplateList(Output):
    templates: list[TemplateName]


@router.post("/previews", response=Preview, auth=QUERY)
def preview_submission(request: ApiRequest, draft: Draft) -> previews.Preview:
    """What a description would queue, and how many machines could run it. Nothing is queued."""
    upload = None if draft.upload is None else uploads.find(request.user, draft.upload)
    uploaded = uploads.names(upload) if upload else {}
    description = uploads.with_platform(upload, parse(draft.description, uploaded=uploaded))
    description = destinations.sent_to(description, draft.pool)
    return previews.preview(request.user, description, uploaded)


@router.get("/jobs/{job_id}/description", response=JobDescription, tags=["Jobs"])
def describe_job(request: ApiRequest, job_id: str) -> JobDescription:
    """A submit file that would make this one job again."""
    job = controlled_job(request.user, job_id)
    return JobDescription(description=resubmission.text_for(job))


@router.get("/submissions/{submission_id}/description", response=JobDescription)
def describe_submission(request: ApiRequest, submission_id: Key) -> JobDescription:
    """Its submit file, with whatever the command line of condor_submit added."""
    submission = controlled_submission(request.user, submission_id)
    texts = submission.clusters.filter(id=submission.first_cluster).values_list("source", flat=True)
    if not (source := texts.first()):
        raise NotFound(f"No submit file is kept for submission {submission.id}.")
    return JobDescription(description=source)


@router.post("/submissions/{submission_id}/rerun", response={201: Receipt})
@waits.resumable
def rerun_failed(
    request: ApiRequest,
    submission_id: Key,
    body: Body[Rerun] = Rerun(),  # noqa: B008
    key: IdempotencyKey = "",
) -> waits.Steps[Status[dict[str, Any]]]:
    """Queue its failed jobs, up to 1,000, as a new submission. Each keeps its arguments and its settings."""
    submission = controlled_submission(request.user, submission_id)
    if not sources.of_submission(submission).has_files or states_of([submission.id]):
        raise BadInput("This cannot rerun a DAG, which has its own retry, or jobs of an attached pool.")
    failed = resubmission.failed_in(submission.id)
    text, name = resubmission.text_for_all(failed), body.name or submission.name
    if body.upload is None and (origin := resubmission.origin_of(failed[0])):
        resolved = origin.holding(parse(text)).to_json()
        new = NewSubmission(
            name=name, description=None, resolved=resolved, source=text, access_point=origin.access_point.name
        )
    else:
        copy = uploads.copy(request.user, submission) if body.upload is None else None
        new = NewSubmission(name=name, description=text, upload=copy.id if copy else body.upload)
    receipt = yield from queue(request, new, key, asked=body)
    rerun = find_submission(receipt.value["id"])
    receipt.value["warnings"] += failures.record_rerun(request.user, submission, submission.failed, rerun)
    return receipt


@router.get("/templates", response=TemplateList)
def list_templates(request: ApiRequest) -> dict[str, Any]:
    return {"templates": list(saved_templates.templates_of(request.user).only("name"))}


@router.post("/templates", response=Template)
def save_template(request: ApiRequest, new: NewTemplate) -> SubmitTemplate:
    """It replaces any of yours that has the same name."""
    return saved_templates.save(request.user, new.name, new.fields)


@router.get("/templates/{template_id}", response=Template)
def get_template(request: ApiRequest, template_id: Key) -> SubmitTemplate:
    return saved_templates.find(request.user, template_id)


@router.delete("/templates/{template_id}", response={204: None})
def delete_template(request: ApiRequest, template_id: Key) -> Status[None]:
    saved_templates.find(request.user, template_id).delete()
    return Status(204, None)
