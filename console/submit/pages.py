"""The page, its preview, and its buttons. None sends the fields back, so nothing that was typed is lost."""

from __future__ import annotations

import hashlib
import re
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
from console.submit import saved_templates
from console.submit.forms import Draft, SubmitForm
from scheduler.accounts import access
from scheduler.jobs.queries import controlled_job
from scheduler.jobs.selection import find_job
from scheduler.models import AccountingGroup, ConcurrencyLimit, Machine, Submission, Upload
from scheduler.operations import failures
from scheduler.remote.grid import destinations
from scheduler.submit import clusters, previews, resubmission, uploads

LIMITS_NAMED = 12


@login_required
@require_safe
@never_cache  # so that Back gives a new nonce
def page(request: PageRequest) -> HttpResponse:
    """`?from=5.0` starts from that job, with `&whole` from its submit file; `?template=3` from a template.

    With `&failed` it starts from every job that failed in that job's submission.
    """
    initial: dict[str, Any] = {"nonce": secrets.token_hex(8), "pool": request.GET.get("pool", "")}
    context: dict[str, Any] = {
        "templates": saved_templates.templates_of(request.user).only("name"),
        "groups": AccountingGroup.objects.order_by("name").values_list("name", flat=True),
        "limits": ConcurrencyLimit.objects.order_by("name")[:LIMITS_NAMED],
    }
    if label := request.GET.get("from"):
        job = context["job"] = controlled_job(request.user, label)
        wants_whole = "whole" in request.GET or resubmission.is_only_whole(job.cluster)
        whole = context["whole"] = (
            wants_whole and job.cluster.source and resubmission.text_for_cluster(job.cluster)
        )
        failed = context["failed"] = (
            resubmission.failed_in(job.submission_id) if "failed" in request.GET else []
        )
        # Where the submit folder was not kept, the job's own is that only if the file names no other
        if job.cluster.directory or not (whole and re.search(r"(?im)^[ \t]*(initial_?dir|iwd)\b", whole)):
            context["origin"] = resubmission.origin_of(job)
        text = resubmission.text_for_all(failed) if failed else whole or resubmission.text_for(job)
        initial |= {"mode": "file", "name": job.submission.name, "text": text}
        initial["reruns"] = f"{job.submission_id} {job.submission.failed}" if failed else ""
        context["reruns"] = failures.links_of(job.submission).reruns if failed else []
        initial["pool"] = destinations.of_job(job)
        context["has_upload"] = uploads.of(job.submission) is not None
    elif (key := request.GET.get("template", "")).isdecimal():
        context["template"] = saved_templates.find(request.user, int(key[:15]))
        initial |= context["template"].fields
    return render(request, "submit/page.html", context | {"form": SubmitForm(initial=initial)})


class _Attempt:
    """What the fields say, as far as they could be read."""

    def __init__(self, request: PageRequest) -> None:
        self.request, self.form = request, SubmitForm(request.POST)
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
        if self.form.in_editor and (label := self.form.cleaned_data["beside"]):
            self.origin = resubmission.origin_of(controlled_job(self.request.user, label))
        if self.origin and self.files:
            raise FieldError("beside", "Uploaded files would go unused. Remove them, or untick the folder.")

    @property
    def access_point(self) -> Machine | None:
        return self.origin.access_point if self.origin else None

    def description(self) -> Description:
        fields = self.form.cleaned_data
        pool = "" if fields.get("mode") == "ec2" else fields["pool"]
        description = uploads.with_platform(self.upload, parse(self.draft.text, uploaded=self.files))
        description = destinations.sent_to(description, pool)
        return self.origin.holding(description) if self.origin else description

    def show(self, status: int = 200, **context: Any) -> HttpResponse:
        return render(self.request, "submit/_preview.html", context, status=status)

    def refuse(self, error: CarawayError, status: int) -> HttpResponse:
        cause, line = (error.cause, error.line) if isinstance(error, BadInput) else (str(error), None)
        field = error.field if isinstance(error, FieldError) else self.draft.field_at(line)
        return self.show(status, fault={"cause": cause, "field": field, "line": field == "text" and line})


@login_required
@require_POST
def preview(request: PageRequest) -> HttpResponse:
    attempt = _Attempt(request)
    if attempt.form.is_blank:
        return attempt.show()
    try:
        attempt.read()
        found = previews.preview(request.user, attempt.description(), attempt.files, attempt.access_point)
    except CarawayError as error:
        return attempt.refuse(error, 200)
    return attempt.show(preview=found, survey=found.survey, more=found.count - len(found.commands))


@login_required
@require_POST
def as_file(request: PageRequest) -> HttpResponse:
    """The submit file that the simple form stands for."""
    attempt = _Attempt(request)
    attempt.read()
    return HttpResponse(attempt.draft.text, content_type="text/plain; charset=utf-8")


@login_required
@require_POST
def submit(request: PageRequest) -> HttpResponse:
    attempt = _Attempt(request)
    try:
        attempt.read()
        fields, text = attempt.form.cleaned_data, attempt.draft.text
        # The same content from the same page is a double click, or a retry after an answer was lost
        content = repr((*(fields[name] for name in ("nonce", "name", "upload", "pool", "beside")), text))
        receipt = clusters.submit(
            request.user,
            attempt.description(),
            name=fields["name"] or attempt.draft.name,
            access_point=attempt.access_point,
            source=text,
            uploaded=attempt.files,
            on_publish=uploads.attaching(attempt.upload) if attempt.upload else None,
            idempotency_key=hashlib.sha256(content.encode()).hexdigest() if fields["nonce"] else "",
        )
    except CarawayError as error:
        return attempt.refuse(error, 400)
    if attempt.form.in_editor and (reruns := fields.get("reruns")):
        key, count = map(int, reruns.split())
        for earlier in Submission.objects.filter(access.controlled_by(request.user), id=key):
            receipt.warnings.extend(failures.record_rerun(request.user, earlier, count, receipt.submission))
    return go_to_submission(request, receipt.submission.id, receipt.warnings)


@login_required
@require_POST
def copy_files(request: PageRequest, label: str) -> HttpResponse:
    """Answers with the id of a new upload, which holds the files that the job was submitted with."""
    upload = uploads.copy(request.user, find_job(label).submission)
    return JsonResponse({"id": upload.id if upload else ""})


@login_required
@require_safe
def files(request: PageRequest) -> HttpResponse:
    key = request.GET.get("upload", "")[:15]
    still_open = Upload.objects.filter(owner=request.user, submission=None)
    upload = still_open.filter(id=int(key)).first() if key.isdecimal() else None
    listed = sorted(uploads.names(upload).items()) if upload else []
    context = {"files": listed, "total": sum(size for _, size in listed), "gone": key and not upload}
    return render(request, "submit/_files.html", context)


@login_required
@require_POST
def save_template(request: PageRequest) -> HttpResponse:
    fields = {name: value for name in saved_templates.FIELDS if (value := request.POST.get(name))}
    saved_templates.save(request.user, request.POST.get("template_name", ""), fields)
    return _templates(request)


@login_required
@require_POST
def delete_template(request: PageRequest, template_id: int) -> HttpResponse:
    saved_templates.find(request.user, template_id).delete()
    return _templates(request)


def _templates(request: PageRequest) -> HttpResponse:
    templates = saved_templates.templates_of(request.user).only("name")
    return render(request, "submit/_templates.html", {"templates": templates})
