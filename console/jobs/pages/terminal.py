"""The page of a terminal in a job. Its shell is reached by the job's socket, from static/terminals/."""

from __future__ import annotations

from caraway.errors import NotAllowed
from caraway.language.interactive import END_REASON
from console.common.middleware import CONTENT_POLICY
from console.live.pages import Context, PageRequest, live_page
from scheduler.jobs.ads import SETUP_STEP, JobAd
from scheduler.jobs.selection import find_job
from scheduler.models import Job, State
from scheduler.operations import entry

# xterm.js writes style sheets for its sizes and colours. Scripts are held to the usual policy.
_CONTENT_POLICY = f"{CONTENT_POLICY}; style-src 'self' 'unsafe-inline'"


def _progress(job: Job, refusal: Exception | None) -> str:
    """Why there is no shell to be had. For an idle job, the card of why it waits says so."""
    if refusal is None or job.state == State.IDLE:
        return ""
    if job.state == State.HELD:
        return f"Job {job.label} is held: {job.hold_reason}"
    ad = JobAd(job)
    if isinstance(refusal, entry.NotStarted) and (step := ad.text(SETUP_STEP)):
        return f"{step}."
    if job.state == State.COMPLETED and (reason := ad.text(END_REASON)):
        return f"Job {job.label} has ended. {reason}"
    return str(refusal)


@live_page(
    "terminals/page.html",
    parts=["terminals/_controls.html", "terminals/_job.html"],
    content_policy=_CONTENT_POLICY,
)
def terminal(request: PageRequest, label: str) -> Context:
    """It may be opened before the job runs, and then says why it waits."""
    job = find_job(label)
    refusal = entry.refusal(request.user, job, entry.Kind.TERMINAL)
    if isinstance(refusal, NotAllowed):
        raise refusal
    return {
        "job": job,
        "is_open": refusal is None,
        "run": job.run if refusal is None or job.state == State.SUSPENDED else None,
        "progress": _progress(job, refusal),
        "live": request.path,  # the query names a shell, which is no concern of the parts
    }
