"""Running jobs again as they were. The new jobs are their owner's, whoever asks for them."""

from __future__ import annotations

from dataclasses import replace

from caraway.language.submit import parse
from scheduler import waits
from scheduler.accounts import access
from scheduler.models import Job, Submission, User
from scheduler.operations.submit import Request, submit_jobs
from scheduler.remote.grid import destinations
from scheduler.submit import amendments, clusters, reruns, resubmission, uploads
from scheduler.submit.clusters import Receipt
from scheduler.submit.resubmission import Copy


def rerun_failed(user: User, submission: Submission, request: Request) -> waits.Steps[Receipt]:
    """Queue the submission's failed jobs as a new submission, and link the two.

    The request gives a name and an upload, if they are to differ from the submission's, and no description.
    """
    access.require_rerun(user, submission)
    request = _asked_by(user, submission, request)
    if earlier := clusters.earlier_receipt(submission.owner, request.idempotency_key, request.digest):
        return earlier
    failed = reruns.failed_jobs(submission)
    copy = resubmission.copy_of_jobs(failed)
    request = replace(request, rerun_of=submission)
    if request.upload_id is None:
        return (yield from _submit_copy(submission, copy, request))
    with uploads.handed_to(submission.owner, uploads.find(user, request.upload_id)) as upload:
        reason = amendments.describe(uploads.changed_from(submission, upload))
        request = replace(request, text=copy.text, upload_id=upload.id, reason=reason)
        return (yield from submit_jobs(submission.owner, request))


def submit_again(user: User, job: Job, whole: bool, idempotency_key: str = "") -> waits.Steps[Receipt]:
    """Queue a copy of the job or, with `whole`, of its cluster."""
    submission = job.submission
    access.require_rerun(user, submission)
    request = Request(pool=destinations.of_job(job), idempotency_key=idempotency_key)
    request = _asked_by(user, submission, request)
    if earlier := clusters.earlier_receipt(submission.owner, request.idempotency_key, request.digest):
        return earlier
    return (yield from _submit_copy(submission, resubmission.copy_of(job, whole), request))


def _asked_by(user: User, submission: Submission, request: Request) -> Request:
    key = reruns.idempotency_key(user, submission, request.idempotency_key)
    return replace(request, name=request.name or submission.name, asked_by=user, idempotency_key=key)


def _submit_copy(submission: Submission, copy: Copy, request: Request) -> waits.Steps[Receipt]:
    """Queue the copy with the submission's own files."""
    owner = submission.owner
    if copy.origin:
        resolved = copy.origin.apply(parse(copy.text)).to_json()
        machine = copy.origin.access_point.name
        request = replace(request, resolved=resolved, source=copy.text, access_point=machine)
        return (yield from submit_jobs(owner, request))
    with uploads.copied(submission) as upload:
        request = replace(request, text=copy.text, upload_id=upload.id if upload else None)
        return (yield from submit_jobs(owner, request))
