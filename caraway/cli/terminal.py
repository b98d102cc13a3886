"""Joining this process's streams to a shell or a command inside a running job, across lost connections."""

from __future__ import annotations

import asyncio
import json
import os
import secrets
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from caraway.cli import local_terminal
from caraway.cli.local_terminal import STDERR, STDIN, STDOUT, Escape, InputReader, OutputWriter
from caraway.cli.output import one_line
from caraway.client.rest import Client
from caraway.client.streams import JobStream, open_job_stream
from caraway.client.transport import PoolUnreachable
from caraway.errors import CarawayError
from caraway.protocol.terminals import INPUT_WINDOW, MOST_DATA, OFFSET, OFFSETS, SIZE, Kind, pack

PTY_WINDOW = 128 << 10  # little, so that the output soon stops after Ctrl-C
PIPES_WINDOW = 2 << 20
RECONNECT_SECONDS = 600
LONGEST_PAUSE = 2.0
GOODBYE_SECONDS = 2.0
CONTROL_C = b"\x03"
# rsync ends its remote shell with SIGUSR1
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1)


class SessionLost(CarawayError):
    """A session had begun, and has ended with no exit code. It must not simply be tried again."""


class Interrupted(KeyboardInterrupt):
    """A signal, or the user's `~.`, has ended the session from this side."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def run_terminal(
    client: Client,
    job: str,
    command: str = "",
    *,
    has_pty: bool = True,
    session: str = "",
    shells: Sequence[str] = (),
    greets: bool = False,
) -> int:
    """Run the command, or else a shell, and return its exit code. `session` names one that exists.

    Raises SessionLost or Interrupted, or what REST would if the session cannot begin.
    """
    request = {
        "session": session or secrets.token_urlsafe(16),
        "must_exist": bool(session),
        "window": PTY_WINDOW if has_pty else PIPES_WINDOW,
        "command": command,
        "shells": list(shells),
        "greets": greets,
        "has_pty": has_pty,
        "term": local_terminal.terminal_type(),
    }

    async def run() -> int:
        return await _Session(client, job, request).run()

    local_terminal.fill_closed_streams()
    return asyncio.run(run())


class _Session:
    def __init__(self, client: Client, job: str, request: dict[str, Any]) -> None:
        self._client = client
        self._job = job
        self._request = request
        self._is_raw = request["has_pty"] and os.isatty(STDIN)
        self._escape = Escape()
        self._undo = ExitStack()
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[BaseException] = self._loop.create_future()  # on this side
        self._reader = InputReader(self._take_input, self._fail)
        self._writer = OutputWriter(self._note_written, self._fail)
        self._has_news = asyncio.Event()  # for the job
        self._has_begun = False
        self._lost_at: float | None = None
        self._received = self._written = 0
        self._unacknowledged = bytearray()  # of the input
        self._acknowledged = 0
        self._has_all_input = False

    async def run(self) -> int:
        with self._undo:
            self._undo.callback(self._reader.stop)
            for number in _ENDING_SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    self._loop.add_signal_handler(number, self._fail, Interrupted(number))
            self._loop.add_signal_handler(signal.SIGWINCH, self._has_news.set)
            self._has_news.set()
            working = asyncio.create_task(self._run_to_end())
            either: list[asyncio.Future[Any]] = [working, self._failure]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self._is_raw and self._has_begun and (self._failure.done() or working.exception()):
                self._undo.callback(local_terminal.reset_modes)
            if not self._failure.done():
                return working.result()
            if self._lost_at is None:  # so that it can hang up
                await asyncio.wait([working], timeout=GOODBYE_SECONDS)
            working.cancel()
            await asyncio.gather(working, return_exceptions=True)
            raise self._failure.result()

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)
            self._has_news.set()

    async def _run_to_end(self) -> int:
        try:
            outcome = await self._stay_connected()
        except CarawayError as error:
            await self._writer.finish()
            raise SessionLost(str(error)) if self._has_begun else error from None
        await self._writer.finish()
        if outcome["code"] is None:
            raise SessionLost(one_line(outcome["reason"]))
        return int(outcome["code"])

    async def _stay_connected(self) -> dict[str, Any]:
        """Returns the fields of a TerminalExit."""
        while True:
            rows, columns = local_terminal.window_size()
            request = self._request | {"offset": self._received, "rows": rows, "columns": columns}
            try:
                async with open_job_stream(self._client, self._job, "terminal", request) as stream:
                    self._request["must_exist"] = True  # so that a command never runs twice
                    return await self._converse(stream, (rows, columns))
            except PoolUnreachable as error:
                if not self._has_begun:
                    raise
                if self._lost_at is None:
                    self._lost_at = time.monotonic()
                    self._say(f"{error} Trying again for {RECONNECT_SECONDS // 60} minutes. Ctrl-C gives up.")
                waited = time.monotonic() - self._lost_at
                if waited > RECONNECT_SECONDS:
                    raise
            await asyncio.sleep(min(0.1 + waited / 10, LONGEST_PAUSE))

    async def _converse(self, stream: JobStream, size: tuple[int, int]) -> dict[str, Any]:
        with ExitStack() as stack:
            sending = None
            while message := await stream.read():
                kind, body = message[0], message[1:]
                if kind in (Kind.OUTPUT, Kind.ERROR_OUTPUT):
                    self._received += len(body)
                    self._writer.put(STDOUT if kind == Kind.OUTPUT else STDERR, body, self._received)
                elif kind == Kind.POSITION:
                    self._move_to(*OFFSETS.unpack(body)[:2])
                    if sending is None:
                        sending = asyncio.create_task(self._send(stream, size))
                        stack.callback(sending.cancel)
                elif kind == Kind.NOTICE:
                    self._say(body.decode(errors="replace"))
                elif kind == Kind.EXIT:
                    await stream.write(pack(Kind.HANG_UP))
                    with suppress(CarawayError, TimeoutError):  # to close first would lose that message
                        async with asyncio.timeout(GOODBYE_SECONDS):
                            await stream.read()
                    return dict(json.loads(body))
        raise PoolUnreachable("Lost the connection to the job.")

    def _move_to(self, output_offset: int, input_taken: int) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._acknowledged = input_taken
            if self._is_raw:
                self._undo.enter_context(local_terminal.raw_mode())
            self._reader.allow()
        elif output_offset > self._received:
            self._say(f"{output_offset - self._received:,} bytes of output were missed.")
        if self._lost_at is not None:
            self._lost_at = None
            self._say("Connected again.")
        self._received = output_offset
        was_full = self._is_full
        del self._unacknowledged[: input_taken - self._acknowledged]
        self._acknowledged = input_taken
        if was_full and not self._is_full:
            self._reader.allow()

    @property
    def _is_full(self) -> bool:
        return len(self._unacknowledged) > INPUT_WINDOW - MOST_DATA

    async def _send(self, stream: JobStream, size: tuple[int, int]) -> None:
        """Tell one connection all that the job has yet to hear."""
        sent, seen, has_ended_input = self._acknowledged, 0, False
        while not self._failure.done():
            self._has_news.clear()
            start = sent - self._acknowledged
            if self._written - seen >= self._request["window"] // 8:
                seen = self._written
                await stream.write(pack(Kind.SEEN, OFFSET.pack(seen)))
            elif self._request["has_pty"] and size != (new_size := local_terminal.window_size()):
                size = new_size
                await stream.write(pack(Kind.RESIZE, SIZE.pack(*size)))
            elif data := bytes(self._unacknowledged[start : start + MOST_DATA]):
                sent += len(data)
                await stream.write(pack(Kind.INPUT, data))
            elif self._has_all_input and not has_ended_input:
                has_ended_input = True
                await stream.write(pack(Kind.END_OF_INPUT))
            else:
                await self._has_news.wait()
        await stream.write(pack(Kind.HANG_UP))

    def _take_input(self, data: bytes) -> None:
        self._has_all_input = not data
        passed = self._escape.filter(data) if self._is_raw else data
        if passed is None or (self._is_raw and self._lost_at is not None and CONTROL_C in passed):
            self._fail(Interrupted(signal.SIGINT))
            return
        self._unacknowledged += passed
        self._has_news.set()
        if not self._is_full:
            self._reader.allow()

    def _note_written(self, offset: int) -> None:
        self._written = offset
        self._has_news.set()

    def _say(self, text: str) -> None:
        line = f"\r\n[{one_line(text)}]\r\n" if self._is_raw else f"{one_line(text)}\n"
        self._writer.put(STDERR, line.encode(), self._received)
