"""Evaluating policy as of the moment that a run ended, when the report of that arrives late."""

from __future__ import annotations

from copy import copy

from scheduler.models import Job

PROMPT_SECONDS = 2.0  # a report that is no older than this counts as current
_DATES = ("queued_at", "entered_state_at", "first_started_at", "started_at")


def as_it_was(job: Job, seconds_ago: float) -> Job:
    """A copy of the job in which `time() - JobCurrentStartDate` and the like are what they were then.

    The evaluator's clock cannot be set back, so the job's dates are moved forward instead.
    """
    if seconds_ago <= PROMPT_SECONDS:
        return job
    earlier = copy(job)
    for column in _DATES:
        moment = getattr(job, column)
        if moment is not None:
            setattr(earlier, column, moment + seconds_ago)
    return earlier
