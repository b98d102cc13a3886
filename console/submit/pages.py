"""The Submit page, its preview and its buttons. No response replaces the form, so nothing typed is lost."""

from __future__ import annotations

import hashlib
import secrets
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from caraway.errors import BadInput, CarawayError
from caraway.language.submit import Description, parse
from console.common.forms import FieldError
from console.common.submissions import go_to_submission
from console.live.pages import PageRequest
from console.submit import choices, copies, for_owner, saved_templates
from console.submit.forms import Draft, SubmitForm
from scheduler import waits
from scheduler.jobs.queries import controlled_job
from scheduler.jobs.selection import find_job
from scheduler.models import Machine, Submission, Upload
from scheduler.operations.uploads import copy_inputs
from scheduler.remote.grid import destinations
from scheduler.submit import clusters, previews, reruns, resubmission, uploads


@login_required
@require_safe
@never_cache  # so that Back gives a new nonce
def page(request: PageRequest) -> HttpResponse:
    """`?from=5.0` starts from that job, with `&whole` from its submit file; `?template=3` from a template.

    With `&failed` it starts from every job that failed in that job's submission.
    """
    pool = destinations.first_in(request.GET.get("pool", ""))
    initial: dict[str, Any] = {"nonce": secrets.token_hex(8), "pool": pool}
    context: dict[str, Any] = {"templates": saved_templates.templates_of(request.user).only("name")}
    template_id = request.GET.get("template", "")
    if label := request.GET.get("from"):
        job = controlled_job(request.user, label)
        about_copy = copies.describe(request, job)
        if for_owner.applies_to(request, job):
            return for_owner.page(request, about_copy)
        initial |= copies.fields(about_copy)
        context |= about_copy
    elif template_id.isdecimal():
        template = saved_templates.find(request.user, int(template_id[:15]))
        initial |= template.fields
        context |= {"template": template, "template_has_files": bool(saved_templates.upload_of(template))}
    context |= choices.offered_to(request.user, initial)
    return render(request, "submit/page.html", context | {"form": SubmitForm(initial=initial)})


class _PostedForm:
    """The form as it was posted. If `read` fails, what it had read is kept, to place the error."""

    def __init__(self, request: PageRequest) -> None:
        self.request = request
        self.form = SubmitForm(request.POST)
        self.draft = Draft("", [])
        self.upload: Upload | None = None
        self.files: dict[str, int] = {}
        self.origin: resubmission.Origin | None = None

    def read(self) -> None:
        self.form.is_valid()
        if key := self.form.cleaned_data.get("upload"):
            self.upload = uploads.find(self.request.user, key)
            self.files = uploads.names(self.upload)
        self.draft = self.form.draft(self.files)
        if label := self.form.cleaned_data["beside"]:
            self.origin = resubmission.origin_of(controlled_job(self.request.user, label))
        if self.origin and self.files:
            raise FieldError("beside", "Uploaded files would go unused. Remove them, or untick the folder.")

    @property
    def access_point(self) -> Machine | None:
        return self.origin.access_point if self.origin else None

    def description(self) -> Description:
        description = uploads.informed_by(self.upload, parse(self.draft.text, uploaded=self.files))
        description = destinations.sent_to(self.form.with_start(description), self.form.cleaned_data["pool"])
        return self.origin.apply(description) if self.origin else description

    def submit(self) -> clusters.Receipt:
        fields = self.form.cleaned_data
        rerun = reruns.Rerun(self._rerun_of(), self.draft.text)
        receipt = clusters.submit(
            self.request.user,
            self.description(),
            name=fields["name"] or self.draft.name,
            access_point=self.access_point,
            source=self.draft.text,
            uploaded=self.files,
            on_publish=clusters.in_turn(
                uploads.attaching(self.upload) if self.upload else None, rerun.record
            ),
            idempotency_key=self._idempotency_key(),
        )
        receipt.warnings.extend(rerun.warnings)
        return receipt

    def _idempotency_key(self) -> str:
        """The same content from the same page is a double click, or a retry after a response was lost."""
        fields = self.form.cleaned_data
        if not fields["nonce"]:
            return ""
        not_in_text = ("nonce", "name", "upload", "pool", "beside", "start")
        content = (*(fields[name] for name in not_in_text), self.draft.text)
        return hashlib.sha256(repr(content).encode()).hexdigest()

    def _rerun_of(self) -> Submission | None:
        """The user's own submission, if the editor started from its failed jobs."""
        key = self.form.cleaned_data["reruns"]
        own = Submission.objects.filter(owner=self.request.user, pool=None, dags=None)
        return own.filter(id=key).first() if key else None

    def show(self, status: int = 200, **context: Any) -> HttpResponse:
        return render(self.request, "submit/_preview.html", context, status=status)

    def refuse(self, error: CarawayError, status: int) -> HttpResponse:
        """Show the error in the preview, marked with the field and the line that caused it."""
        cause = error.cause if isinstance(error, BadInput) else str(error)
        line = error.line if isinstance(error, BadInput) else None
        field = error.field if isinstance(error, FieldError) else self.draft.field_at(line)
        return self.show(status, fault={"cause": cause, "field": field, "line": field == "text" and line})


@login_required
@require_POST
def preview(request: PageRequest) -> HttpResponse:
    """The page asks again with `?check`, so that a slow machine does not hold up the first answer."""
    posted = _PostedForm(request)
    if posted.form.is_blank:
        return posted.show()
    try:
        posted.read()
        steps = previews.preview(
            request.user, posted.description(), posted.files, posted.access_point, "check" in request.GET
        )
        found = waits.finish(steps, key=preview)
    except CarawayError as error:
        return posted.refuse(error, 200)
    return posted.show(preview=found, survey=found.survey, more=found.count - len(found.commands))


@login_required
@require_POST
def as_file(request: PageRequest) -> HttpResponse:
    """The submit file that the simple form stands for."""
    posted = _PostedForm(request)
    posted.read()
    return HttpResponse(posted.draft.text, content_type="text/plain; charset=utf-8")


@login_required
@require_POST
def submit(request: PageRequest) -> HttpResponse:
    posted = _PostedForm(request)
    try:
        posted.read()
        receipt = posted.submit()
    except CarawayError as error:
        return posted.refuse(error, 400)
    return go_to_submission(request, receipt.submission.id, receipt.warnings)


@login_required
@require_POST
def copy_files(request: PageRequest, label: str) -> HttpResponse:
    """Answers with the id of a new upload, which holds the files that the job was submitted with."""
    upload = copy_inputs(request.user, find_job(label).submission)
    return JsonResponse({"id": upload.id if upload else ""})


@login_required
@require_safe
def files(request: PageRequest) -> HttpResponse:
    key = request.GET.get("upload", "")[:15]
    unused = Upload.objects.unused().filter(owner=request.user)
    upload = unused.filter(id=int(key)).first() if key.isdecimal() else None
    listed = sorted(uploads.names(upload).items()) if upload else []
    context = {"files": listed, "total": sum(size for _, size in listed), "gone": key and not upload}
    return render(request, "submit/_files.html", context)
