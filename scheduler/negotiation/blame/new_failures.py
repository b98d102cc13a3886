"""Compares a run that has just failed with its siblings. Its job is blamed, waits, or is retried."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from caraway.protocol import Ending
from scheduler.execution import faults
from scheduler.execution.siblings import SHORT_STREAK, Fate, Siblings, any_started, count
from scheduler.jobs import lifecycle
from scheduler.models import Job, Machine, State
from scheduler.models.jobs import FINISHED
from scheduler.negotiation.blame.failures import LONGEST_WAIT_SECONDS, FailedRun, FailedRuns

LONG_STREAK = 10  # failures in a row that are suspicious where a submission has had others, or successes
RETRIES_TO_CLEAR = 2  # jobs that must fail on another machine too, to show that the first is sound
MOST_MACHINES = 3  # that a job fails on before it is blamed, unless its siblings start somewhere
REFILL_SECONDS = 3  # within which a machine gets more of a submission's waiting jobs, if it is to get any

LatestHolds = Callable[[int, int, int], set[tuple[int, str]]]
"""`_latest_holds`, cached for one review."""


def decide_superseded(failed_runs: FailedRuns) -> None:
    """Decide the runs whose jobs have since been held, vacated or removed, or have run again."""
    seen_job_ids = set()
    for failed in failed_runs.new():
        job, run = failed
        has_moved_on = job.run is not None or job.id in seen_job_ids or job.state in FINISHED
        seen_job_ids.add(job.id)
        if job.state == State.RUNNING and not has_moved_on:
            continue
        if run.ending == Ending.EXITED and not has_moved_on:
            failed_runs.blame_job(failed)  # it had ended before it was held or vacated
        else:
            lifecycle.clear_doubt(failed_runs.ledger, run)


def decide(failed_runs: FailedRuns) -> None:
    """Decide together the runs of one submission that failed in the same way on one machine."""
    groups = defaultdict(list)
    for failed in failed_runs.new():
        groups[failed.run.machine_id, failed.job.submission_id, failed.started].append(failed)
    latest_holds = cache(_latest_holds)
    for (machine_id, _, started), group in groups.items():
        machine = failed_runs.machines[machine_id]
        failed_runs.ledger.actor = machine.name
        siblings = Siblings([job for job, _ in group], machine_id, failed_runs.now)
        if started:
            _decide_quick_exits(failed_runs, machine, group, siblings)
        else:
            _decide_start_failures(failed_runs, machine, group, siblings, latest_holds)


def _machines_tried(failed: FailedRun, machine: Machine) -> int:
    return len(failed.failed_on | {machine.name})


def _decide_start_failures(
    failed_runs: FailedRuns,
    machine: Machine,
    group: list[FailedRun],
    siblings: Siblings,
    latest_holds: LatestHolds,
) -> None:
    """For runs that could not start. Each job is blamed or retried at once."""
    owner_id = group[0].job.owner_id
    is_suspect = faults.fault_for(machine, owner_id) is not None
    for failed in group:
        tried = _machines_tried(failed, machine)
        only_it_fails_here = tried > 1 and not is_suspect and any_started(siblings.here)
        none_starts_anywhere = tried >= MOST_MACHINES and not any_started(siblings.elsewhere)
        sibling_is_held = not is_suspect and _sibling_is_held_for_same_reason(failed, latest_holds)
        if only_it_fails_here or none_starts_anywhere or sibling_is_held:
            failed_runs.blame_job(failed)
        else:
            failed_runs.retry_elsewhere(failed)
    fails_again = is_suspect and any(run.excused for _, run in group)
    if fails_again or len(failed_runs.undecided_on(machine, owner_id)) >= LONG_STREAK:
        failed_runs.pause_machine(group[0])


def _sibling_is_held_for_same_reason(failed: FailedRun, latest_holds: LatestHolds) -> bool:
    job = failed.job
    failure = failed.failure
    if failure is None:
        return False
    return (job.submission_id, failure.reason) in latest_holds(job.owner_id, failure.code, failure.subcode)


def _latest_holds(owner_id: int, code: int, subcode: int) -> set[tuple[int, str]]:
    """The submission and the reason of each of the owner's last few jobs that are held with this code."""
    held = Job.objects.filter(owner=owner_id, hold_code=code, hold_subcode=subcode).order_by("-id")
    return set(held.values_list("submission", "hold_reason")[:LONG_STREAK])


def _decide_quick_exits(
    failed_runs: FailedRuns, machine: Machine, group: list[FailedRun], siblings: Siblings
) -> None:
    """For runs that started and failed at once. Those with no success there since make up the streak."""
    for failed in group:
        tried = _machines_tried(failed, machine)
        has_tried_enough = tried >= MOST_MACHINES or (tried > 1 and siblings.did_well_here())
        if has_tried_enough or siblings.did_well_here(since=failed.run.created_at):
            failed_runs.blame_job(failed)
    streak = [it for it in group if it.is_undecided]
    if not streak:
        return
    owner_id = streak[0].job.owner_id
    now = failed_runs.now
    known_bad = faults.fails_jobs_at_once(machine) or faults.is_set_aside_for(machine, owner_id, now)
    retrying = sum(run.excused for _, run in failed_runs.undecided_on(machine, owner_id))
    ages = [failed_runs.age(failed) for failed in streak]
    is_suspicious = known_bad or _is_suspicious(streak, ages, siblings, retrying > 0)
    if is_suspicious is None:
        if len(streak) >= max(LONG_STREAK, count(siblings.here, Fate.YOUNG)):
            failed_runs.pause_machine(streak[0])
    elif not is_suspicious:
        for failed in streak:
            failed_runs.blame_job(failed)
    elif known_bad or min(ages) >= LONGEST_WAIT_SECONDS:
        _retry_oldest(failed_runs, streak, len(streak))
    else:  # until the machine is known to be at fault, as few jobs as will tell are run a second time
        _retry_oldest(failed_runs, streak, RETRIES_TO_CLEAR - retrying - siblings.failed_again_elsewhere)


def _retry_oldest(failed_runs: FailedRuns, streak: list[FailedRun], wanted: int) -> None:
    """Retry so many of the streak's jobs, oldest first. Pause the machine while any run is undecided."""
    for failed in reversed(streak):
        if wanted <= 0:
            break
        failed_runs.retry_elsewhere(failed)
        if failed.run.excused:  # there was another machine to try
            wanted -= 1
    if any(failed.is_undecided for failed in streak):
        failed_runs.pause_machine(streak[0])


def _is_suspicious(
    streak: list[FailedRun], ages: list[float], siblings: Siblings, is_retrying: bool
) -> bool | None:
    """Whether every job fails here while its siblings do well elsewhere. None if it is too soon to say."""
    if siblings.failed_again_elsewhere >= RETRIES_TO_CLEAR:
        return False
    if is_retrying:
        return True
    do_well_elsewhere = siblings.do_well_elsewhere
    may_do_well_elsewhere = do_well_elsewhere or count(siblings.elsewhere, Fate.YOUNG) > 0
    if siblings.often_fail_elsewhere or not may_do_well_elsewhere:
        return False
    results_are_mixed = siblings.did_well_here() or count(siblings.elsewhere, Fate.FAILED) > 0
    needed = LONG_STREAK if results_are_mixed else SHORT_STREAK
    may_yet_fail = count(siblings.here, Fate.YOUNG)
    if len(streak) < LONG_STREAK and min(ages) < REFILL_SECONDS:
        may_yet_fail += streak[0].job.submission.idle
    if len(streak) + may_yet_fail < needed:
        return False
    if (may_yet_fail or not do_well_elsewhere) and max(ages) < LONGEST_WAIT_SECONDS:
        return None
    return do_well_elsewhere and len(streak) >= needed
