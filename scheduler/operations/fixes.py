"""Applying the fix that is offered with the explanation of why a job waits."""

from __future__ import annotations

from caraway.errors import Conflict
from scheduler import waits
from scheduler.models import Job, User
from scheduler.negotiation import why
from scheduler.operations import actions, drains
from scheduler.remote import sources


@waits.resumable
def apply_fix(by: User, job: Job, label: str, to_all: bool = False) -> waits.Steps[int]:
    """Make the change that was offered under this label. Returns the number of jobs that were edited."""
    fix = sources.of_job(job).explain(by, job).fix
    if fix is None or fix.label != label:
        raise Conflict("The pool or the job has changed, and that would no longer help.")
    if fix.turn_on:
        drains.turn_on(by, fix.turn_on)
        return 0
    request = actions.Request(actions.Action.EDIT, reason=fix.label, attributes=fix.attributes)
    keys = why.similar_keys(job) if to_all else [job.id]
    outcome = yield from actions.acting(by, request, keys)
    return outcome.changed
