"""Feeding a job, through a pipe, the standard input that `caraway run` sends to the spool.

The supervisor keeps the pipe open while there is no agent. The bytes pass through a file in memory that it
also keeps, so the kernel counts them in that file's position, and the next agent goes on from the very byte.
"""

import contextlib
import os
import threading
from collections.abc import Callable

from caraway.agent.files.transfer_client import GivenUp, TransferClient
from caraway.agent.supervisor.client import Launch
from caraway.protocol import END_OF_INPUT
from caraway.transfer import bundles

SHORTEST_PAUSE = 0.02
LONGEST_PAUSE = 2.0


def make_pipe(launch: Launch) -> None:
    """Put a pipe in place of the launch's standard input. `feed` is to be given its kept descriptors."""
    try:
        with launch.account.acting():  # so that the job may open it again as /dev/stdin
            reading, writing = os.pipe()
        _, stdin, *_ = launch.descriptors
        os.dup2(reading, stdin, inheritable=False)
        os.close(reading)
        launch.kept_descriptors.append(writing)
        launch.kept_descriptors.append(os.memfd_create("stdin"))
    except OSError:
        launch.close()
        raise


def feed(
    run: int,
    descriptors: list[int],
    transfer_client: TransferClient,
    stopped: threading.Event,
    on_end: Callable[[], object],
) -> None:
    """Copy the input into the pipe. Only its true end closes that, so a part never passes for the whole."""
    pipe, buffer = descriptors
    pause = 0.0
    is_whole = False
    try:
        while not is_whole and not stopped.wait(pause):
            data = b""
            offset = os.lseek(buffer, 0, os.SEEK_CUR)
            # A server that has given the run up may yet take it back
            with contextlib.suppress(GivenUp, bundles.FileError):
                data, is_whole = transfer_client.call(f"runs/{run}/stdin/{offset}", None, _piece, stopped)
            _write_all(pipe, buffer, offset, data)
            pause = 0 if data else min(pause * 1.2 + SHORTEST_PAUSE, LONGEST_PAUSE)
    except BrokenPipeError:  # the job wants no more
        is_whole = True
    finally:
        if is_whole:
            on_end()
        else:
            stopped.wait()
        os.close(pipe)
        os.close(buffer)


def _piece(reply: bundles.Readable) -> tuple[bytes, bool]:
    """The bytes, and whether they are the last."""
    files = {entry.name: b"".join(pieces) for entry, pieces in bundles.decode(reply)}
    return b"".join(files.values()), END_OF_INPUT in files


def _write_all(pipe: int, buffer: int, offset: int, data: bytes) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(buffer, data[written:], offset + written)
    while os.splice(buffer, pipe, len(data)):
        pass
    os.ftruncate(buffer, 0)
