"""The one application that a web process serves.

Django runs as WSGI on pools of threads. Its ASGI handler would read a whole upload before a view could refuse
it, and start a thread, with a database connection, for each request.
"""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import django
from channels.routing import URLRouter
from django import db
from django.conf import settings
from django.core.signals import request_started
from django.dispatch import receiver
from django.urls import re_path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
django.setup(set_prefix=False)

from console import routing  # noqa: E402
from console.app_proxy import console_guard, origins  # noqa: E402
from console.live import request_bodies  # noqa: E402
from console.live.asgi_types import Receive, Send  # noqa: E402
from console.live.requests import ViewThreads  # noqa: E402
from console.live.threads import in_writer_thread  # noqa: E402
from scheduler import clock_steps, signals  # noqa: E402
from scheduler.execution import leases  # noqa: E402

log = logging.getLogger(__name__)

_pages = ViewThreads(8)
_calls = ViewThreads(16)
_transfers = ViewThreads(8)
# A view reads a large body as it arrives, and so holds its thread for as long as the sender takes
_large_bodies = ViewThreads(24)
MAX_LARGE_BODIES_PER_SENDER = 8
_semaphores = WeakValueDictionary[bytes, asyncio.Semaphore]()  # by sender


async def _with_large_body(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    """Limit each sender to a few of the threads, so that one that stalls cannot hold them all."""
    headers = dict(scope["headers"])
    sender = headers.get(b"authorization") or headers.get(b"cookie", b"")
    async with _semaphores.setdefault(sender, asyncio.Semaphore(MAX_LARGE_BODIES_PER_SENDER)):
        await _large_bodies(scope, receive, send)


async def _timed_out(send: Send) -> None:
    await send({"type": "http.response.start", "status": 408, "headers": [(b"connection", b"close")]})
    await send({"type": "http.response.body"})


async def _on_threads(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    if request_bodies.stated_length(scope) > settings.SMALL_BODY_BYTES:
        await _with_large_body(scope, request_bodies.ending_at_silence(receive), send)
        return
    try:
        scope, whole = await request_bodies.gather(scope, receive)
    except (TimeoutError, ConnectionResetError):
        await _timed_out(send)
        return
    threads = _calls if scope["path"].startswith("/api/") else _pages
    await threads(scope, whole, send)


async def _transfer(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    try:
        is_whole, receive = await request_bodies.begin_transfer(receive)
    except ConnectionResetError:
        await _timed_out(send)
        return
    serve = _transfers if is_whole else _with_large_body
    await serve(scope, receive, send)


async def _http(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    """Serve a request. If the server cancels it to shut down, answer 503 unless the response has begun."""
    has_begun = False

    async def send_and_record(event: Any) -> None:
        nonlocal has_begun
        has_begun = True
        await send(event)

    try:
        await _requests(scope, receive, send_and_record)
    except asyncio.CancelledError:
        if not has_begun:
            headers = [(b"content-type", b"application/json"), (b"connection", b"close")]
            await send({"type": "http.response.start", "status": 503, "headers": headers})
            await send({"type": "http.response.body", "body": b'{"error": "The server is stopping."}'})


async def _no_such_socket(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})


@receiver(request_started)
def _follow_the_clock(**_: Any) -> None:
    with suppress(db.Error):  # the view will get the same error, and report it
        clock_steps.catch_up()


async def _pulse() -> None:
    with suppress(db.Error):
        await in_writer_thread(clock_steps.follow_reboot)
    while True:
        try:
            await in_writer_thread(leases.pulse)
        except db.Error as error:
            log.warning("Cannot reach the database: %s", error)
        await asyncio.sleep(leases.PULSE_SECONDS)


async def _lifespan(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    await receive()
    signals.send_from_this_loop()
    pulse = asyncio.create_task(_pulse())
    await send({"type": "lifespan.startup.complete"})
    await receive()
    pulse.cancel()
    await send({"type": "lifespan.shutdown.complete"})


def _router(routes: dict[str, Any]) -> Any:
    return URLRouter([re_path(pattern, target) for pattern, target in routes.items()])


_requests = _router({"^(?=agent/)": _transfer, "": _on_threads})
_BY_PROTOCOL: dict[str, Any] = {
    "http": _http,
    "websocket": _router(routing.SOCKETS | {"": _no_such_socket}),
}


async def application(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(scope, receive, send)
    elif origins.is_for_apps(scope):
        from console.app_proxy import gateway  # a pool that runs no apps never loads it

        await gateway.application(scope, receive, send)
    elif not await console_guard.refuses(scope, send):
        await _BY_PROTOCOL[scope["type"]](scope, receive, send)
