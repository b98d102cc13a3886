"""Long polls and streams, which hold no thread while they wait.

Their routes are ordinary ones that answer at once, with a Provisional if there may be more to say. `serve`
asks the route again whenever jobs change. So each look checks the token anew, and a revoked one ends its
stream.
"""

from __future__ import annotations

import asyncio
import io
import time
from functools import cache

from asgiref.typing import ASGIReceiveCallable, ASGISendCallable, HTTPScope
from django import db
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.http import HttpResponse, HttpResponseBase

from console.common.rate_limit import ASKED_AGAIN
from console.live.threads import reading
from scheduler import signals

EVENT_STREAM = "text/event-stream"
LOOK_SECONDS = 5  # between looks when nothing is announced
REST_FACTOR = 10  # after a look, rest for this many times its length: many waiters must not slow the pool
LONGEST_REST = 2.0


class Provisional(HttpResponse):
    """The answer to give if `patience` seconds bring no better; or, of a stream, its next piece."""

    def __init__(
        self,
        content: bytes,
        patience: float,
        cursor: int | None = None,
        behind: bool = False,
        content_type: str = "application/json",
    ) -> None:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(content, content_type=content_type, headers=headers)
        self.patience, self.cursor, self.behind = patience, cursor, behind


@cache
def _django() -> BaseHandler:
    handler = BaseHandler()
    handler.load_middleware()
    return handler


def _ask(scope: HTTPScope, cursor: int | None, again: bool) -> HttpResponseBase:
    request = ASGIRequest(dict(scope), io.BytesIO())
    if again:
        request.META[ASKED_AGAIN] = True
    if cursor is not None:
        request.META["HTTP_LAST_EVENT_ID"] = str(cursor)
    answer = _django().get_response(request)
    if answer.status_code >= 500:
        db.close_old_connections()  # the database may have restarted
    return answer


async def _start(send: ASGISendCallable, answer: HttpResponseBase, whole: bool) -> None:
    headers = [
        (name.lower().encode(), value.encode())
        for name, value in answer.items()
        if whole or name != "Content-Length"
    ]
    await send(
        {"type": "http.response.start", "status": answer.status_code, "headers": headers, "trailers": False}
    )


async def _write(send: ASGISendCallable, body: bytes, more: bool) -> None:
    await send({"type": "http.response.body", "body": body, "more_body": more})


async def _answer(scope: HTTPScope, send: ASGISendCallable) -> None:
    began, cursor, streaming, again = time.monotonic(), None, False, False
    async with signals.listening(signals.JOBS) as changed:
        while True:
            asked = time.monotonic()
            answer, again = await reading(_ask, scope, cursor, again), True
            if not isinstance(answer, Provisional):
                break
            now = time.monotonic()
            left, cursor = began + answer.patience - now, answer.cursor
            if left <= 0:
                break
            if answer["Content-Type"] == EVENT_STREAM:
                if not streaming:
                    await _start(send, answer, whole=False)
                    streaming = True
                await _write(send, answer.content, more=True)
            if not answer.behind:
                rest = min(REST_FACTOR * (now - asked), LONGEST_REST, left)
                await asyncio.sleep(rest)
                await signals.next_look(changed, min(LOOK_SECONDS, left - rest))
    if not streaming:
        await _start(send, answer, whole=True)
    refused_midway = streaming and answer.status_code != 200
    await _write(send, b"" if refused_midway else answer.getvalue(), more=False)


async def _hang_up(receive: ASGIReceiveCallable) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def serve(scope: HTTPScope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
    """The ASGI application for the paths whose routes may answer with a Provisional."""
    async with asyncio.TaskGroup() as group:
        answering, listening = group.create_task(_answer(scope, send)), group.create_task(_hang_up(receive))
        answering.add_done_callback(lambda _: listening.cancel())
        listening.add_done_callback(lambda _: answering.cancel())
