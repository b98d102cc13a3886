"""The page of one job, and its buttons that need no confirmation."""

from __future__ import annotations

import time
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from caraway.language import images
from console.common import sweeps
from console.common.forms import PageForm, key_field
from console.common.toasts import toast
from console.jobs import descriptions
from console.jobs.forms import ACTIONS
from console.jobs.pages import history
from console.jobs.warnings import warnings_for
from console.live.pages import Context, PageRequest, live_page
from console.remote.addresses import query_for
from scheduler import signals
from scheduler.execution import apps
from scheduler.jobs.ads import CHECKPOINT_TIME, SETUP_STEP, JobAd
from scheduler.jobs.queries import controlled_job
from scheduler.jobs.transitions import TRANSITIONS
from scheduler.models import Job, Run
from scheduler.models.submissions import Universe
from scheduler.operations import actions, output, running
from scheduler.remote import sources, watched_jobs
from scheduler.remote.sources import Source
from scheduler.submit import reruns

IMMEDIATE_ACTIONS = ("hold", "release", "suspend", "continue", "vacate")
_STREAMS = {"stdout": "Standard output", "stderr": "Standard error"}


class EventPageForm(PageForm):
    before = key_field()


def heading_context(job: Job) -> Context:
    """The context of jobs/_heading.html. `can` holds the actions that the job's state allows."""
    moves = {move.value for state, move in TRANSITIONS if state == job.state and job.left_at is None}
    watched_jobs.watch([job.id])
    command = sweeps.command(JobAd(job))
    pool = sources.of_job(job)
    return {"job": job, "can": moves, "command": command, "pool": pool, "again_url": _again_url(job)}


def _streams(ad: JobAd) -> dict[str, str]:
    """The titles of the streams to show. An app's two are one log."""
    return {"stdout": "Log"} if apps.listens(ad) else _STREAMS


def _again_url(job: Job) -> str:
    """Where Submit again leads. No submit file makes a DAG's controller, so for one it leads to the DAG."""
    if job.cluster.universe != Universe.SCHEDULER:
        return reverse("submit", query={"from": job.label})
    return "" if job.is_mirrored else reverse("submit-dag-again", args=[job.submission_id])


def _used(job: Job, run: Run | None) -> dict[str, float]:
    """What the latest run used. A job that runs elsewhere has no run, so its own totals serve."""
    measured: Job | Run
    if run and run.started_at:
        measured = run
        seconds = (run.ended_at or time.time()) - run.started_at
    else:
        measured = job
        seconds = descriptions.run_seconds(job)
        if not (job.peak_memory_kb and seconds):
            return {}
    cpu = measured.user_cpu + measured.system_cpu
    memory_mb = (measured.peak_memory_kb or 0) / 1024
    cores = measured.cpus_usage or cpu / max(seconds, 0.1)
    return {"memory": memory_mb, "cpu_seconds": cpu, "cores": cores}


def _usage(job: Job, run: Run | None) -> Context:
    """What the job has used, beside what it asks for."""
    ad = JobAd(job)
    used = _used(job, run)
    memory = (job.run_id and job.memory_mb) or ad.number("RequestMemory") or job.memory_mb
    return {
        "asked_memory": memory,
        "memory_state": "failed" if memory and used.get("memory", 0) > memory else "running",
        "asked_cores": ad.number("RequestCpus") or 1,
        "disk_state": "failed" if run and 0 < run.disk_kb < run.peak_disk_kb else "running",
        "used": used,
    }


def _held_alike(job: Job, source: Source) -> Context:
    """How many of the owner's jobs are held for this job's cause, and the query string that lists them."""
    if job.hold_code is None:
        return {}
    jobs = source.jobs(by_index=False)
    alike = jobs.filter(hold_code=job.hold_code, hold_subcode=job.hold_subcode, owner=job.owner_id)
    query = {"state": "held", "cause": f"{job.hold_code}.{job.hold_subcode}", "owner": job.owner.username}
    return {"alike": alike.count(), "alike_query": urlencode(query | query_for(source))}


@live_page(
    "jobs/detail.html",
    parts=["jobs/_heading.html", "jobs/_detail.html"],
    topics=[signals.JOBS, signals.MACHINES],
    every=2,
)
def job(request: PageRequest, label: str) -> Context:
    found = controlled_job(request.user, label)
    entries, earlier = history.events(found, EventPageForm(request.GET).checked()["before"])
    all_runs = found.runs.exclude_prefetched()
    runs = list(all_runs.select_related("machine").order_by("-id")[: history.SHOWN])
    latest = next((run for run in runs if not history.only_delivered(run)), None)
    ad = JobAd(found)
    now = time.time()
    heading = heading_context(found)
    return heading | {
        "entries": entries,
        "earlier": earlier,
        "warnings": warnings_for(found),
        "setup_step": ad.text(SETUP_STEP) if found.run_id else "",
        "runs": [
            (run, history.outcome(run), (run.ended_at or now) - (run.started_at or now)) for run in runs
        ],
        "earlier_runs": all_runs.count() - len(runs) if len(runs) == history.SHOWN else 0,
        "latest_run": latest,
        "may_look_in": latest
        and latest.started_at
        and found.run_id
        and not running.refusal(request.user, found),
        "came_back": not runs and output.has_grid_outputs(found),
        "usage": _usage(found, latest),
        "run_seconds": descriptions.run_seconds(found),
        "ending": descriptions.ending(found.exit_code, found.exit_signal),
        "due": descriptions.due(found),
        "checkpoint_at": ad.number(CHECKPOINT_TIME),
        "directory": ad.text("Iwd"),
        "image": next(filter(None, map(ad.text, images.ATTRIBUTES)), ""),
        "environment_file": ad.text("EnvironmentFile"),
        "group": ad.text("AcctGroup") or ad.text("AccountingGroup"),
        "limits": (ad.text("ConcurrencyLimits") or "").replace(",", ", "),
        "cause": descriptions.hold_cause(found.hold_code or 0, found.hold_subcode or 0),
        "out_of_memory": descriptions.out_of_memory(found.hold_code, found.hold_subcode),
        "held_after_failing": found.id in reruns.rerunnable_holds([found]),
        "node": ad.text("DAGNodeName"),
        "streams": _streams(ad).items(),
        **_held_alike(found, heading["pool"]),
    }


@login_required
@require_POST
def act_on_job(request: PageRequest, label: str, action: str) -> HttpResponse:
    changed = actions.act_on_job(request.user, actions.Request(actions.Action(action)), label)
    return toast(f"{ACTIONS[action].done} job {changed.label}.")
