"""Clearing the spool of what has expired, and of what its owner has done with."""

from __future__ import annotations

import contextlib
import shutil
import time
from pathlib import Path

from django.db.models import Q

from caraway.errors import Conflict
from scheduler import clock_steps
from scheduler.accounts import access
from scheduler.db import chunks, writing
from scheduler.files import agent_requests, spool
from scheduler.models import AgentRequest, KeptOutputs, Submission, Upload, User

UNUSED_SECONDS = 86400  # for an upload that no submission took, and for what a crash left half written


def expire() -> None:
    now = time.time()
    agent_requests.forget_abandoned()
    unused = Upload.objects.filter(submission=None, created_at__lt=now - UNUSED_SECONDS)
    if unused.exists():
        with writing():
            unused.delete()
    seconds = spool.retention_seconds()
    ended_before = 0 if seconds is None else clock_steps.ago(seconds)
    if seconds is not None:
        _discard(Q(finished_at__lt=ended_before))
    # Folders are listed before rows are read, and a row is always made before its folder.
    for batch in chunks(spool.numbered("uploads"), 500):
        for upload_id in set(batch).difference(
            Upload.objects.filter(id__in=batch).values_list("id", flat=True)
        ):
            shutil.rmtree(spool.upload_folder(upload_id), ignore_errors=True)
    for batch in chunks(spool.numbered("outputs"), 500):
        wanted = Submission.objects.filter(id__in=batch).exclude(finished_at__lt=ended_before)
        for submission_id in set(batch).difference(wanted.values_list("id", flat=True)):
            shutil.rmtree(spool.area("outputs") / str(submission_id), ignore_errors=True)
    for path in spool.area("errands").glob("*"):
        _remove_if_stray(path, now)


def _remove_if_stray(path: Path, now: float) -> None:
    with contextlib.suppress(FileNotFoundError):
        old = path.stat().st_mtime < now - UNUSED_SECONDS
        if old and not (path.name.isdigit() and AgentRequest.objects.filter(id=int(path.name)).exists()):
            path.unlink()


def discard_submission(by: User, submission: Submission) -> None:
    """Delete its inputs and outputs."""
    access.require_control(by, submission)
    if submission.finished_at is None:
        raise Conflict(f"Submission {submission.id} has unfinished jobs, which may need its files.")
    _discard(Q(id=submission.id))


def discard_finished(owner: User, ended_by: float | None = None) -> None:
    """The files of every finished submission, and the uploads that none has taken within an hour."""
    with writing():
        stale = Upload.objects.filter(owner=owner, submission=None, created_at__lt=time.time() - 3600)
        unused = list(stale.values_list("id", flat=True))
        stale.delete()
    for key in unused:
        shutil.rmtree(spool.upload_folder(key), ignore_errors=True)
    _discard(Q(owner=owner) if ended_by is None else Q(owner=owner, finished_at__lte=ended_by))


def _discard(which: Q) -> None:
    finished = Submission.objects.filter(which, finished_at__isnull=False)
    uploads = Upload.objects.filter(submission__in=finished)
    outputs = KeptOutputs.objects.filter(submission__in=finished)
    if not (uploads.exists() or outputs.exists()):
        return
    with writing():
        finished.filter(
            Q(id__in=uploads.values("submission")) | Q(id__in=outputs.values("submission"))
        ).update(files_deleted=True)
        folders = [spool.upload_folder(key) for key in uploads.values_list("id", flat=True)]
        folders += [spool.area("outputs") / str(key) for key in outputs.values_list("submission", flat=True)]
        uploads.delete()
        outputs.delete()
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
