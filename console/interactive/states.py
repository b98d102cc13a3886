"""How far an app's job has got, for the Interactive page and for REST."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from caraway.language.interactive import END_REASON
from console.jobs import descriptions
from scheduler.config import knobs
from scheduler.execution import apps
from scheduler.jobs import counts
from scheduler.jobs.ads import SETUP_STEP, JobAd
from scheduler.models import Job, User
from scheduler.negotiation.why.explanations import Explainer
from scheduler.operations.apps import has_files, runs_in_home
from scheduler.operations.entry import Kind

AppState = Literal["waiting", "starting", "ready", "suspended", "held", "ending", "ended", "failed"]
_JOB_STATES = {
    "waiting": "idle",
    "starting": "idle",
    "ready": "running",
    "ending": "idle",
    "ended": "completed",
}


@dataclass(frozen=True)
class AppStatus:
    job: Job
    state: AppState
    reason: str
    """Why it waits, what it is doing as it starts, or why it is held or has ended."""

    @property
    def id(self) -> str:
        return self.job.label

    @property
    def app(self) -> str:
        return JobAd(self.job).text(apps.NAME) or ""

    @property
    def title(self) -> str:
        return JobAd(self.job).text("JobBatchName") or self.app

    @property
    def serves_pages(self) -> bool:
        return apps.serves_pages(JobAd(self.job))

    @property
    def is_turned_off(self) -> bool:
        return (Kind.APP if self.serves_pages else Kind.TERMINAL).refusal(knobs()) is not None

    @property
    def runs_in_home(self) -> bool:
        return runs_in_home(self.job)

    @property
    def has_files(self) -> bool:
        return has_files(self.job)

    @property
    def job_state(self) -> str:
        """The state of a job whose colour and icon this one takes."""
        return _JOB_STATES.get(self.state, self.state)

    @property
    def is_over(self) -> bool:
        return self.state in ("ended", "failed")


def statuses(user: User, jobs: list[Job]) -> list[AppStatus]:
    explainer = Explainer(user)
    return [AppStatus(job, *_state_of(job, explainer)) for job in jobs]


def _state_of(job: Job, explainer: Explainer) -> tuple[AppState, str]:
    ad = JobAd(job)
    word = counts.state_of(job)
    if word == "held":
        return "held", job.hold_reason
    if job.run and job.run.stopping:
        return "ending", ""
    match word:
        case "idle":
            return "waiting", explainer.sentence(job)
        case "running":
            is_ready = apps.is_ready(job)
            return ("ready", "") if is_ready else ("starting", ad.text(SETUP_STEP) or "")
        case "suspended":
            return "suspended", ""
        case "failed":
            return "failed", f"It stopped by itself: {descriptions.ending(job.exit_code, job.exit_signal)}."
    return "ended", ad.text(END_REASON) or ad.text("RemoveReason") or ""
