"""USER_JOB_WRAPPER: an admin's program that is run in place of each job, and given the job's command."""

import errno

from caraway.agent.failures import RunFailure
from caraway.agent.runs.live_run import Run
from caraway.agent.scratch import WRAPPER_ERROR
from caraway.agent.supervisor.client import Launch
from caraway.protocol import Blame
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import printable
from caraway.transfer.reader import open_regular

LONGEST_ERROR = 1000
_BLAME_FOR_EXEC_ERROR = {
    errno.ENOENT: Blame.MACHINE,
    errno.ENOTDIR: Blame.MACHINE,
    errno.ENOEXEC: Blame.MACHINE,
    errno.EACCES: Blame.OWNER_HERE,
}


def wrap(launch: Launch, run: Run) -> None:
    if wrapper := run.settings.job_wrapper:
        launch.needed.append(launch.command[0])
        asked = run.spec.executable
        if run.spec.keeps_relative_executable and launch.command[0].endswith(f"/{asked}"):
            launch.command[0] = asked
        launch.command.insert(0, wrapper)
        launch.environment["_CONDOR_WRAPPER_ERROR_FILE"] = f"{run.folder}/{WRAPPER_ERROR}"


def blame_exec_failure(run: Run, error: RunFailure) -> RunFailure:
    """Blame the machine if it was the wrapper that could not be executed."""
    failure = error.failure
    blame = _BLAME_FOR_EXEC_ERROR.get(failure.subcode)
    if not (run.settings.job_wrapper and blame):
        return error
    return RunFailure(f"USER_JOB_WRAPPER does not work. {error}", failure.code, failure.subcode, blame)


def check(run: Run) -> None:
    """Raise RunFailure if the wrapper has said that it could not run the job. It blocks.

    A job can write that file too, so the machine is set aside only for that job's owner.
    """
    assert run.account
    try:
        with run.account.acting(), open_regular(f"{run.folder}/{WRAPPER_ERROR}") as file:
            text = file.read(LONGEST_ERROR).decode(errors="replace")
    except OSError:
        return
    reason = "USER_JOB_WRAPPER failed to execute a job"
    error = RunFailure(reason, HoldCode.FailedToCreateProcess, blame=Blame.OWNER_HERE)
    error.failure.detail = printable(" ".join(text.split())).removesuffix(".")
    raise error
