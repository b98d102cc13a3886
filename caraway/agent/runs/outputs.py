"""Which of a run's files are sent back, while it runs and once its program has ended."""

import asyncio
import contextlib

from caraway.agent.failures import RunFailure
from caraway.agent.files.run_files import OUTPUTS_KEPT, RunFiles
from caraway.agent.files.transfer_client import GivenUp, TransferClient, success
from caraway.agent.files.transfer_retries import Setbacks
from caraway.agent.runs.live_run import Run
from caraway.agent.supervisor.client import Exit
from caraway.protocol import Route
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import FileTrouble

STREAMING_SECONDS = 1.0
SEND_AGAIN_SECONDS = 0.5


async def stream(files: RunFiles) -> None:
    with contextlib.suppress(GivenUp):
        while True:
            await asyncio.sleep(STREAMING_SECONDS)
            await asyncio.to_thread(files.send_growth)


def send_files(run: Run, files: RunFiles, outcome: Exit) -> None:
    """A finished job's outputs, or what a stopped job has saved and printed. It blocks."""
    if not outcome.interrupted and outcome.status is not None:
        _send_outputs(run, files, outcome.status)
    elif run.cut_short:
        if files.plan.carries_on:
            files.save_work()
        if files.plan.route is Route.KEPT:
            files.send_streams()


def redeliver(run: Run, transfer_client: TransferClient, setbacks: Setbacks) -> None:
    """Have the access point write the outputs that the spool has kept from an earlier run. It blocks."""
    try:
        transfer_client.call(f"runs/{run.spec.id}/redelivery", lambda: b"", success, run.stopped, setbacks)
    except FileTrouble as trouble:
        reason = f"Transfer output files failure at the access point: {trouble}. {OUTPUTS_KEPT}"
        raise RunFailure(reason, HoldCode.TransferOutputError, trouble.errno) from trouble


def _send_outputs(run: Run, files: RunFiles, status: int) -> None:
    """A server that gave the run up with its lease refuses them, until the agent's Hello has reopened it."""
    while True:
        try:
            if files.plan.saved_streams and not files.plan.keeps_work:  # its exit policy may run it again
                files.save_work()
            files.send_out(status)
        except GivenUp:
            if run.stopped.wait(SEND_AGAIN_SECONDS):
                raise
        else:
            return
