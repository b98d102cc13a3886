"""What each change to a job entails.

Each function takes a job that the Ledger loaded. It either raises Conflict and changes nothing, or moves the
job, orders its run to match, and records an event. None of them checks who asks: see `actions`.
"""

from __future__ import annotations

from copy import copy
from typing import Any

from caraway.errors import Conflict
from caraway.language.values import is_true, quote
from caraway.protocol import Ending
from caraway.protocol.hold_codes import NOT_BY_THE_SYSTEM, HoldCode
from scheduler import signals
from scheduler.jobs import deferral
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.transitions import Move
from scheduler.models import Event, Job, Run, State
from scheduler.models.jobs import ACTIVE, FINISHED

Kind = Event.Kind

SHORTEST_LEASE = 4.0  # seconds: heartbeats come four to a lease
LONGEST_LEASE = 1e9


def start(ledger: Ledger, job: Job, run: Run) -> None:
    """Give a waiting job the run, which holds its claim on a slot."""
    if job.run is not None:
        raise Conflict("Cannot start a job whose last run has not ended.")
    _match(ledger, job, run)
    if job.deadline is not None:
        run.not_before = deferral.start_time(JobAd(job)) or 0
    _open(ledger, job, run)


def line_up(ledger: Ledger, job: Job, run: Run) -> None:
    """Give a waiting job a run that waits at the agent. The job stays idle, so there is no event."""
    if job.auto_cluster_id is None:
        raise Conflict("Only a job that waits for a slot can wait in line for one.")
    ledger.change(job, auto_cluster_id=None)
    _open(ledger, job, run)


def _open(ledger: Ledger, job: Job, run: Run) -> None:
    """The lease is fixed for the run, so that the server and the agent cannot differ over an edit."""
    if (seconds := JobAd(job).number("JobLeaseDuration") or 0) > 0:
        run.lease_seconds = float(min(max(seconds, SHORTEST_LEASE), LONGEST_LEASE))
    ledger.open_run(job, run)


def reopen(ledger: Ledger, job: Job, run: Run) -> None:
    """Give an idle or held job back the run that was given up with its lease, and had in fact finished.

    The run is stopping, so the job waits for its result and is not matched meanwhile.
    """
    assert run.ended_at is not None
    counted = 0 if run.started_at is None else run.ended_at - run.started_at
    ledger.change(job, auto_cluster_id=None, wall_seconds=max(job.wall_seconds - counted, 0))
    ledger.reopen_run(job, run, order=Run.Order.STOP.value)


def check(ledger: Ledger, job: Job) -> None:
    """Have the agent say whether the job is still running."""
    assert job.run
    ledger.change_run(job.run, checked_at=ledger.now)


def leave_line(ledger: Ledger, job: Job, run: Run, at: float) -> None:
    """The run has its seat. One whose job was held or removed meanwhile keeps it until it has stopped."""
    ledger.change_run(run, position=0, created_at=at)
    if run.order == Run.Order.RECALL:
        ledger.change_run(run, order=Run.Order.RUN.value)
    if run.stopping:
        ledger.change(job, **_matched(job, run))
    else:
        _match(ledger, job, run)


def withdraw(ledger: Ledger, job: Job, run: Run) -> None:
    """End a run that never left its line, as if the job had not had it."""
    ledger.close_run(job, run, created_at=ledger.now, ended_at=ledger.now, ending=Ending.STOPPED.value)
    if run.order == Run.Order.RUN:  # so the job is as it was, and need not lose its turn until a cycle
        ledger.change(job, auto_cluster_id=run.auto_cluster_id)
    settle(ledger, job)
    ledger.wake(signals.NEGOTIATE)


def as_if_started(job: Job, run: Run) -> Job:
    """A copy of a job that is in line, as it will be when its run begins."""
    started = copy(job)
    moved = {"state": State.RUNNING.value, "last_state": job.state, "entered_state_at": run.created_at}
    started.__dict__.update(moved | _matched(job, run))
    return started


def _match(ledger: Ledger, job: Job, run: Run) -> None:
    ledger.move(job, Move.START, **_matched(job, run))
    ledger.record(job, Kind.MATCHED, host=run.host)


def _matched(job: Job, run: Run) -> dict[str, Any]:
    return {
        "matches": job.matches + 1,
        "host": run.host,
        "cpus": run.cpus,
        "memory_mb": run.memory_mb,
        "disk_kb": run.disk_kb,
        "started_at": run.created_at,
        "first_started_at": job.first_started_at or run.created_at,
    }


def recall(ledger: Ledger, job: Job) -> None:
    """If the job waits in line, ask for it back, since the agent has it as it was."""
    if job.run is not None and job.run.position:
        _order(ledger, job, Run.Order.RECALL)


def hold(ledger: Ledger, job: Job, reason: str, code: int, subcode: int = 0, **data: Any) -> None:
    ledger.move(job, Move.HOLD, **_entering_held(job, reason, code, subcode))
    ledger.record(job, Kind.HELD, reason, code=int(code), subcode=subcode, **_interrupted(job), **data)
    _order(ledger, job, Run.Order.STOP)


def hold_after_restore(ledger: Ledger, job: Job) -> None:
    """Its user log is not told, since the pool that this one is a copy of may be writing to it."""
    reason = (
        "The pool was restored from a copy, and this job may have run since that was taken. "
        "Release it to run it, or remove it."
    )
    code = HoldCode.PoolRestored
    if job.state == State.HELD:
        _replace_hold(ledger, job, reason, code, 0)
    else:
        hold(ledger, job, reason, code, logged=False)


def undo_hold_after_restore(ledger: Ledger, job: Job) -> None:
    """The job is known not to have run. It waits again, or gets back the hold that it had."""
    if job.last_state == State.HELD:
        _replace_hold(ledger, job, job.last_hold_reason, job.last_hold_code or 0, job.last_hold_subcode or 0)
    else:
        release(ledger, job, "It did not run after the pool's copy was taken.", logged=False)


def _replace_hold(ledger: Ledger, job: Job, reason: str, code: int, subcode: int) -> None:
    """It is not counted as a hold, since release rules often limit NumHolds."""
    held = {"hold_reason": reason, "hold_code": int(code), "hold_subcode": subcode}
    ledger.move(job, Move.HOLD_ANEW, **_leaving_held(job) | held)
    ledger.record(job, Kind.HELD, reason, code=int(code), subcode=subcode, logged=False)


def take_over_hold(ledger: Ledger, job: Job, reason: str, subcode: int) -> None:
    """Make a hold the user's own, so that no policy lifts it."""
    ledger.move(
        job, Move.HOLD_ANEW, **_leaving_held(job) | _entering_held(job, reason, HoldCode.UserRequest, subcode)
    )
    ledger.record(job, Kind.HELD, reason, code=job.hold_code, subcode=subcode)


def release(ledger: Ledger, job: Job, reason: str, looping: bool = False, **data: Any) -> None:
    ledger.move(job, Move.RELEASE, release_reason=reason, looping=looping, **_leaving_held(job))
    _wait_again(ledger, job)
    ledger.record(job, Kind.RELEASED, reason, **data)


def remove(ledger: Ledger, job: Job, reason: str, **data: Any) -> None:
    ledger.move(job, Move.REMOVE, remove_reason=reason, deadline=None, failed=False, **_leaving_held(job))
    ledger.record(job, Kind.REMOVED, reason, **_interrupted(job), **data)
    if job.run is not None:
        ledger.change_run(job.run, discarded=True)
    _order(ledger, job, Run.Order.STOP)
    settle(ledger, job)


def suspend(ledger: Ledger, job: Job, reason: str) -> None:
    if job.state == State.RUNNING and job.run is None:
        raise Conflict("Cannot suspend a job that has no process.")
    ledger.move(job, Move.SUSPEND, suspensions=job.suspensions + 1)
    _order(ledger, job, Run.Order.SUSPEND)
    ledger.record(job, Kind.SUSPENDED, reason)


def resume(ledger: Ledger, job: Job, reason: str) -> None:
    ledger.move(job, Move.CONTINUE)
    _order(ledger, job, Run.Order.RUN)
    ledger.record(job, Kind.CONTINUED, reason)


def evict(
    ledger: Ledger, job: Job, reason: str, fast: bool = False, started: bool = True, **data: Any
) -> None:
    """Send a running job back to the queue. It is not matched again until its run has ended."""
    started = started and (job.run is None or job.run.started_at is not None)
    ledger.move(job, Move.REQUEUE)
    ledger.record(job, Kind.EVICTED, reason, logged=started, **_interrupted(job), **data)
    _order(ledger, job, Run.Order.KILL if fast else Run.Order.STOP)
    _wait_again(ledger, job)


def retry(ledger: Ledger, job: Job, reason: str, **data: Any) -> None:
    """Send a job that has exited back to the queue. One that was vacated or held meanwhile stays so."""
    if job.state not in (State.IDLE, State.HELD):
        ledger.move(job, Move.REQUEUE)
        _wait_again(ledger, job)
    ledger.record(job, Kind.RETRIED, reason, **data)


def complete(ledger: Ledger, job: Job, move: Move = Move.COMPLETE, **data: Any) -> None:
    """Finish a job whose run, if it had one, is closed, and whose exit columns are set."""
    success = JobAd(job).number("JobSuccessExitCode") or 0
    ledger.move(job, move, completed_at=ledger.now, failed=job.exit_code != success)
    ledger.record(job, Kind.COMPLETED, **data)
    settle(ledger, job)


def complete_late(ledger: Ledger, job: Job, **data: Any) -> None:
    """As `complete`, for a job that was held or requeued when its run had already ended."""
    if job.state == State.HELD:
        reason = "It had finished before the hold reached it."
        ledger.move(job, Move.RELEASE, release_reason=reason, looping=False, **_leaving_held(job))
        ledger.record(job, Kind.RELEASED, reason)
    ledger.change(job, deadline=None)
    complete(ledger, job, Move.COMPLETE_LATE, **data)


def lose_track(ledger: Ledger, job: Job) -> None:
    """For a mirrored job that its schedd has no more, and cannot tell the ending of."""
    ledger.move(job, Move.VANISH, **_leaving_held(job))
    ledger.record(job, Kind.VANISHED, "Its ending is unknown: HTCondor's history does not say how it ended.")


def find_again(ledger: Ledger, job: Job) -> None:
    """Undo `lose_track`."""
    ledger.change(job, left_at=None, in_queue=True)
    ledger.move(job, Move.REAPPEAR)
    ledger.record(job, Kind.EVICTED, "HTCondor has news of it again.")


def dismiss(ledger: Ledger, job: Job, reason: str) -> None:
    """Send a removed job to history whatever its leave_in_queue says, as soon as its processes are gone."""
    if job.state != State.REMOVED or job.left_at is not None:
        raise Conflict("Only a job that is removed, and still in the queue, can be forced out of it.")
    ledger.change(job, attributes=job.attributes | {"LeaveJobInQueue": "false"}, away=False)
    ledger.record(job, Kind.DISMISSED, reason)
    _order(ledger, job, Run.Order.KILL)
    settle(ledger, job)


def settle(ledger: Ledger, job: Job) -> None:
    """Move a finished job to history, unless its run or launch is still stopping or leave_in_queue holds."""
    if job.state not in FINISHED or job.run is not None or job.away or job.left_at is not None:
        return
    if not (job.has_policy and job.in_queue and is_true(JobAd(job).value("LeaveJobInQueue"))):
        ledger.change(job, in_queue=False, left_at=ledger.now)


def annotate(ledger: Ledger, job: Job, name: str, text: str) -> None:
    """Set an attribute that Caraway keeps on the job for a while, or with no text take it away."""
    attributes = {key: value for key, value in job.attributes.items() if key != name}
    if text:
        attributes[name] = quote(text)
    if attributes != job.attributes:
        ledger.change(job, attributes=attributes, auto_cluster_id=None)


def is_spooling(job: Job) -> bool:
    return job.hold_code == HoldCode.SpoolingInput


def _entering_held(job: Job, reason: str, code: int, subcode: int) -> dict[str, Any]:
    counts = job.holds_by_code or {}
    return {
        "hold_reason": reason,
        "hold_code": int(code),
        "hold_subcode": subcode,
        "holds": job.holds + 1,
        "holds_by_code": counts | {str(int(code)): counts.get(str(int(code)), 0) + 1},
        "system_holds": job.system_holds + (code not in NOT_BY_THE_SYSTEM),
        "release_reason": "",
        "last_release_reason": job.release_reason or job.last_release_reason,
        "deadline": None,
    }


def _leaving_held(job: Job) -> dict[str, Any]:
    if job.state != State.HELD:
        return {}
    return {
        "last_hold_reason": job.hold_reason,
        "last_hold_code": job.hold_code,
        "last_hold_subcode": job.hold_subcode,
        "hold_reason": "",
        "hold_code": None,
        "hold_subcode": None,
    }


def _interrupted(job: Job) -> dict[str, Any]:
    """For the event of a move that cuts a started run short."""
    run = job.run
    if run is None or run.started_at is None or job.last_state not in ACTIVE:
        return {}
    return {"interrupted": run.id}


def _order(ledger: Ledger, job: Job, order: Run.Order) -> None:
    run = job.run
    if run is not None and (not run.stopping or order == Run.Order.KILL):
        ledger.change_run(run, order=order.value)


def _wait_again(ledger: Ledger, job: Job) -> None:
    if job.has_policy or job.due_at:
        ledger.change(job, **deferral.schedule(job, ledger.now))
    ledger.wake(signals.NEGOTIATE)
