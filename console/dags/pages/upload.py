"""Submitting a DAG, with its files, from the browser."""

from __future__ import annotations

import hashlib
import posixpath

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from caraway.errors import BadInput, CarawayError
from caraway.language.dag.reader import read
from caraway.language.dag.workflow import Kind, Options, Workflow
from console.common.submissions import go_to_submission
from console.dags.forms import UploadForm
from console.live.pages import Context, PageRequest
from scheduler.dags import submission, uploaded_dags
from scheduler.models import Upload
from scheduler.submit import uploads

_CHOICES, _MISSING_SHOWN = 200, 5


@login_required
@require_safe
def page(request: PageRequest) -> HttpResponse:
    return render(request, "dags/upload.html", {"form": UploadForm()})


def _options(asked: Context) -> Options:
    """Paths are taken from the DAG file's own folder, where it would have been submitted."""
    return Options(max_jobs=asked["max_jobs"], use_dag_dir=True)


def _choose(request: PageRequest, asked: Context, shown: Context) -> tuple[Upload, str]:
    """The upload and its DAG file. `shown` is given the files that could be chosen instead."""
    upload = uploads.find(request.user, asked["upload"]) if asked["upload"] else None
    if not upload or not (names := set(uploads.names(upload))):
        raise BadInput("Add the DAG file, and the files that it names.")
    choices = sorted(names, key=lambda name: (not name.lower().endswith(".dag"), name.count("/"), name))
    chosen = asked["file"] if asked["file"] in names else choices[0]
    shown |= {"choices": choices[:_CHOICES], "names": names, "chosen": chosen}
    return upload, chosen


def _missing(workflow: Workflow, names: set[str]) -> list[str]:
    needed = (node.work for node in workflow.nodes if node.kind != Kind.JOIN and not node.done)
    paths = {
        posixpath.join(work.directory, work.file) for work in needed if work.inline is None and not work.noop
    }
    return sorted(set(map(posixpath.normpath, paths)) - names)


@login_required
@require_POST
def preview(request: PageRequest) -> HttpResponse:
    shown: Context = {}
    try:
        asked = UploadForm(request.POST).checked()
        if asked["upload"]:
            upload, file = _choose(request, asked, shown)
            workflow = read([file], lambda path: uploaded_dags.text_of(upload, path), _options(asked))
            missing = _missing(workflow, shown["names"])
            shown |= {
                "nodes": sum(node.kind != Kind.JOIN for node in workflow.nodes),
                "layers": workflow.nodes[-1].layer + 1,
                "warnings": workflow.warnings + submission.about_scripts(workflow, submission.Site()),
                "missing": missing[:_MISSING_SHOWN],
                "more_missing": max(len(missing) - _MISSING_SHOWN, 0),
            }
    except CarawayError as error:
        shown["fault"] = error
    return render(request, "dags/_preview.html", shown)


@login_required
@require_POST
def submit(request: PageRequest) -> HttpResponse:
    """An upload belongs to one submission, so the same choices for the same upload are a double click."""
    shown: Context = {}
    try:
        asked = UploadForm(request.POST).checked()
        upload, file = _choose(request, asked, shown)
        key = hashlib.sha256(repr((upload.id, file, asked["name"], asked["max_jobs"])).encode()).hexdigest()
        receipt = submission.accept_upload(request.user, upload, [file], _options(asked), asked["name"], key)
    except CarawayError as error:
        return render(request, "dags/_preview.html", shown | {"fault": error}, status=400)
    return go_to_submission(request, receipt.submission.id, receipt.warnings)
