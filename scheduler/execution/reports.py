"""Recording what agents report. This is the hot path: one transaction a batch, and no query a job."""

from __future__ import annotations

from caraway.protocol import Ended, Ending, Progress, Reports, Started, Usage
from scheduler import signals
from scheduler.db import by_id
from scheduler.execution import late_results
from scheduler.execution.blame import Blamer
from scheduler.execution.endings import end_run
from scheduler.execution.placement import hand_on
from scheduler.execution.prefetch import Turnover
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Job, Machine, Run, State
from scheduler.models.jobs import ACTIVE
from scheduler.policy import verdicts


def record(
    machine_id: int, reports: Reports, connection: str | None = None, keeps_lines: bool = False
) -> list[Run]:
    """Reports about a run that has ended, or is another machine's, are ignored: so repeats do no harm.

    The exception is the result of a run that was given up with its lease: see `late_results`.

    Returns the new runs that follow from them. The `connection` looks for its orders without being told.
    """
    with open_ledger("") as ledger:
        machine = by_id(Machine, [machine_id])[machine_id]
        ledger.actor = machine.name
        if reports.leaving and not machine.leaving:
            machine.leaving = True
            machine.save(update_fields=["leaving"])
        mentioned = by_id(Run, {report.run for report in reports.items}).values()
        # Each new connection repeats every start, and the jobs of those need not be read
        news = {report.run for report in reports.items if not isinstance(report, Started)}
        own = (
            run
            for run in mentioned
            if run.machine_id == machine_id and (run.id in news or run.started_at is None)
        )
        runs = {run.id: (job, run) for job, run in ledger.load_runs(own)}
        late_results.take_results(ledger, machine_id, (it for it in reports.items if it.run not in runs))
        seats, blamer = Turnover(ledger, machine_id), Blamer(ledger, machine)
        for report in reports.items:
            if report.run not in runs:
                continue
            job, run = runs[report.run]
            if isinstance(report, Ended):
                del runs[run.id]
                # One that was LOST may have begun, though there is no word of its start
                if run.position and report.duration is None and report.ending == Ending.STOPPED:
                    seats.withdraw(job, run)
                else:
                    _ended(ledger, seats, job, run, report, blamer)
                continue
            if run.position and seats.is_free(run.slot_index):
                seats.give_seat(job, run)
            if run.position:
                continue
            if isinstance(report, Started):
                lifecycle.record_start(ledger, job, run, ledger.now - report.age)
                lifecycle.confirm_lease(ledger, run, report.lease_seconds)
            else:
                _progressed(ledger, job, run, report)
                blamer.note_transfer(job, run, report)
        seats.move_up()
        if seats.any_given_back:
            ledger.flush()  # or the jobs behind them would be found first
        handed = hand_on(ledger, machine, seats, keeps_lines)
        if machine.connection == connection:
            ledger.skip_announcement(signals.orders_for(machine_id))
    return handed


def _progressed(ledger: Ledger, job: Job, run: Run, report: Progress) -> None:
    if report.usage != Usage():  # an answer to a check may have none
        lifecycle.record_usage(ledger, job, run, report.usage)
    if run.checked_at is not None and not report.unasked:
        lifecycle.clear_check(ledger, run)
        if not run.stopping:
            verdicts.judge_running(ledger, job)


def _ended(
    ledger: Ledger, seats: Turnover, job: Job, run: Run, report: Ended, blamer: Blamer | None = None
) -> None:
    if run.position:
        seats.give_seat(job, run)
    end_run(ledger, job, run, report, blamer)
    seats.vacate(run)


def abandon(ledger: Ledger, runs: list[tuple[Job, Run]], why: str, unsent: bool = False) -> None:
    """End runs of one machine that are known to have no process, though its agent never said so.

    One in line may have begun, and so counts as a match, unless it was `unsent`.
    """
    if not runs:
        return
    machine_id = runs[0][1].machine_id
    seats = Turnover(ledger, machine_id)
    # In a restored pool they may have finished, unknown to it, and are known to have run only until then
    in_doubt_since = Machine.objects.values_list("in_doubt_since", flat=True).get(id=machine_id)
    age = ledger.now - (in_doubt_since or ledger.now)
    for job, run in runs:
        if in_doubt_since and job.state in (State.IDLE, *ACTIVE):
            lifecycle.hold_after_restore(ledger, job)
        ending = Ending.STOPPED if run.stopping else Ending.LOST
        if run.position and unsent:
            seats.withdraw(job, run)
        else:
            _ended(ledger, seats, job, run, Ended(run=run.id, ending=ending, note=why, age=age))
    seats.move_up()
    ledger.wake(signals.NEGOTIATE)
