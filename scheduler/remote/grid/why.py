"""Why an idle grid job is not running."""

from __future__ import annotations

from scheduler.models import Job


def sentence_for(job: Job) -> str:
    launch = job.launches.filter(ended_at=None).first()
    if launch is None:
        return "It is about to be handed to its grid resource."
    if launch.trouble:
        return f"It waits for {launch.resource}: {launch.trouble}"
    if launch.closing:
        return f"Its last attempt, at {launch.resource}, has yet to stop."
    if not launch.remote_id:
        return f"It is being handed to {launch.resource}."
    return f"It has been handed to {launch.resource}, where {launch.remote_id} has yet to start."
