"""What `caraway check-pool` tests about grid jobs."""

from __future__ import annotations

from collections.abc import Iterator

from scheduler.models import Job, Launch, State

_SHOWN = 20


def launches_agree_with_jobs() -> Iterator[str]:
    """A job is `away` just while it has an open launch, unless it was forced out of the queue."""
    launched = Launch.objects.open().values("job")
    for job in Job.objects.own().filter(away=True).exclude(id__in=launched)[:_SHOWN]:
        yield f"Job {job.label} waits for a launch that has ended."
    for job in Job.objects.filter(id__in=launched, away=False).exclude(state=State.REMOVED)[:_SHOWN]:
        yield f"Job {job.label} does not know of its launch."
