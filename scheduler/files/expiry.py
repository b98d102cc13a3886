"""Clearing the spool of what has expired, and of what its owner is done with."""

from __future__ import annotations

import contextlib
import shutil
import time
from pathlib import Path

from django.db.models import Q, QuerySet

from caraway.errors import Conflict
from scheduler import clock_steps
from scheduler.accounts import access
from scheduler.db import chunks, writing
from scheduler.files import agent_requests, spool
from scheduler.models import AgentRequest, KeptOutputs, Submission, Upload, User

UNUSED_SECONDS = 86400  # for an upload that no submission took, and for what a crash left half written


def expire() -> None:
    """Delete unused uploads, the files of submissions that are past their retention, and stray files."""
    now = time.time()
    agent_requests.forget_abandoned()
    unused = Upload.objects.unused().filter(created_at__lt=now - UNUSED_SECONDS)
    if unused.exists():
        with writing():
            unused.delete()
    retention = spool.retention_seconds()
    ended_before = 0.0
    if retention is not None:
        ended_before = clock_steps.ago(retention)
        _discard(Q(finished_at__lt=ended_before))
    _remove_folders("uploads", keep=Upload.objects.all())
    _remove_folders("outputs", keep=Submission.objects.exclude(finished_at__lt=ended_before))
    for path in spool.area(spool.AGENT_REQUESTS).glob("*"):
        _remove_if_stray(path, now)


def _remove_folders(area: str, keep: QuerySet[Upload] | QuerySet[Submission]) -> None:
    """Remove the folders of an area whose ids are not among `keep`.

    No new folder is mistaken for a stray: folders are listed before rows are read, and a row is made first.
    """
    for ids in chunks(spool.numbered(area), 500):
        kept = keep.filter(id__in=ids).values_list("id", flat=True)
        for stray_id in set(ids).difference(kept):
            shutil.rmtree(spool.area(area) / str(stray_id), ignore_errors=True)


def _remove_if_stray(path: Path, now: float) -> None:
    with contextlib.suppress(FileNotFoundError):
        if path.stat().st_mtime >= now - UNUSED_SECONDS:
            return
        has_row = path.name.isdigit() and AgentRequest.objects.filter(id=int(path.name)).exists()
        if not has_row:
            path.unlink()


def discard_submission(by: User, submission: Submission) -> None:
    """Delete a finished submission's inputs and outputs."""
    access.require_control(by, submission)
    if submission.finished_at is None:
        raise Conflict(f"Submission {submission.id} has unfinished jobs, which may need its files.")
    _discard(Q(id=submission.id))


def discard_finished(owner: User, ended_by: float | None = None) -> None:
    """Delete the files of a user's finished submissions, and uploads that none has taken within an hour."""
    discard_unused(Q(owner=owner, created_at__lt=time.time() - 3600))
    _discard(Q(owner=owner) if ended_by is None else Q(owner=owner, finished_at__lte=ended_by))


def discard_unused(which: Q) -> None:
    """Delete the unused ones among these uploads. That can be slow, so do not hold the writer's lock."""
    unused = Upload.objects.unused().filter(which)
    with writing():
        keys = list(unused.values_list("id", flat=True))
        unused.delete()
    for key in keys:
        shutil.rmtree(spool.upload_folder(key), ignore_errors=True)


def _discard(which: Q) -> None:
    """Delete the files of the finished ones among these submissions: first the rows, then the folders."""
    finished = Submission.objects.filter(which, finished_at__isnull=False)
    uploads = Upload.objects.filter(submission__in=finished)
    outputs = KeptOutputs.objects.filter(submission__in=finished)
    if not (uploads.exists() or outputs.exists()):
        return
    with writing():
        has_files = Q(id__in=uploads.values("submission")) | Q(id__in=outputs.values("submission"))
        finished.filter(has_files).update(files_deleted=True)
        folders = [spool.upload_folder(key) for key in uploads.values_list("id", flat=True)]
        folders += [spool.area("outputs") / str(key) for key in outputs.values_list("submission", flat=True)]
        uploads.delete()
        outputs.delete()
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
