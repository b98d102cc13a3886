"""What Submit again and Rerun failed start from."""

from __future__ import annotations

from typing import Any

from console.live.pages import Context, PageRequest
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, State
from scheduler.remote.grid import destinations
from scheduler.submit import reruns, resubmission, uploads


def describe(request: PageRequest, job: Job) -> Context:
    """The context of submit/_copy.html, for the job, its cluster (`&whole`) or its submission's `&failed`."""
    submission = job.submission
    context: Context = {"job": job, "has_upload": uploads.of(submission) is not None}
    if "failed" not in request.GET:
        copy = resubmission.copy_of(job, "whole" in request.GET)
        return context | {"copy": copy, "node": JobAd(job).text("DAGNodeName")}
    failed = reruns.failed_jobs(submission)
    context |= {"copy": resubmission.copy_of_jobs(failed), "failed": failed}
    if job.owner_id != request.user.id and "own" in request.GET:
        return context
    held = sum(each.state == State.HELD for each in failed)
    return context | {"rerun_of": submission.id, "held": held, "reruns": reruns.latest(submission)}


def fields(context: Context) -> dict[str, Any]:
    """The Submit form's values for what `describe` gave."""
    job = context["job"]
    return {
        "mode": "file",
        "name": job.submission.name,
        "text": context["copy"].text,
        "pool": destinations.of_job(job),
        "reruns": context.get("rerun_of"),
    }
