"""How the jobs that were retried on another machine have fared, and what that says of the first."""

from __future__ import annotations

from collections import defaultdict

from scheduler.execution import faults
from scheduler.execution.faults import Fault
from scheduler.execution.siblings import Fate, Siblings, any_started, fate_of
from scheduler.jobs.ads import JobAd
from scheduler.models import Run, State
from scheduler.models.jobs import FINISHED
from scheduler.negotiation.blame.failures import LONGEST_WAIT_SECONDS, FailedRun, FailedRuns


def decide(failed_runs: FailedRuns) -> None:
    """Decide the runs whose jobs have tried another machine, or now never will."""
    retried = failed_runs.retried()
    runs_by_job = defaultdict(list)
    for run in Run.objects.exclude_prefetched().filter(job__in={job.id for job, _ in retried}):
        runs_by_job[run.job_id].append(run)
    for failed in retried:
        job, run = failed
        later_elsewhere = [
            it for it in runs_by_job[job.id] if it.id > run.id and it.machine_id != run.machine_id
        ]
        fates = {fate_of(other, JobAd(job).success_code, failed_runs.now) for other in later_elsewhere}
        did_better = Fate.GOOD in fates if failed.started else any(it.started_at for it in later_elsewhere)
        if failed.started and Fate.FAILED in fates:
            failed_runs.dismiss(failed)
        elif did_better and failed.is_undecided:
            _blame_machine(failed_runs, failed)
    for failed in failed_runs.retried():
        if not _may_yet_retry(failed_runs, failed):
            failed_runs.dismiss(failed)
        elif _has_waited_enough(failed_runs, failed):
            failed_runs.blame_job(failed)


def _is_waiting(failed: FailedRun) -> bool:
    return failed.job.state == State.IDLE and failed.job.run is None


def _may_yet_retry(failed_runs: FailedRuns, failed: FailedRun) -> bool:
    if failed.job.state in (*FINISHED, State.HELD) or not failed.failed_on:
        return False
    return not _is_waiting(failed) or failed_runs.has_other_machine(failed, failed.failed_on)


def _has_waited_enough(failed_runs: FailedRuns, failed: FailedRun) -> bool:
    """A job that could not start on its own access point waits only briefly to try another machine."""
    job, run = failed
    failed_on_access_point = not failed.started and run.machine_id == job.cluster.access_point_id
    if failed_on_access_point and _is_waiting(failed) and failed_runs.age(failed) > LONGEST_WAIT_SECONDS:
        return not any_started(Siblings([job], run.machine_id, failed_runs.now).elsewhere)
    return False


def _blame_machine(failed_runs: FailedRuns, failed: FailedRun) -> None:
    """The job did well elsewhere. That decides all of its owner's runs that failed there in the same way."""
    job, run = failed
    machine = failed_runs.machine_of(failed)
    failure = failed.failure
    siblings = Siblings([job], machine.id, failed_runs.now)
    since = run.ended_at or 0
    has_worked_since = siblings.did_well_here(since) if failed.started else any_started(siblings.here, since)
    if has_worked_since:  # it has been fixed, or the failure was this job's alone
        failed_runs.dismiss(failed)
        return
    what = "fail at once" if failed.started else "cannot start"
    fault = Fault(
        reason=f"Jobs {what} there, but run well on other machines",
        detail=f"Job {job.label}: {failure.reason.removesuffix('.') if failure else _describe_exit(run)}",
        owner_id=job.owner_id,
        after_start=failed.started,
    )
    faults.set_aside(machine, fault, failed_runs.now)
    for other in failed_runs.undecided_on(machine, job.owner_id):
        if other.run.excused and other.started == failed.started:
            failed_runs.dismiss(other)


def _describe_exit(run: Run) -> str:
    return f"killed by signal {run.exit_signal}" if run.exit_signal else f"exit code {run.exit_code}"
