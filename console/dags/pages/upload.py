"""Submitting a DAG, with its files, from the browser."""

from __future__ import annotations

import hashlib

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from caraway.errors import BadInput, CarawayError
from caraway.language.dag.reader import read
from caraway.language.dag.workflow import Kind, Options
from console.common.submissions import go_to_submission
from console.dags.forms import UploadForm
from console.live.pages import Context, PageRequest
from scheduler.dags import missing_files, submission, uploaded_dags
from scheduler.models import Upload
from scheduler.submit import uploads

_CHOICES_SHOWN = 200
_MISSING_SHOWN = 5


@login_required
@require_safe
@never_cache  # or Back could show one user's draft to the next
def page(request: PageRequest) -> HttpResponse:
    return render(request, "dags/upload.html", {"form": UploadForm()})


def _options(fields: Context) -> Options:
    """Paths are taken from the DAG file's own folder, where it would have been submitted."""
    return Options(max_jobs=fields["max_jobs"], use_dag_dir=True)


def _choose_dag_file(request: PageRequest, fields: Context, context: Context) -> tuple[Upload, str]:
    """The upload and its DAG file. The other files that could be chosen are added to `context`."""
    upload = uploads.find(request.user, fields["upload"]) if fields["upload"] else None
    names = set(uploads.names(upload)) if upload else set()
    if not upload or not names:
        raise BadInput("Add the DAG file, and the files that it names.")
    choices = sorted(names, key=lambda name: (not name.lower().endswith(".dag"), name.count("/"), name))
    chosen = fields["file"] if fields["file"] in names else choices[0]
    context |= {"choices": choices[:_CHOICES_SHOWN], "names": names, "chosen": chosen}
    return upload, chosen


@login_required
@require_POST
def preview(request: PageRequest) -> HttpResponse:
    context: Context = {}
    try:
        fields = UploadForm(request.POST).checked()
        if fields["upload"]:
            upload, file = _choose_dag_file(request, fields, context)
            workflow = read([file], lambda path: uploaded_dags.text_of(upload, path), _options(fields))
            missing = missing_files.find(workflow, upload, context["names"])
            context |= {
                "nodes": sum(node.kind != Kind.JOIN for node in workflow.nodes),
                "layers": workflow.nodes[-1].layer + 1,
                "warnings": workflow.warnings
                + submission.script_warnings(workflow, submission.DagLocation()),
                "missing": missing[:_MISSING_SHOWN],
                "more_missing": max(len(missing) - _MISSING_SHOWN, 0),
            }
    except CarawayError as error:
        context["fault"] = error
    return render(request, "dags/_preview.html", context)


@login_required
@require_POST
def submit(request: PageRequest) -> HttpResponse:
    """Queue the DAG. Its idempotency key is made from the fields, so a double click queues it once."""
    context: Context = {}
    try:
        fields = UploadForm(request.POST).checked()
        upload, file = _choose_dag_file(request, fields, context)
        key = hashlib.sha256(repr((upload.id, file, fields["name"], fields["max_jobs"])).encode()).hexdigest()
        receipt = submission.accept_upload(
            request.user, upload, [file], _options(fields), fields["name"], key
        )
    except CarawayError as error:
        return render(request, "dags/_preview.html", context | {"fault": error}, status=400)
    return go_to_submission(request, receipt.submission.id, receipt.warnings)
