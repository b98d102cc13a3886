"""Recording agents' reports about runs. This is the hot path: one transaction a batch, no query a job."""

from __future__ import annotations

from caraway.protocol import Ended, Ending, Progress, Reports, Started, Usage
from scheduler import signals
from scheduler.db import by_id
from scheduler.execution import apps, late_results, prefetch
from scheduler.execution.blame import Blamer
from scheduler.execution.handover import Handover
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Job, Machine, Run, State
from scheduler.models.jobs import ACTIVE
from scheduler.policy import interactive, verdicts


def record(machine_id: int, reports: Reports, connection: str | None = None) -> list[Run]:
    """Commit a batch of one machine's reports, and return the new runs that take the freed slots.

    A report about a run that has ended, or is another machine's, is ignored, so a repeat does no harm. The
    exception is the result of a run that was given up with its lease: see `late_results`.

    `connection` is the one that brought the reports. It sends its orders next, so it is not woken for them.
    """
    with open_ledger("") as ledger:
        machine = by_id(Machine, [machine_id])[machine_id]
        ledger.actor = machine.name
        if reports.leaving and not machine.leaving:
            machine.leaving = True
            machine.save(update_fields=["leaving"])
        runs = _load_runs(ledger, machine_id, reports)
        late_results.take_results(ledger, machine_id, (it for it in reports.items if it.run not in runs))

        handover = Handover(ledger, machine_id)
        blamer = Blamer(ledger, machine)
        for report in reports.items:
            if report.run not in runs:
                continue
            job, run = runs[report.run]
            if isinstance(report, Ended):
                del runs[run.id]
                if prefetch.was_given_back(run, report):
                    handover.queues.withdraw(job, run)
                else:
                    handover.end_run(job, run, report, blamer)
            elif not handover.ensure_slot(job, run):
                continue
            elif isinstance(report, Started):
                _record_start(ledger, job, run, report)
            else:
                _record_progress(ledger, job, run, report)
                blamer.note_transfer(job, run, report)

        handover.advance_queues()
        new_runs = handover.fill_slots(machine)
        if machine.connection == connection:
            ledger.skip_announcement(signals.orders_for(machine_id))
    return new_runs


def _load_runs(ledger: Ledger, machine_id: int, reports: Reports) -> dict[int, tuple[Job, Run]]:
    """By id, the machine's unended runs that the reports may change, with their jobs."""
    mentioned = by_id(Run, {report.run for report in reports.items}).values()
    own = [run for run in mentioned if run.machine_id == machine_id]
    # Each new connection repeats every start. A job need not be read for a start that is already recorded
    with_news = {report.run for report in reports.items if not isinstance(report, Started)}
    changed = [run for run in own if run.id in with_news or run.started_at is None]
    return {run.id: (job, run) for job, run in ledger.load_runs(changed)}


def _record_start(ledger: Ledger, job: Job, run: Run, report: Started) -> None:
    at = ledger.now - report.age
    lifecycle.record_start(ledger, job, run, at)
    lifecycle.record_inputs(ledger, job, run, report.inputs, run.started_at or at)
    interactive.begin(job, run, ledger.now)


def _record_progress(ledger: Ledger, job: Job, run: Run, report: Progress) -> None:
    if report.usage != Usage():  # the answer to a check may carry none
        lifecycle.record_progress(ledger, job, run, report.usage)
    if report.was_used:
        interactive.note_use(run.id, ledger.now)
    if report.setup_step is not None:
        lifecycle.show_setup_step(ledger, job, report.setup_step)
    if report.app_port is not None:
        apps.note_ready(ledger, job, run, report.app_port)
    answers_check = run.checked_at is not None and not report.unasked
    if answers_check:
        lifecycle.clear_check(ledger, run)
        if not run.stopping:
            verdicts.judge_running(ledger, job)


def abandon(ledger: Ledger, runs: list[tuple[Job, Run]], reason: str, unsent: bool = False) -> None:
    """End runs of one machine that are known to have no process, though its agent never said so.

    A prefetched run may have begun, and so counts as a match, unless the runs are `unsent` to the agent.
    """
    if not runs:
        return
    machine_id = runs[0][1].machine_id
    handover = Handover(ledger, machine_id)
    # After a restore, a run may have finished since the backup. It is known to have run only until then
    in_doubt_since = Machine.objects.values_list("in_doubt_since", flat=True).get(id=machine_id)
    age = ledger.now - (in_doubt_since or ledger.now)
    for job, run in runs:
        if in_doubt_since and job.state in (State.IDLE, *ACTIVE):
            lifecycle.hold_after_restore(ledger, job)
        if run.is_prefetched and unsent:
            handover.queues.withdraw(job, run)
        else:
            ending = Ending.STOPPED if run.stopping else Ending.LOST
            handover.end_run(job, run, Ended(run=run.id, ending=ending, note=reason, age=age))
    handover.advance_queues()
    ledger.wake(signals.NEGOTIATE)
