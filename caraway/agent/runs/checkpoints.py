"""Self-checkpointing: a program exits with an agreed status, its files are saved, and it is started again."""

import signal

from caraway.agent.failures import RunFailure
from caraway.agent.files.run_files import NotMade, RunFiles
from caraway.agent.files.saved_work import save_checkpoint
from caraway.agent.files.transfer_retries import RetryTracker
from caraway.agent.outbox import Outbox
from caraway.agent.runs.live_run import Run
from caraway.agent.supervisor.client import Exit
from caraway.clock import steady_time
from caraway.protocol import Checkpoints
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import FileError

LEAST_SECONDS_BETWEEN_STARTS = 0.2  # a program that only ever exits so must not keep the agent busy
# A job waits this share of the time that it has just worked for a server that is away, and then works on
WAITING_SHARE = 0.1
LONGEST_WAIT_SECONDS = 300.0
_KILLED_CHILD = 128  # from here up, a shell's exit code tells of a signal


def was_taken(run: Run, outcome: Exit) -> bool:
    """Whether the program has left a whole checkpoint. One that was killed may have been writing it."""
    wanted = run.spec.checkpointing
    if wanted is None or outcome.status is None or outcome.out_of_memory:
        return False
    if not outcome.interrupted:
        return outcome.status == wanted.status
    if not run.stop_reason or outcome.status == -signal.SIGKILL:
        return False
    saves_when_evicted = run.files is not None and run.files.plan.keeps_work
    return outcome.status == wanted.status or (saves_when_evicted and 0 <= outcome.status < _KILLED_CHILD)


def pause(run: Run, outcome: Exit) -> Checkpoints:
    """Add up what the program has used. Until it starts again, the run counts as stopped and not finished."""
    checkpoints = run.checkpoints or Checkpoints()
    checkpoints.taken_seconds = max(outcome.at - (run.started_at or outcome.at), 0)
    run.earlier_usage = run.earlier_usage.followed_by(outcome.usage)
    run.checkpoints = checkpoints
    run.outcome = Exit(interrupted=True)
    run.stop_transfers_if_due()
    return checkpoints


def keep(run: Run, checkpoints: Checkpoints, worked_seconds: float, outbox: Outbox) -> None:
    """Make the checkpoint the one that any later run starts from. It blocks.

    If the spool will not take it, the job goes on, and the one before it stands. Raises RunFailure if the
    job has not made a file that it lists.
    """
    assert run.spec.checkpointing
    began = steady_time()
    files = run.files if run.files and run.files.directory == run.files.scratch else None
    if not run.discarded and (files is None or _save(run, files, worked_seconds, outbox)):
        last = checkpoints.kept_number
        checkpoints.kept_number = run.spec.checkpointing.first_number if last is None else last + 1
        checkpoints.kept_seconds = checkpoints.taken_seconds
        checkpoints.are_spooled = files is not None
    run.stopped.wait(LEAST_SECONDS_BETWEEN_STARTS - worked_seconds - (steady_time() - began))


def _save(run: Run, files: RunFiles, worked_seconds: float, outbox: Outbox) -> bool:
    retries = files.retries("a job's checkpoint")
    if not run.stop_reason:  # whose grace time is all for this
        retries.deadline = steady_time() + min(worked_seconds * WAITING_SHARE, LONGEST_WAIT_SECONDS)
    try:
        _await_connection(run, retries, outbox)
        save_checkpoint(files, retries)
    except NotMade as missing:
        if run.stop_reason:
            return False
        files.send_streams()
        reason = f"The job exited to take a checkpoint, but had not made '{missing}' on execution point"
        reason += f" {files.machine}. Check transfer_checkpoint_files."
        raise RunFailure(reason, HoldCode.FailedToCheckpoint, missing.errno) from missing
    except FileError as error:
        retries.report(f"The job's last checkpoint was not saved: {error}", False)
        return False
    retries.report("", False)
    return True


def _await_connection(run: Run, retries: RetryTracker, outbox: Outbox) -> None:
    """A call across a cut network would hang for minutes, while the agent's own link knows already."""
    while not (outbox.connected or run.stop_reason or run.stopped.wait(0.05)):
        retries.wait("the server cannot be reached")
