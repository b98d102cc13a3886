"""The proxy's own answers. They use nothing of the console's, which is not served on the apps' origin."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.template.loader import render_to_string

from console.live.asgi_types import Header, Scope, Send
from console.live.sockets import close_reason

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-type", b"text/html; charset=utf-8"),
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]


class Reply:
    """The answer to one request or socket. It knows what has been sent, and so how to report a failure."""

    def __init__(self, scope: Scope, send: Send) -> None:
        self._is_socket = scope["type"] == "websocket"
        self._send = send
        self._has_begun = False
        self._has_ended = False

    async def send(self, event: dict[str, Any]) -> None:
        self._has_begun = True
        self._has_ended = event["type"] == "websocket.close"
        await self._send(event)

    async def page(self, status: int, text: str, headers: Sequence[Header] = ()) -> None:
        body = render_to_string("app_proxy/message.html", {"text": text}).encode()
        fields = [*_HEADERS, (b"content-length", b"%d" % len(body)), *headers]
        await self.send({"type": "http.response.start", "status": status, "headers": fields})
        await self.send({"type": "http.response.body", "body": body})

    async def refuse(self, status: int, cause: str, headers: Sequence[Header] = ()) -> None:
        """An HTTP answer that has begun is left unfinished, so that a part does not pass for the whole."""
        if self._is_socket and not self._has_ended:
            reason = close_reason(cause)
            with suppress(OSError, RuntimeError):  # the browser has gone
                await self.send({"type": "websocket.close", "code": 4000 + status, "reason": reason})
        elif not self._has_begun:
            await self.page(status, cause, headers)
