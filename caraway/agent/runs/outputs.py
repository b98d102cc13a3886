"""Which of a run's files are sent back, while it runs and once its program has ended."""

import asyncio
import contextlib
import os

from caraway.agent.failures import RunFailure
from caraway.agent.files.run_files import OUTPUTS_KEPT, RunFiles
from caraway.agent.files.saved_work import save_work
from caraway.agent.files.transfer_client import GivenUp, TransferClient, success, until_stopped
from caraway.agent.files.transfer_retries import RetryTracker
from caraway.agent.runs.live_run import Run
from caraway.agent.supervisor.client import Exit, SupervisorClient
from caraway.protocol import Route, RunSpec, Source
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer import bundles
from caraway.transfer.bundles import Entry, FileError, Kind, Readable
from caraway.transfer.writer import unpack, write_file

STREAMING_SECONDS = 1.0
SEND_AGAIN_SECONDS = 0.5
MOST_FROM_A_FILLER = 10 << 20  # bytes of streams: more may be what filled the disk, and would fill the next
KEPT_FOLDER = ".kept_outputs"


async def stream(files: RunFiles, supervisor: SupervisorClient) -> None:
    """Send what a running job adds to its streamed output and error, until cancelled."""
    with contextlib.suppress(GivenUp):
        while True:
            await asyncio.sleep(STREAMING_SECONDS)
            before = files.sent
            await asyncio.to_thread(files.send_growth)
            if files.sent != before:  # so that the next agent does not send it all again
                supervisor.amend(files.run, sent=files.sent)


def send_files(run: Run, files: RunFiles, outcome: Exit) -> None:
    """Send a finished job's outputs, or what a stopped job has saved and printed. It blocks."""
    if not outcome.interrupted and outcome.status is not None:
        with files.timing(run.outputs):
            _send_outputs(run, files, outcome.status)
    elif outcome.out_of_memory or run.disk.overfilled:
        # It had no warning, and may have been writing its files. What it printed shows how far it got.
        if not run.disk.overfilled or _printed_bytes(files) <= MOST_FROM_A_FILLER:
            files.send_streams()
    elif run.stop_reason:
        if files.plan.saves_for_next_run:
            save_work(files)
        if files.plan.route is Route.KEPT:
            files.send_streams()


def _printed_bytes(files: RunFiles) -> int:
    total = 0
    for stream in files.plan.destination.streams:
        with contextlib.suppress(OSError), files.account.acting():
            total += os.path.getsize(files.streams[stream])
    return total


def redeliver(run: Run, transfer_client: TransferClient, retries: RetryTracker) -> None:
    """Have the access point write the outputs that the spool has kept from an earlier run. It blocks."""
    try:
        transfer_client.call(f"runs/{run.spec.id}/redelivery", lambda: b"", success, run.stopped, retries)
    except FileError as error:
        reason = f"Transfer output files failure at the access point: {error}. {OUTPUTS_KEPT}"
        raise RunFailure(reason, HoldCode.TransferOutputError, error.errno) from error


def is_sent_from_here(spec: RunSpec) -> bool:
    """Whether kept outputs have to pass through this machine again, as those that go to URLs do."""
    return spec.transfer is not None and (spec.transfer.sends_to_urls or spec.transfer.route is Route.KEPT)


def take_back(run: Run, transfer_client: TransferClient, retries: RetryTracker) -> None:
    """Put an earlier run's kept outputs in a run's folder, to be sent as if it had made them. It blocks."""
    files = run.files
    assert files
    folder = f"{files.scratch}/{KEPT_FOLDER}"

    def take(reply: Readable) -> None:
        with files.account.acting():
            unpack([(Entry(Kind.FOLDER, KEPT_FOLDER.encode()), ())], files.scratch)
            for entry, pieces in until_stopped(run.stopped, bundles.decode(reply)):
                if entry.kind is not Kind.STREAM:
                    unpack([(entry, pieces)], folder)
                elif run.streams[entry.name].startswith(f"{files.scratch}/"):
                    write_file(run.streams[entry.name], entry.name, pieces, os.O_TRUNC, 0o600)

    try:
        transfer_client.call(f"runs/{run.spec.id}/kept-outputs", None, take, run.stopped, retries)
    except FileError as error:
        reason = f"Transfer output files failure at execution point {files.machine}: {error}. {OUTPUTS_KEPT}"
        raise RunFailure(reason, HoldCode.TransferOutputError, error.errno) from error
    files.plan.outputs = [Source(folder, "")]


def _send_outputs(run: Run, files: RunFiles, status: int) -> None:
    """Send the outputs, and try again if they are refused.

    A server that gave the run up with its lease refuses them until the agent's Hello has reopened the run.
    """
    while True:
        try:
            may_be_retried = files.plan.saved_streams and not files.plan.keeps_work  # by its exit policy
            if may_be_retried or run.may_run_again:
                save_work(files)
            files.send_out(status)
        except GivenUp:
            if run.stopped.wait(SEND_AGAIN_SECONDS):
                raise
        else:
            return
