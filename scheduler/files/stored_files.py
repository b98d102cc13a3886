"""What each user keeps in the spool, and until when."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from django.db.models import BigIntegerField, Expression, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from scheduler.files import spool
from scheduler.files.expiry import UNUSED_SECONDS
from scheduler.models import KeptOutputs, Submission, SubmitTemplate, Upload, User


@dataclass(frozen=True)
class StoredFiles:
    """The files of one submission or template, or an upload that none has taken."""

    submission: Submission | None
    size: int
    expires_at: float | None
    """None if they stay until they are deleted, or the submission has yet to end."""
    template: SubmitTemplate | None = None


def size_of_files() -> Expression:
    """For annotating submissions: the bytes of each one's inputs and outputs."""
    return _size_in(Upload) + _size_in(KeptOutputs)


def of_submissions(submissions: Sequence[Submission]) -> list[StoredFiles]:
    """The files of each submission, which must be annotated with `size_of_files` as `spool_size`."""
    retention = cache(spool.retention_seconds)  # a query, which is made at most once
    found = []
    for submission in submissions:
        size = getattr(submission, "spool_size", 0)
        expires_at = None
        if size and submission.finished_at:
            seconds = retention()
            expires_at = None if seconds is None else submission.finished_at + seconds
        found.append(StoredFiles(submission, size, expires_at))
    return found


def of_submission(submission: Submission) -> StoredFiles:
    return of_submissions([submission])[0]


def largest(owner: User, count: int) -> list[StoredFiles]:
    """The submissions, templates and unused uploads that take most of a user's space, largest first."""
    submissions = _with_files(owner).annotate(spool_size=size_of_files()).order_by("-spool_size", "-id")
    found = of_submissions(list(submissions[:count]))
    others = _unsubmitted(owner).select_related("template")
    for upload in others.defer("template__fields").order_by("-size")[:count]:
        found.append(StoredFiles(None, upload.size, unused_until(upload), upload.template))
    return sorted(found, key=lambda files: -files.size)[:count]


def count_all(owner: User) -> int:
    """How many submissions, templates and unused uploads take some of a user's space."""
    return _with_files(owner).count() + _unsubmitted(owner).count()


def count_finished(owner: User) -> int:
    """How many of a user's finished submissions still have files."""
    return _with_files(owner).filter(finished_at__isnull=False).count()


def unused_until(upload: Upload) -> float | None:
    """When an upload is deleted unless a submission or a template takes it first. None once one has."""
    return None if upload.submission_id or upload.template_id else upload.created_at + UNUSED_SECONDS


def _unsubmitted(owner: User) -> QuerySet[Upload]:
    return Upload.objects.filter(owner=owner, submission=None, size__gt=0)


def _with_files(owner: User) -> QuerySet[Submission]:
    uploads = Upload.objects.filter(owner=owner, size__gt=0).values("submission")
    outputs = KeptOutputs.objects.filter(submission__owner=owner, size__gt=0).values("submission")
    return Submission.objects.filter(Q(id__in=uploads) | Q(id__in=outputs))


def _size_in(model: type[Upload | KeptOutputs]) -> Coalesce:
    sizes = model.objects.filter(submission=OuterRef("id")).values("size")
    return Coalesce(Subquery(sizes), 0, output_field=BigIntegerField())
