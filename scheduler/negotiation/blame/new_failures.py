"""Weighing a run that has just failed against its siblings: it stands, waits, or is tried elsewhere."""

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
from scheduler.negotiation.blame.failures import LONGEST_WAIT_SECONDS, Doubt, Doubts

LONG_STREAK = 10  # failures in a row that are suspicious where a submission has had others, or successes
SECOND_OPINIONS = 2  # jobs that must fail on another machine too, to clear the first
MOST_MACHINES = 3  # that a job fails on before it is blamed, unless its siblings start somewhere
REFILL_SECONDS = 3  # within which a machine gets more of a submission's waiting jobs, if it is to get any

LatestHolds = Callable[[int, int, int], set[tuple[int, str]]]


def settle_overtaken(doubts: Doubts) -> None:
    """Those whose jobs were held, vacated or removed, or have run again, before a verdict."""
    has_later_doubt = set()
    for doubt in doubts.new():
        job, run = doubt
        has_moved_on = job.run is not None or job.id in has_later_doubt or job.state in FINISHED
        has_later_doubt.add(job.id)
        if job.state == State.RUNNING and not has_moved_on:
            continue
        if run.ending == Ending.EXITED and not has_moved_on:
            doubts.let_stand(doubt)  # it had ended before it was held or vacated
        else:
            lifecycle.clear_doubt(doubts.ledger, run)


def judge(doubts: Doubts) -> None:
    groups = defaultdict(list)
    for doubt in doubts.new():
        groups[doubt.run.machine_id, doubt.job.submission_id, doubt.started].append(doubt)
    latest_holds = cache(_latest_holds)
    for (machine_id, _, started), group in groups.items():
        machine = doubts.machines[machine_id]
        doubts.ledger.actor = machine.name
        siblings = Siblings([job for job, _ in group], machine_id, doubts.now)
        if started:
            _judge_exits(doubts, machine, group, siblings)
        else:
            _judge_starts(doubts, machine, group, siblings, latest_holds)


def _machines_tried(doubt: Doubt, machine: Machine) -> int:
    return len(doubt.failed_on | {machine.name})


# Runs that could not start


def _judge_starts(
    doubts: Doubts, machine: Machine, group: list[Doubt], siblings: Siblings, latest_holds: LatestHolds
) -> None:
    owner_id = group[0].job.owner_id
    is_suspect = faults.fault_for(machine, owner_id) is not None
    for doubt in group:
        tried = _machines_tried(doubt, machine)
        only_it_fails_here = tried > 1 and not is_suspect and any_started(siblings.here)
        none_starts_anywhere = tried >= MOST_MACHINES and not any_started(siblings.elsewhere)
        sibling_is_held = not is_suspect and _sibling_is_held_alike(doubt, latest_holds)
        if only_it_fails_here or none_starts_anywhere or sibling_is_held:
            doubts.let_stand(doubt)
        else:
            doubts.try_elsewhere(doubt)
    fails_again = is_suspect and any(run.excused for _, run in group)
    if fails_again or len(doubts.open_on(machine, owner_id)) >= LONG_STREAK:
        doubts.rest_machine(group[0])


def _sibling_is_held_alike(doubt: Doubt, latest_holds: LatestHolds) -> bool:
    job, failure = doubt.job, doubt.failure
    if failure is None:
        return False
    return (job.submission_id, failure.reason) in latest_holds(job.owner_id, failure.code, failure.subcode)


def _latest_holds(owner_id: int, code: int, subcode: int) -> set[tuple[int, str]]:
    """The submission and the reason of each of the owner's last few jobs that are held with this code."""
    held = Job.objects.filter(owner=owner_id, hold_code=code, hold_subcode=subcode).order_by("-id")
    return set(held.values_list("submission", "hold_reason")[:LONG_STREAK])


# Runs that started, and failed at once


def _judge_exits(doubts: Doubts, machine: Machine, group: list[Doubt], siblings: Siblings) -> None:
    for doubt in group:
        tried = _machines_tried(doubt, machine)
        had_second_opinion = tried >= MOST_MACHINES or (tried > 1 and siblings.did_well_here())
        if had_second_opinion or siblings.did_well_here(since=doubt.run.created_at):
            doubts.let_stand(doubt)
    if not (streak := [it for it in group if it.is_open]):
        return
    owner_id = streak[0].job.owner_id
    known_bad = faults.fails_jobs_at_once(machine) or faults.is_set_aside_for(machine, owner_id, doubts.now)
    on_trial = sum(run.excused for _, run in doubts.open_on(machine, owner_id))
    ages = [doubts.age(doubt) for doubt in streak]
    is_suspicious = known_bad or _is_suspicious(streak, ages, siblings, on_trial > 0)
    if is_suspicious is None:
        if len(streak) >= max(LONG_STREAK, count(siblings.here, Fate.YOUNG)):
            doubts.rest_machine(streak[0])
    elif not is_suspicious:
        for doubt in streak:
            doubts.let_stand(doubt)
    elif known_bad or min(ages) >= LONGEST_WAIT_SECONDS:
        _send_elsewhere(doubts, streak, len(streak))
    else:  # until the machine is known to be at fault, as few jobs as will tell are run a second time
        _send_elsewhere(doubts, streak, SECOND_OPINIONS - on_trial - siblings.failed_again_elsewhere)


def _send_elsewhere(doubts: Doubts, streak: list[Doubt], wanted: int) -> None:
    """So many of the streak, oldest first. The machine rests while any doubt stays open."""
    for doubt in reversed(streak):
        if wanted > 0:
            doubts.try_elsewhere(doubt)
            wanted -= doubt.run.excused
    if any(doubt.is_open for doubt in streak):
        doubts.rest_machine(streak[0])


def _is_suspicious(streak: list[Doubt], ages: list[float], siblings: Siblings, on_trial: bool) -> bool | None:
    """Whether every job fails here while its siblings do well elsewhere. None: it is too soon to say."""
    if siblings.failed_again_elsewhere >= SECOND_OPINIONS:
        return False
    if on_trial:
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
