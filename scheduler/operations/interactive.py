"""Giving an interactive job more time, and ending it with its files kept."""

from __future__ import annotations

from caraway.errors import BadInput, Conflict
from caraway.language.interactive import TIME_LIMIT, in_words, is_interactive
from scheduler.config import knobs
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.jobs.queries import controlled_job
from scheduler.models import Job, User
from scheduler.models.jobs import FINISHED
from scheduler.policy import interactive

USUAL_EXTENSION = 3600


def extend(by: User, label: str, seconds: int = USUAL_EXTENSION) -> Job:
    """Add to a job's time limit, as far as the pool allows. That counts as use of the job."""
    if seconds < 1:
        raise BadInput("Extend a job by at least a second.")
    with open_ledger(by.username) as ledger:
        job = _load(ledger, by, label)
        clocks = interactive.clocks_of(job)
        if clocks is None or clocks.run.stopping:
            raise Conflict(f"Job {job.label} is not running, so it cannot be extended.")
        most = interactive.Limits.of(knobs()).most
        if clocks.seconds >= most:
            raise Conflict(f"An interactive job may run for at most {in_words(most)} (INTERACTIVE_MAX_TIME).")
        added = min(seconds, most - clocks.seconds)
        clocks.seconds += added
        clocks.warned_of_time = False
        clocks.save()
        interactive.note_use(clocks.run_id, ledger.now)
        lifecycle.edit(ledger, job, {TIME_LIMIT: str(int(clocks.seconds))}, f"Extended by {in_words(added)}")
    return job


def end(by: User, label: str, reason: str = "") -> Job:
    """End a job in good order. One that has not started is removed, and one that is ending is left to."""
    reason = reason or f"It was ended by {by.username}."
    with open_ledger(by.username) as ledger:
        job = _load(ledger, by, label)
        clocks = interactive.clocks_of(job)
        if job.state in FINISHED:
            return job
        if clocks is None or (clocks.run.stopping and job.hold_code is not None):
            lifecycle.remove(ledger, job, reason)
        elif not clocks.run.stopping:
            interactive.end(ledger, job, reason)
    return job


def _load(ledger: Ledger, by: User, label: str) -> Job:
    (job,) = ledger.load([controlled_job(by, label)])
    if job.is_mirrored or not is_interactive(JobAd(job)):
        raise Conflict(f"Job {job.label} is not an interactive job of this pool.")
    return job
