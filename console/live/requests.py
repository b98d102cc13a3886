"""Runs Django's views on a pool of threads, which a request holds only while it has work to do.

A request waits on the event loop instead: for a change (see scheduler/waits.py), or for a slow client.
"""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from a2wsgi.wsgi import Body, build_environ
from django import db

from caraway.errors import CarawayError
from console.common.rate_limit import ASKED_AGAIN
from console.live import request_bodies
from console.live.asgi_types import Receive, Send
from console.live.threads import in_reader_thread
from scheduler import waits

T = TypeVar("T")

# A streamed response is sent whenever it has this many bytes, or this long has passed, or it has to wait
FLUSH_BYTES = 256 << 10
FLUSH_SECONDS = 0.1
# Between two checks for a topic a request rests this many times as long as the last check took, so that many
# waiting clients do not slow a busy pool
REST_FACTOR = 10
LONGEST_REST_SECONDS = 2.0

_django: Any = request_bodies.Handler()


class ViewThreads:
    """An ASGI application that serves Django's views on so many threads."""

    def __init__(self, count: int) -> None:
        self.executor = ThreadPoolExecutor(count, "request")

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        body = Body(asyncio.get_running_loop(), receive)  # type: ignore[arg-type]
        with waits.Waiter() as waiter, suppress(_ClientLeft):
            await _Exchange(self.executor, build_environ(scope, body), waiter, receive, send).respond()


class _ClientLeft(Exception):
    """The client of a long poll or a stream has disconnected."""


class _Exchange:
    """One request and its response."""

    def __init__(
        self, executor: ThreadPoolExecutor, environ: Any, waiter: waits.Waiter, receive: Receive, send: Send
    ) -> None:
        self._executor = executor
        self._environ = environ
        self._receive = receive
        self._send = send

        self._waiter = waiter
        self._waits = waits.RequestWaits()
        self._context = contextvars.copy_context()
        self._context.run(waits.of_request.set, self._waits)
        self._disconnection: asyncio.Task[None] | None = None
        self._is_long_poll = False  # set at the first pause for a topic, so for an event stream too
        self._last_step_seconds = 0.0

        self._response: Any = None
        self._pieces: Iterator[bytes] = iter(())
        self._unsent_head: dict[str, Any] | None = None
        self._unsent_body: list[bytes] = []
        self._is_complete = False

    async def respond(self) -> None:
        try:
            while not self._is_complete:
                wait = await self._in_thread(self._produce)
                if self._response is not None:
                    await self._flush()
                if wait:
                    await self._wait_for(wait)
                elif self._is_async:
                    sending = asyncio.create_task(self._send_async_body())
                    await self._unless_client_leaves(sending)
                    sending.result()
                    return
        finally:
            # The request and its environ refer to each other, and would keep a large body in memory
            self._environ.pop(request_bodies.REQUEST, None)
            if self._disconnection:
                self._disconnection.cancel()
            if self._response is not None and not self._is_complete:
                self._executor.submit(self._response.close)

    @property
    def _is_async(self) -> bool:
        """Whether the response's content is an asynchronous iterator, which needs no thread."""
        return getattr(self._response, "is_async", False)

    async def _send_async_body(self) -> None:
        """If the content fails, the body is left unfinished, so that a part cannot pass for the whole."""
        with suppress(CarawayError):
            if self._environ["REQUEST_METHOD"] != "HEAD":
                async with aclosing(aiter(self._response)) as pieces:
                    async for piece in pieces:
                        await self._send({"type": "http.response.body", "body": piece, "more_body": True})
            await self._send({"type": "http.response.body"})

    def _produce(self) -> waits.Wait[Any] | None:
        """Call the view, or go on with its response. Returns the wait that interrupted it, if one did."""
        self._waits.uses.clear()
        try:
            if self._response is None:
                self._response = _django(self._environ, self._start_response)
                self._waits.forget_results()
                if self._is_async:
                    return None
                self._pieces = iter(self._response)
            self._read_pieces()
        except waits.Postponed as postponed:
            return postponed.wait
        return None

    def _start_response(self, status: str, headers: list[tuple[str, str]]) -> None:
        encoded = [(name.lower().encode(), value.strip().encode("latin-1")) for name, value in headers]
        self._unsent_head = {"type": "http.response.start", "status": int(status[:3]), "headers": encoded}

    def _read_pieces(self) -> None:
        size = 0
        flush_at = time.monotonic() + FLUSH_SECONDS
        for piece in self._pieces:
            self._waits.forget_results()
            self._unsent_body.append(piece)
            size += len(piece)
            if self._response.streaming and (size >= FLUSH_BYTES or time.monotonic() > flush_at):
                return
        self._response.close()
        self._is_complete = True

    async def _flush(self) -> None:
        if self._unsent_head:
            for wait in self._waits.before_answer:
                await self._wait_for(wait)
                wait.outcome.result()
            await self._send(self._unsent_head)
            self._unsent_head = None
        body = b"".join(self._unsent_body)
        self._unsent_body.clear()
        await self._send({"type": "http.response.body", "body": body, "more_body": not self._is_complete})

    async def _wait_for(self, wait: waits.Wait[Any]) -> None:
        """Run the remaining steps of a wait, and hold no thread between them."""

        def advance() -> bool:
            db.close_old_connections()  # this thread's connection may predate a restart of the database
            return wait.advance()

        self._environ[ASKED_AGAIN] = True
        has_more_steps = True
        try:
            while has_more_steps:
                seconds, topic, work = wait.pause
                if work:
                    await self._unless_client_leaves(asyncio.wrap_future(work))
                elif topic is None:
                    await asyncio.sleep(seconds)
                else:
                    await self._pause_for_topic(topic, seconds)
                began = time.monotonic()
                has_more_steps = await self._in_thread(advance)
                self._last_step_seconds = time.monotonic() - began
        except (asyncio.CancelledError, _ClientLeft):
            self._executor.submit(wait.steps.close)  # their clean-up may need the database
            raise

    async def _pause_for_topic(self, topic: str, seconds: float) -> None:
        """Such a wait may last for hours, so it ends with _ClientLeft if the client disconnects."""
        self._is_long_poll = True
        disconnection = self._watch_client()
        if self._waiter.listen(topic):
            self._waiter.wake()  # the topic may have been announced since the view's own check
        rest = min(REST_FACTOR * self._last_step_seconds, LONGEST_REST_SECONDS, seconds)
        await asyncio.sleep(rest)
        await self._waiter.pause(seconds - rest)
        if disconnection.done():
            raise _ClientLeft

    async def _unless_client_leaves(self, work: asyncio.Future[Any]) -> None:
        """Wait until the work has returned or raised, which is for the caller to find out."""
        try:
            await asyncio.wait([work, self._watch_client()], return_when=asyncio.FIRST_COMPLETED)
        finally:
            was_running = work.cancel()
        if was_running or work.cancelled():
            raise _ClientLeft
        work.exception()  # or asyncio would log it as never retrieved

    def _watch_client(self) -> asyncio.Task[None]:
        if self._disconnection is None:
            self._disconnection = asyncio.create_task(self._wake_on_disconnection())
        return self._disconnection

    async def _wake_on_disconnection(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._waiter.wake()

    async def _in_thread(self, work: Callable[[], T]) -> T:
        """Long polls and streams wake in crowds, so they use the few reader threads and not the views'."""
        if self._is_long_poll:
            return await in_reader_thread(lambda: self._context.run(work))
        return await asyncio.get_running_loop().run_in_executor(self._executor, self._context.run, work)
