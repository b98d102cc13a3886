"""Runs Django's views on a pool of threads, which a request holds only while it has work to do.

It waits on the event loop: for an agent (see scheduler/waits.py), and for a client that reads slowly.
"""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from a2wsgi.wsgi import Body, build_environ
from django import db

from console.common.rate_limit import ASKED_AGAIN
from console.live import request_bodies
from console.live.agents import Receive, Send
from scheduler import waits

T = TypeVar("T")

# A streamed answer goes to the client whenever there is this much, or this long has passed
PIECE_BYTES, PIECE_SECONDS = 256 << 10, 0.1

_django: Any = request_bodies.Handler()


class Threads:
    """An ASGI application."""

    def __init__(self, count: int) -> None:
        self.executor = ThreadPoolExecutor(count, "request")

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        body = Body(asyncio.get_running_loop(), receive)  # type: ignore[arg-type]
        await _Exchange(self.executor, build_environ(scope, body)).answer(send)


class _Exchange:
    def __init__(self, executor: ThreadPoolExecutor, environ: Any) -> None:
        self._executor, self._environ = executor, environ
        self._waits, self._context = waits.RequestWaits(), contextvars.copy_context()
        self._context.run(waits.of_request.set, self._waits)
        self._head: dict[str, Any] = {}
        self._response: Any = None
        self._pieces: Iterator[bytes] = iter(())
        self._unsent = list[bytes]()

    async def answer(self, send: Send) -> None:
        more = True
        try:
            more = await self._produce_some()
            for wait in self._waits.before_answer:
                await self._wait_out(wait)
                wait.outcome.result()
            await send(self._head)
            while True:
                piece, self._unsent = b"".join(self._unsent), []
                await send({"type": "http.response.body", "body": piece, "more_body": more})
                if not more:
                    return
                more = await self._produce_some()
        finally:
            self._environ.pop(
                request_bodies.REQUEST, None
            )  # the two refer to each other, and a body may be large
            if more and self._response is not None:
                self._executor.submit(self._response.close)

    async def _produce_some(self) -> bool:
        while True:
            self._waits.calls.clear()
            try:
                more = await self._on_thread(self._produce)
            except waits.Postponed as postponed:
                wait = postponed.wait
            else:
                self._waits.begun.clear()
                return more
            await self._wait_out(wait)
            self._environ[ASKED_AGAIN] = True

    def _produce(self) -> bool:
        """Add to what is unsent, and say whether more will follow."""
        if self._response is None:
            self._response = _django(self._environ, self._start_response)
            self._pieces = iter(self._response)
        size, ends = sum(map(len, self._unsent)), time.monotonic() + PIECE_SECONDS
        for piece in self._pieces:
            self._unsent.append(piece)
            size += len(piece)
            if self._response.streaming and (size >= PIECE_BYTES or time.monotonic() > ends):
                return True
        self._response.close()
        return False

    def _start_response(self, status: str, headers: list[tuple[str, str]]) -> None:
        encoded = [(name.lower().encode(), value.strip().encode("latin-1")) for name, value in headers]
        self._head = {"type": "http.response.start", "status": int(status[:3]), "headers": encoded}

    async def _wait_out(self, wait: waits.Wait[Any]) -> None:
        def advance() -> bool:
            db.close_old_connections()  # this thread's may be from before the database restarted
            return wait.advance()

        try:
            await asyncio.sleep(wait.pause)
            while await self._on_thread(advance):
                await asyncio.sleep(wait.pause)
        except asyncio.CancelledError:
            self._executor.submit(wait.steps.close)  # their clean-up may need the database
            raise

    async def _on_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, self._context.run, work)
