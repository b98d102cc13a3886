"""Feeding a job, through a pipe, the standard input that `caraway run` sends to the spool."""

import contextlib
import os
import threading

from caraway.agent.files.transfer_client import GivenUp, TransferClient
from caraway.agent.supervisor.client import Launch
from caraway.protocol import END_OF_INPUT
from caraway.transfer import bundles

SHORTEST_PAUSE = 0.02
LONGEST_PAUSE = 2.0


def follow(launch: Launch, run: int, transfer_client: TransferClient, stopped: threading.Event) -> None:
    """Put a pipe in place of the launch's standard input, and keep it filled."""
    try:
        with launch.account.acting():  # so that the job may open it again as /dev/stdin
            reading, writing = os.pipe()
    except OSError:
        launch.close()
        raise
    _, stdin, *_ = launch.descriptors
    os.dup2(reading, stdin, inheritable=False)
    os.close(reading)
    threading.Thread(target=_feed, args=(run, writing, transfer_client, stopped), daemon=True).start()


def _feed(run: int, pipe: int, transfer_client: TransferClient, stopped: threading.Event) -> None:
    """Copy the input into the pipe. Only its true end closes that, so a part never passes for the whole."""
    offset = 0
    pause = 0.0
    is_whole = False
    try:
        while not is_whole and not stopped.wait(pause):
            data = b""
            # A server that has given the run up may yet take it back
            with contextlib.suppress(GivenUp, bundles.FileError):
                data, is_whole = transfer_client.call(f"runs/{run}/stdin/{offset}", None, _piece, stopped)
            _write_all(pipe, data)
            offset += len(data)
            pause = 0 if data else min(pause * 1.2 + SHORTEST_PAUSE, LONGEST_PAUSE)
    except BrokenPipeError:  # the job wants no more
        is_whole = True
    finally:
        if not is_whole:
            stopped.wait()
        os.close(pipe)


def _piece(reply: bundles.Readable) -> tuple[bytes, bool]:
    """The bytes, and whether they are the last."""
    files = {entry.name: b"".join(pieces) for entry, pieces in bundles.decode(reply)}
    return b"".join(files.values()), END_OF_INPUT in files


def _write_all(pipe: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(pipe, rest) :]
