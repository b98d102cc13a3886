"""Keeps a visitor who is not signed in from filling the disk, or holding a thread, with a request's body.

A small body is gathered on the event loop, where waiting costs nothing. Any other is read only for a user.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest

from console.live.asgi_types import Receive, Scope

SMALL_TRANSFER_BYTES = 256 << 10  # room for the piece of a job's output that a page asks for
GATHER_TIMEOUT_SECONDS = 60  # for the whole of a small body
SILENCE_SECONDS = 300  # between two pieces of a large one
GATHERED = "caraway.gathered"
"""A key in the scope of a request whose body is all in memory."""
REQUEST = "caraway.request"
"""The key under which the WSGI environ keeps its Django request."""


def stated_length(scope: Scope) -> int:
    """The Content-Length. Django reads no more than this, and nothing of a body that states none."""
    return int(dict(scope["headers"]).get(b"content-length", 0))


async def _first_bytes(receive: Receive, length: int) -> tuple[bytes, bool]:
    """Read at least so many bytes, or else the whole body. Returns them, and whether more may follow."""
    body = bytearray()
    more = True
    while more and len(body) < length:
        event = await _receive_or_raise(receive)
        body += event.get("body", b"")
        more = event.get("more_body", False)
    return bytes(body), more


async def _receive_or_raise(receive: Receive) -> Mapping[str, Any]:
    event = await receive()
    if event["type"] == "http.disconnect":
        raise ConnectionResetError
    return event


def ending_at_silence(receive: Receive) -> Receive:
    """Wrap `receive` so that a sender that has stalled counts as disconnected."""

    async def receive_in_time() -> Mapping[str, Any]:
        with suppress(TimeoutError):
            async with asyncio.timeout(SILENCE_SECONDS):
                return await receive()
        return {"type": "http.disconnect"}

    return receive_in_time


async def begin_transfer(receive: Receive) -> tuple[bool, Receive]:
    """Begin to read an agent's body. Returns whether all of it has arrived, and a `receive` for the whole.

    Such a body states no length, so a broken connection raises ConnectionResetError and is never taken for
    the body's end.
    """
    receive = ending_at_silence(receive)
    body, more = await _first_bytes(receive, SMALL_TRANSFER_BYTES)
    unread = [{"type": "http.request", "body": body, "more_body": more}]

    async def from_the_start() -> Mapping[str, Any]:
        return unread.pop() if unread else await _receive_or_raise(receive)

    return not more, from_the_start


async def gather(scope: Scope, receive: Receive) -> tuple[Scope, Receive]:
    """Read a small body into memory, and return the scope and `receive` with which to serve the request.

    Raises TimeoutError or ConnectionResetError if the body does not arrive.
    A small body that came in chunks is given its length. A large one keeps its Transfer-Encoding.
    """
    headers = [(name, value) for name, value in scope["headers"] if name != b"transfer-encoding"]
    chunked = len(headers) < len(scope["headers"])
    length = settings.SMALL_BODY_BYTES + 1 if chunked else stated_length(scope)
    async with asyncio.timeout(GATHER_TIMEOUT_SECONDS):
        body, _ = await _first_bytes(receive, length)
    if chunked and len(body) <= settings.SMALL_BODY_BYTES:
        scope = {**scope, "headers": [*headers, (b"content-length", b"%d" % len(body))]}

    unread = [{"type": "http.request", "body": body}]

    async def from_the_start() -> Mapping[str, Any]:
        return unread.pop() if unread else await receive()

    return {**scope, GATHERED: True}, from_the_start


class _Request(WSGIRequest):
    """A request that refuses to read a large body unless a session, a proxy or a token has named a user.

    A check in the view would be too late, because the CSRF middleware reads a form before the view runs.
    """

    def _require_user(self) -> None:
        if GATHERED not in self.environ["asgi.scope"] and not self.user.is_authenticated:
            raise RequestDataTooBig(f"A body of over {settings.SMALL_BODY_BYTES:,} bytes needs a sign-in.")

    def read(self, *args: Any, **kwargs: Any) -> bytes:
        self._require_user()
        return super().read(*args, **kwargs)

    def readline(self, *args: Any, **kwargs: Any) -> bytes:
        self._require_user()
        return super().readline(*args, **kwargs)

    def parse_file_upload(self, *args: Any, **kwargs: Any) -> Any:
        """Django's limit leaves out a form's files, which go to the temporary folder and not the spool."""
        if stated_length(self.environ["asgi.scope"]) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise RequestDataTooBig("The form's files exceeded settings.DATA_UPLOAD_MAX_MEMORY_SIZE.")
        return super().parse_file_upload(*args, **kwargs)


def _request_of(environ: dict[str, Any]) -> _Request:
    """Give each call of a postponed view the same request, since a body can be read only once."""
    if REQUEST not in environ:
        environ[REQUEST] = _Request(environ)
    request: _Request = environ[REQUEST]
    return request


class Handler(WSGIHandler):
    request_class = staticmethod(_request_of)  # type: ignore[assignment]
