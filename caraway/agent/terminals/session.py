"""One command in a run, and the client that is connected to it for now."""

import asyncio
import signal
import struct
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from caraway.agent.supervisor.client import Exit
from caraway.agent.terminals.command_input import CommandInput
from caraway.agent.terminals.command_output import CommandOutput
from caraway.agent.terminals.ends import Ends, resize
from caraway.agent.terminals.scrollback import Scrollback
from caraway.errors import BadInput
from caraway.protocol.multiplexing import Stream
from caraway.protocol.streams import TerminalRequest
from caraway.protocol.terminals import (
    INPUT_WINDOW,
    JOB_HAS_ENDED,
    MOST_DATA,
    OFFSET,
    OFFSETS,
    SIZE,
    Kind,
    TerminalExit,
    pack,
)

# How long a session waits for its client to come back
PTY_PATIENCE = 3600.0
PIPES_PATIENCE = 600.0
ENDED_PATIENCE = 60.0
ACKNOWLEDGED_BYTES = 64 << 10  # less input, such as a keystroke, is not worth a message
MOST_NOTICES = 8

JOB_ENDED = TerminalExit(code=None, reason=JOB_HAS_ENDED)
ELSEWHERE = TerminalExit(code=None, reason="This terminal has been opened somewhere else.")
HUNG_UP = TerminalExit(code=None, reason="This terminal has been closed.")


def exit_message(outcome: TerminalExit) -> bytes:
    return pack(Kind.EXIT, msgspec.json.encode(outcome))


@dataclass
class _Client:
    window: int  # 0: it does not say what it has seen
    sent: int
    input_acknowledged: int
    on_input: Callable[[], None]
    notices: deque[str] = field(default_factory=lambda: deque(maxlen=MOST_NOTICES))
    dismissal: TerminalExit | None = None
    has_output: asyncio.Event = field(default_factory=asyncio.Event)
    has_room: asyncio.Event = field(default_factory=asyncio.Event)  # for more of its input


class Session:
    """It owns its descriptors. `exited` is done when the command ends, with no status if the job did."""

    def __init__(
        self,
        ends: Ends,
        scrollback: Scrollback,
        exited: asyncio.Future[Exit],
        send_signal: Callable[[int], None],
        on_close: Callable[[], None],
        on_end_of_input: Callable[[], None],
    ) -> None:
        self._ends = ends
        self._scrollback = scrollback
        self._send_signal = send_signal
        self._on_close = on_close
        self._client: _Client | None = None
        self._input = CommandInput(ends, scrollback, self._wake, on_end_of_input)
        self._output = CommandOutput(ends, scrollback, self._wake)
        self._outcome: TerminalExit | None = None
        self._is_closed = False
        self._expiry: asyncio.TimerHandle | None = None
        self._can_expire = True
        self._await_client()
        exited.add_done_callback(self._exited)

    @property
    def is_attached(self) -> bool:
        return self._client is not None

    @property
    def expires_at(self) -> float:
        return self._expiry.when() if self._expiry else float("inf")

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    @property
    def can_expire(self) -> bool:
        return self._can_expire

    def never_expire(self) -> None:
        """For the job's own program, which must go on with no client, and after one has hung up."""
        self._can_expire = False
        self._stop_waiting()

    def notify(self, text: str) -> None:
        if self._client:
            self._client.notices.append(text)
            self._wake()

    def _wake(self) -> None:
        if self._client:
            self._client.has_output.set()
            self._client.has_room.set()

    def _exited(self, exited: asyncio.Future[Exit]) -> None:
        if error := exited.exception():
            self._outcome = TerminalExit(code=None, reason=f"Cannot start a process in the job: {error}.")
        elif (status := exited.result().status) is None:
            self._outcome = JOB_ENDED
        else:
            self._outcome = TerminalExit(code=status if status >= 0 else 128 - status)
        if self._is_closed:
            return
        self._output.command_exited()
        self._wake()
        if not self._client:
            self._await_client()

    def _await_client(self) -> None:
        self._stop_waiting()
        if not self._can_expire:
            return
        seconds = PIPES_PATIENCE
        if self._ends.is_pty:
            seconds = ENDED_PATIENCE if self._outcome else PTY_PATIENCE
        self._expiry = asyncio.get_running_loop().call_later(seconds, self.close)

    def _stop_waiting(self) -> None:
        if self._expiry:
            self._expiry.cancel()
            self._expiry = None

    def _dismiss(self, why: TerminalExit) -> None:
        if self._client:
            self._client.dismissal = why
            self._wake()
            self._client = None

    def close(self) -> None:
        """Hang up. What ignores SIGHUP, as under nohup, goes on until the job ends."""
        if self._is_closed:
            return
        self._is_closed = True
        self._dismiss(HUNG_UP)
        self._stop_waiting()
        self._send_signal(signal.SIGHUP)
        self._input.close()
        self._output.close()
        if self._ends.is_pty:
            self._ends.close()
        self._scrollback.close()
        self._on_close()

    async def serve(self, request: TerminalRequest, stream: Stream, on_input: Callable[[], None]) -> None:
        """Be connected to a client, until the command ends or the client leaves."""
        self._dismiss(ELSEWHERE)
        self._stop_waiting()
        self._input.rewind()
        offset = min(max(request.offset, self._output.start), self._scrollback.end)
        client = self._client = _Client(request.window, offset, self._scrollback.input_taken, on_input)
        self._resize(request.rows, request.columns)
        self._seen(client, offset)
        tasks = [asyncio.create_task(each(client, stream)) for each in (self._send, self._receive)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)
        finally:
            for task in tasks:
                task.cancel()
            if self._client is client:
                self._client = None
                self._output.unwatch()
                self._await_client()

    def _seen(self, client: _Client, offset: int) -> None:
        self._output.allow(min(offset, client.sent), client.window or 2 * MOST_DATA)

    def _position(self, client: _Client) -> bytes:
        client.input_acknowledged = self._scrollback.input_taken
        return pack(Kind.POSITION, OFFSETS.pack(client.sent, client.input_acknowledged, self._scrollback.end))

    async def _send(self, client: _Client, stream: Stream) -> None:
        if not client.dismissal:
            await stream.write(self._position(client))
        while not client.dismissal:
            client.has_output.clear()
            if client.notices:
                await stream.write(pack(Kind.NOTICE, client.notices.popleft().encode()))
            elif self._scrollback.input_taken - client.input_acknowledged >= ACKNOWLEDGED_BYTES:
                await stream.write(self._position(client))
            elif client.sent < self._scrollback.end:
                kind, data = self._output.piece(client.sent, MOST_DATA)
                client.sent += len(data)
                if not client.window:
                    self._seen(client, client.sent)
                await stream.write(pack(kind, data))
            elif self._outcome and self._output.is_complete:
                await stream.write(exit_message(self._outcome))
                if not client.window:
                    return
                # Its last SEEN or HANG_UP may be on the way, and would fail on a stream that has ended
                while not client.dismissal:
                    client.has_output.clear()
                    await client.has_output.wait()
                return
            else:
                await client.has_output.wait()
        await stream.write(exit_message(client.dismissal))

    async def _receive(self, client: _Client, stream: Stream) -> None:
        while message := await stream.read():
            if client.dismissal:
                continue
            try:
                self._obey(client, Kind(message[0]), message[1:])
            except (ValueError, struct.error):
                raise BadInput(f"A terminal takes no such message of kind {message[0]}.") from None
            while len(self._input.pending) > INPUT_WINDOW + MOST_DATA and not client.dismissal:
                client.has_room.clear()
                await client.has_room.wait()

    def _obey(self, client: _Client, kind: Kind, body: bytes) -> None:
        match kind:
            case Kind.INPUT:
                client.on_input()
                self._input.add(body)
            case Kind.END_OF_INPUT:
                self._input.end()
            case Kind.RESIZE:
                self._resize(*SIZE.unpack(body))
            case Kind.SIGNAL:
                (number,) = body
                self._send_signal(signal.Signals(number))
            case Kind.SEEN:
                self._seen(client, *OFFSET.unpack(body))
            case Kind.HANG_UP if self._can_expire or self._outcome:
                self.close()
            case Kind.HANG_UP:
                self._dismiss(HUNG_UP)
                self._output.unwatch()
            case _:
                raise ValueError

    def _resize(self, rows: int, columns: int) -> None:
        if self._ends.is_pty:
            resize(self._ends.output, rows, columns)
