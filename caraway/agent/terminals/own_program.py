"""The pty of a job's own program, as `caraway run` asks for. What it shows is also the job's standard output.

The supervisor keeps its descriptors, so it goes on with the next agent.
"""

import asyncio
import contextlib
import errno
import os

from caraway.agent.failures import RunFailure
from caraway.agent.runs.live_run import Run
from caraway.agent.supervisor.client import Exit, Launch
from caraway.agent.terminals.command_output import LAST_BYTES
from caraway.agent.terminals.ends import Ends, open_pty
from caraway.agent.terminals.scrollback import Scrollback
from caraway.agent.terminals.sessions import Terminals
from caraway.clock import steady_time
from caraway.protocol.hold_codes import HoldCode
from caraway.protocol.interactive import OWN_SESSION, OwnTerminal
from caraway.protocol.terminals import MOST_DATA

POLL_SECONDS = 0.02
LINGER_SECONDS = 5.0  # after the program's end, for a client that has yet to connect
MOST_LINGER_SECONDS = 60.0  # for one that is still reading


class _Transcript(Scrollback):
    """A scrollback that also writes to a file, with plain line ends."""

    def __init__(self, descriptor: int, file: int, master: int) -> None:
        super().__init__(descriptor)
        self._file = file
        self._master = os.dup(master)
        self._held = b""  # a return, whose newline may come with the next read

    def append(self, data: bytes) -> None:
        super().append(data)
        text = (self._held + data).replace(b"\r\n", b"\n")
        self._held = b"\r" if text.endswith(b"\r") else b""
        self._write(text.removesuffix(self._held))

    def _write(self, text: bytes) -> None:
        with contextlib.suppress(OSError):  # a full disk is the disk watch's to report
            os.write(self._file, text)

    def close(self) -> None:
        """The file also gets what is still in the pty, which no client has waited for."""
        last = self.end + LAST_BYTES
        with contextlib.suppress(OSError):  # it is empty
            while self.end < last and (data := os.read(self._master, MOST_DATA)):
                self.append(data)
        self._write(self._held)
        super().close()
        os.close(self._master)
        os.close(self._file)


def attach(launch: Launch, run: Run, wanted: OwnTerminal) -> None:
    """Put a pty in place of the launch's streams. `serve` is to be given its kept descriptors."""
    _, *streams = launch.descriptors
    # The agent's event loop writes to it, and must not wait for a file server or a pipe's reader
    output = os.path.normpath(run.streams["stdout"])
    if output != os.devnull and os.path.dirname(output) != os.path.normpath(run.folder or "/"):
        reason = f"A job with a terminal must have its output in its scratch folder, and not at '{output}'"
        raise RunFailure(reason, HoldCode.UnableToOpenOutput, errno.EINVAL)
    os.set_blocking(streams[1], False)
    with launch.account.acting():
        ends, terminal = open_pty(wanted.rows, wanted.columns)
    try:
        launch.kept_descriptors.append(ends.output)
        launch.kept_descriptors.append(Scrollback.make().descriptor)
        launch.kept_descriptors.append(os.dup(streams[1]))
        for descriptor, stream in zip(terminal, streams, strict=True):
            os.dup2(descriptor, stream, inheritable=False)
    finally:
        for descriptor in terminal:
            os.close(descriptor)


async def serve(terminals: Terminals, run: Run, descriptors: list[int], exited: asyncio.Future[Exit]) -> None:
    """Offer the terminal until the program has ended and its client has seen that.

    The run lasts as long, since its end would cut the client off from the last of the output.
    """
    master, ring, file = descriptors
    transcript = _Transcript(ring, file, master)
    session = terminals.offer(run.spec.id, OWN_SESSION, Ends(master, master), transcript, exited)
    session.never_expire()
    await asyncio.wait([exited])
    ended_at = steady_time()
    while not (exited.exception() or session.is_closed or run.stop_reason):
        if steady_time() - ended_at > (MOST_LINGER_SECONDS if session.is_attached else LINGER_SECONDS):
            break
        await asyncio.sleep(POLL_SECONDS)
    session.close()
