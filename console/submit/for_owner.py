"""What an operator gets in place of the Submit page, for another user's jobs: those jobs as they were."""

from __future__ import annotations

import secrets

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from console.common.submissions import go_to_submission
from console.live.pages import Context, PageRequest
from scheduler import waits
from scheduler.jobs.queries import controlled_job
from scheduler.models import Job
from scheduler.operations import reruns
from scheduler.operations.submit import Request


def applies_to(request: PageRequest, job: Job) -> bool:
    """`&own` asks for a copy of one's own. So does a job of an attached pool, whose owner may be unknown."""
    return job.owner_id != request.user.id and not job.is_mirrored and "own" not in request.GET


def page(request: PageRequest, context: Context) -> HttpResponse:
    return render(request, "submit/for_owner.html", context | {"nonce": secrets.token_hex(8)})


@login_required
@require_POST
@waits.resumable
def submit(request: PageRequest, label: str) -> waits.Steps[HttpResponse]:
    """Takes the query string of the page. The jobs' text is made afresh, and never taken from the form."""
    job = controlled_job(request.user, label)
    nonce = request.POST.get("nonce", "")
    if "failed" in request.GET:
        receipt = yield from reruns.rerun_failed(request.user, job.submission, Request(idempotency_key=nonce))
    else:
        receipt = yield from reruns.submit_again(request.user, job, "whole" in request.GET, nonce)
    return go_to_submission(request, receipt.submission.id, receipt.warnings)
