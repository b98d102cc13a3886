"""What the server is told of a run that has ended."""

from caraway.agent.failures import RunFailure
from caraway.agent.runs import disk_watch
from caraway.agent.runs.live_run import Run
from caraway.agent.supervisor.client import Exit
from caraway.clock import steady_time
from caraway.protocol import Ended, Ending


def result_of(run: Run, completed: bool, error: RunFailure | None) -> Ended:
    """The report of a run's end.

    `completed`: it exited by itself and its files were sent, even if an order to stop it came just after.
    """
    outcome = run.outcome or Exit()
    usage = run.with_transfers(outcome.usage)
    result = Ended(run=run.spec.id, ending=Ending.EXITED, duration=outcome.duration, usage=usage)
    if (outcome.duration is None or run.checkpoints) and run.started_at is not None:
        result.duration = max(outcome.at - run.started_at, 0)
    if run.files:
        result.left_behind = run.files.left_behind
        result.landed = run.files.landed
    if run.finished:
        result.transfer_seconds = steady_time() - outcome.at
    if outcome.status is not None:
        if outcome.status >= 0:
            result.exit_code = outcome.status
        else:
            result.signal = -outcome.status
    result.note = run.end_reason
    if error and (not run.stop_reason or (run.spec.interactive and run.finished)):
        result.ending = Ending.FAILED
        result.failure = error.failure
    elif not (completed or run.stop_reason) and (verdict := disk_watch.verdict(run)):
        result.ending, result.note = verdict
    elif not completed:
        result.ending = run.stop_reason or (Ending.OUT_OF_MEMORY if outcome.out_of_memory else Ending.LOST)
    if result.ending is Ending.LOST:
        result.note = why_lost(run, outcome)
    return result


def why_lost(run: Run, outcome: Exit) -> str:
    """Why a run was killed that the server did not stop."""
    if run.stop_reason:
        return "The machine's agent was shut down"
    if outcome.supervisor_died:
        return "The supervisor process on the machine died"
    return "The machine could not reach the server before its lease ran out"
