"""The dialog that retries a DAG, and the page that submits one again. Both can change its files first."""

from __future__ import annotations

import secrets

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from caraway.errors import CarawayError
from console.common.submissions import find_submission, go_to_submission
from console.dags.pages import files
from console.live.pages import PageRequest
from scheduler.dags import overview
from scheduler.operations import dags


@login_required
@require_http_methods(["GET", "POST"])
def retry(request: PageRequest, id: int) -> HttpResponse:
    submission = find_submission(id)
    dag = dags.find_dag(request.user, submission)
    if request.method == "GET":
        context = files.editor_context(dag) | {"counts": overview.node_counts(dag)}
        return render(request, "dags/_retry.html", context)
    try:
        receipt = dags.retry(request.user, submission, files.posted_changes(request, dag))
    except CarawayError as error:
        return _refuse(request, error)
    return go_to_submission(request, id, receipt.warnings)


@login_required
@require_http_methods(["GET", "POST"])
@never_cache  # so that Back gives a new nonce
def submit_again(request: PageRequest, id: int) -> HttpResponse:
    submission = find_submission(id)
    dag = dags.find_dag(request.user, submission)
    if request.method == "GET":
        context = files.editor_context(dag) | {"nonce": secrets.token_hex(8)}
        return render(request, "dags/again.html", context)
    nonce = request.POST.get("nonce", "")
    try:
        receipt = dags.submitted_again(request.user, submission, nonce)
        receipt = receipt or dags.submit_again(
            request.user, submission, files.posted_changes(request, dag), nonce
        )
    except CarawayError as error:
        return _refuse(request, error)
    return go_to_submission(request, receipt.submission.id, receipt.warnings)


def _refuse(request: PageRequest, error: CarawayError) -> HttpResponse:
    """Only the error is swapped in, so the form keeps what was typed and uploaded."""
    return render(request, "dags/_error.html", {"fault": error}, status=400)
