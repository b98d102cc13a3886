"""Clearing the spool of what nobody can want any more."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from pathlib import Path

from django.db.models import Q

from scheduler.database import chunks, writing
from scheduler.files import errands, spool
from scheduler.models import Errand, KeptOutputs, Submission, Upload

UNUSED_SECONDS = 86400  # for an upload that no submission took, and for what a crash left half written


def expire() -> None:
    now = time.time()
    errands.forget_abandoned()
    ended_before = now - spool.retention_seconds()
    unused = Upload.objects.filter(submission=None, created_at__lt=now - UNUSED_SECONDS)
    expired = Q(submission__finished_at__lt=ended_before)
    for rows in (unused, Upload.objects.filter(expired), KeptOutputs.objects.filter(expired)):
        if rows.exists():
            with writing():
                rows.delete()
    # Folders are listed before rows are read, and a row is always made before its folder.
    for batch in chunks(_numbered("uploads"), 500):
        for upload_id in set(batch).difference(
            Upload.objects.filter(id__in=batch).values_list("id", flat=True)
        ):
            shutil.rmtree(spool.upload_folder(upload_id), ignore_errors=True)
    for batch in chunks(_numbered("outputs"), 500):
        wanted = Submission.objects.filter(id__in=batch).exclude(finished_at__lt=ended_before)
        for submission_id in set(batch).difference(wanted.values_list("id", flat=True)):
            shutil.rmtree(spool.area("outputs") / str(submission_id), ignore_errors=True)
    for path in spool.area("errands").glob("*"):
        _remove_if_stray(path, now)


def _numbered(area: str) -> list[int]:
    folder = spool.area(area)
    return [int(name) for name in os.listdir(folder) if name.isdigit()] if folder.exists() else []


def _remove_if_stray(path: Path, now: float) -> None:
    with contextlib.suppress(FileNotFoundError):
        old = path.stat().st_mtime < now - UNUSED_SECONDS
        if old and not (path.name.isdigit() and Errand.objects.filter(id=int(path.name)).exists()):
            path.unlink()
