"""Who gets through to a job's app. Each request is checked afresh, by the rules of every way into a job."""

from __future__ import annotations

from caraway.errors import Conflict
from caraway.protocol.multiplexing import StreamBroken
from console.app_proxy.passes import Pass
from console.common.error_statuses import NotSignedIn
from scheduler.execution import apps
from scheduler.jobs.ads import JobAd
from scheduler.jobs.selection import find_job
from scheduler.operations import entry
from scheduler.operations.entry import Credential, Entry, Kind


def admit(credential: Credential, label: str) -> tuple[Entry, apps.Endpoint]:
    admitted = entry.check(credential, label, Kind.APP)
    job = find_job(label)
    if job.run_id != admitted.run_id:
        raise Conflict(f"Job {label} has just stopped.")
    endpoint = apps.endpoint(job)
    if endpoint is None and apps.serves_pages(JobAd(job)):
        raise StreamBroken(f"The app of job {label} is still starting.")
    if endpoint is None:
        raise Conflict(f"Job {label} is not an app that has pages.")
    return admitted, endpoint


def admit_holder(held: Pass | None, label: str) -> tuple[Entry, apps.Endpoint]:
    """Raises NotSignedIn if a visit to the console may help."""
    if held is None:
        raise NotSignedIn("Open this app from the console's Interactive page.")
    try:
        admitted, endpoint = admit(Credential(held.user_id, session_key=held.session_key), label)
    except entry.SignedOut:
        raise NotSignedIn("You are signed out. Sign in to the console, and open the app again.") from None
    if admitted.run_id not in held.runs:
        raise NotSignedIn("Open this app from the console's Interactive page.")
    return admitted, endpoint
