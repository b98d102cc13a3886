"""Warnings about a job that its state does not show, such as a failing transfer."""

from __future__ import annotations

from scheduler.execution import log_errors
from scheduler.jobs.ads import PROCESS_LIMIT_ERROR, TRANSFER_ERROR, JobAd
from scheduler.models import Job


def warnings_for(job: Job) -> list[str]:
    found = log_errors.of_job(job)
    if job.run_id and (error := JobAd(job).text(TRANSFER_ERROR)):
        found.append(f"{error.removesuffix('.')}. The transfer is tried again by itself.")
    if error := JobAd(job).text(PROCESS_LIMIT_ERROR):
        found.append(f"{error}. Start fewer, request more cores, or have an admin set MAX_PROCESSES_PER_JOB.")
    return found
