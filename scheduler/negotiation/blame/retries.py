"""How the jobs that were sent to another machine have fared, and what that says of the first."""

from __future__ import annotations

from collections import defaultdict

from scheduler.execution import faults
from scheduler.execution.faults import Fault
from scheduler.execution.siblings import Fate, Siblings, any_started, fate_of, success_code
from scheduler.models import Run, State
from scheduler.models.jobs import FINISHED
from scheduler.negotiation.blame.failures import LONGEST_WAIT_SECONDS, Doubt, Doubts


def hear(doubts: Doubts) -> None:
    sent = doubts.sent_elsewhere()
    runs_by_job = defaultdict(list)
    for run in Run.objects.exclude_prefetched().filter(job__in={job.id for job, _ in sent}):
        runs_by_job[run.job_id].append(run)
    for doubt in sent:
        job, run = doubt
        others = [it for it in runs_by_job[job.id] if it.id > run.id and it.machine_id != run.machine_id]
        fates = {fate_of(other, success_code(job), doubts.now) for other in others}
        did_better = Fate.GOOD in fates if doubt.started else any(it.started_at for it in others)
        if doubt.started and Fate.FAILED in fates:
            doubts.close(doubt)
        elif did_better and doubt.is_open:
            _blame_machine(doubts, doubt)
    for doubt in doubts.sent_elsewhere():
        if not _may_get_opinion(doubts, doubt):
            doubts.close(doubt)
        elif _has_waited_enough(doubts, doubt):
            doubts.let_stand(doubt)


def _is_waiting(doubt: Doubt) -> bool:
    return doubt.job.state == State.IDLE and doubt.job.run is None


def _may_get_opinion(doubts: Doubts, doubt: Doubt) -> bool:
    if doubt.job.state in (*FINISHED, State.HELD) or not doubt.failed_on:
        return False
    return not _is_waiting(doubt) or doubts.has_elsewhere(doubt, doubt.failed_on)


def _has_waited_enough(doubts: Doubts, doubt: Doubt) -> bool:
    """What a job lacks on the machine that it was submitted from is not worth a long wait for another."""
    job, run = doubt
    could_not_start_at_home = not doubt.started and run.machine_id == job.cluster.access_point_id
    if could_not_start_at_home and _is_waiting(doubt) and doubts.age(doubt) > LONGEST_WAIT_SECONDS:
        return not any_started(Siblings([job], run.machine_id, doubts.now).elsewhere)
    return False


def _blame_machine(doubts: Doubts, doubt: Doubt) -> None:
    """One second opinion settles all the doubts of its kind."""
    job, run = doubt
    machine, failure = doubts.machine_of(doubt), doubt.failure
    siblings, since = Siblings([job], machine.id, doubts.now), run.ended_at or 0
    has_worked_since = siblings.did_well_here(since) if doubt.started else any_started(siblings.here, since)
    if has_worked_since:  # it has been fixed, or the trouble was this job's alone
        doubts.close(doubt)
        return
    what = "fail at once" if doubt.started else "cannot start"
    fault = Fault(
        reason=f"Jobs {what} there, but run well on other machines",
        detail=f"Job {job.label}: {failure.reason.removesuffix('.') if failure else _ending(run)}",
        owner_id=job.owner_id,
        after_start=doubt.started,
    )
    faults.set_aside(machine, fault, doubts.now)
    for other in doubts.open_on(machine, job.owner_id):
        if other.run.excused and other.started == doubt.started:
            doubts.close(other)


def _ending(run: Run) -> str:
    return f"killed by signal {run.exit_signal}" if run.exit_signal else f"exit code {run.exit_code}"
