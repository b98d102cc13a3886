"""Previews, saved templates, the submit files of earlier jobs, and rerunning failed jobs."""

from typing import Any

from ninja import Body, Router, Status

from caraway.errors import NotFound
from caraway.transfer.bundles import printable
from console.common.rest.auth import QUERY, ApiRequest
from console.common.rest.schemas import Receipt, receipt_fields
from console.common.rest.wire import IdempotencyKey, Input, Key, Output, digest_of
from console.common.submissions import controlled_submission, find_submission
from console.submit import saved_templates
from scheduler import waits
from scheduler.jobs.queries import controlled_job
from scheduler.models import SubmitTemplate
from scheduler.operations import reruns, submit
from scheduler.submit import resubmission, uploads

router = Router(tags=["Submissions"])


class Draft(Input):
    description: str
    upload: Key | None = None
    pool: str = ""
    """As for a submission."""
    check_machines: bool = False
    """Have a suitable machine look for the program, and for other files that are to be there."""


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
    """They name any file that is known to be missing."""
    unchecked: list[str]
    """What the jobs need that may be missing too."""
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
    upload: Key | None = None
    """The template keeps a copy of its files. Without it, a template that is replaced keeps those it has."""


class Template(Output):
    id: int
    name: str
    fields: dict[str, str]
    files: dict[str, int]
    """The size of each file that it keeps, by name."""


class TemplateUpload(Output):
    id: int
    """Give it as `upload` when submitting."""


class TemplateName(Output):
    id: int
    name: str


class TemplateList(Output):
    templates: list[TemplateName]


@router.post("/previews", response=Preview, auth=QUERY)
@waits.resumable
def preview_submission(request: ApiRequest, draft: Draft) -> waits.Steps[dict[str, Any]]:
    """What a description would queue, and how many machines could run it. Nothing is queued."""
    asked = submit.Request(text=draft.description, upload_id=draft.upload, pool=draft.pool)
    found = yield from submit.preview(request.user, asked, draft.check_machines)
    warnings = found.warnings + found.files.missing
    return vars(found) | {"warnings": warnings, "unchecked": found.files.unchecked}


@router.get("/jobs/{job_id}/description", response=JobDescription, tags=["Jobs"])
def describe_job(request: ApiRequest, job_id: str) -> JobDescription:
    """A submit file that would make this one job again."""
    job = controlled_job(request.user, job_id)
    return JobDescription(description=resubmission.text_for_job(job))


@router.get("/submissions/{submission_id}/description", response=JobDescription)
def describe_submission(request: ApiRequest, submission_id: Key) -> JobDescription:
    """Its submit file, with whatever the command line of condor_submit added."""
    submission = controlled_submission(request.user, submission_id)
    texts = submission.clusters.filter(id=submission.first_cluster).values_list("source", flat=True)
    source = texts.first()
    if not source:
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
    """Queue its failed jobs, up to 1,000, as a new submission of the same owner's.

    Each keeps its arguments and its settings. Jobs that are held after failing are included, and removed.
    """
    digest = digest_of(body) if key else ""
    asked = submit.Request(name=body.name, upload_id=body.upload, idempotency_key=key, digest=digest)
    receipt = yield from reruns.rerun_failed(request.user, find_submission(submission_id), asked)
    return Status(201, receipt_fields(receipt))


@router.get("/templates", response=TemplateList)
def list_templates(request: ApiRequest) -> dict[str, Any]:
    return {"templates": list(saved_templates.templates_of(request.user).only("name"))}


@router.post("/templates", response=Template)
def save_template(request: ApiRequest, new: NewTemplate) -> Template:
    """It replaces any of yours that has the same name."""
    upload = None if new.upload is None else uploads.find(request.user, new.upload)
    return _details(
        saved_templates.save(request.user, new.name, new.fields, upload, replace=True, keep_files=not upload)
    )


@router.get("/templates/{template_id}", response=Template)
def get_template(request: ApiRequest, template_id: Key) -> Template:
    return _details(saved_templates.find(request.user, template_id))


def _details(template: SubmitTemplate) -> Template:
    upload = saved_templates.upload_of(template)
    sizes = uploads.names(upload) if upload else {}
    files = {printable(name): size for name, size in sizes.items()}
    return Template(id=template.id, name=template.name, fields=template.fields, files=files)


@router.post("/templates/{template_id}/uploads", response={201: TemplateUpload})
def copy_template_files(request: ApiRequest, template_id: Key) -> Status[TemplateUpload]:
    """A new upload, which starts with the template's files."""
    upload = saved_templates.copy_files(saved_templates.find(request.user, template_id))
    return Status(201, TemplateUpload(id=upload.id))


@router.delete("/templates/{template_id}", response={204: None})
def delete_template(request: ApiRequest, template_id: Key) -> Status[None]:
    saved_templates.delete(saved_templates.find(request.user, template_id))
    return Status(204, None)
