"""Passes an HTTP request to an app, and its answer back. Both bodies are streamed."""

from __future__ import annotations

import asyncio

import h11

from caraway.errors import BadInput, CarawayError
from caraway.protocol.pumps import first_to_end
from console.app_proxy import connections, headers, presence
from console.app_proxy.connections import BadAnswer, Connection
from console.app_proxy.origins import header
from console.live.asgi_types import Receive, Scope, Send
from scheduler.execution.apps import Endpoint
from scheduler.operations.entry import Entry


async def forward(scope: Scope, receive: Receive, send: Send, entry: Entry, endpoint: Endpoint) -> None:
    request = _request(scope, endpoint)
    has_body = header(scope, b"content-length") not in ("", "0") or header(scope, b"transfer-encoding")
    can_repeat = scope["method"] in ("GET", "HEAD") and not has_body

    async def exchange(connection: Connection) -> None:
        try:
            await connection.send(request)
            await first_to_end(
                _send_body(connection, receive, has_body=bool(has_body)),
                _pass_answer(connection, send, scope, endpoint),
            )
        finally:
            await connections.give_back(connection)

    connection = await connections.reuse_or_connect(entry, endpoint)
    is_reused = connection.is_reused
    try:
        await exchange(connection)
    except CarawayError:
        # The app may have closed a kept connection just as the request left
        if not (is_reused and can_repeat) or connection.has_answer:
            raise
        await exchange(await connections.connect(entry, endpoint))


def _request(scope: Scope, endpoint: Endpoint) -> h11.Request:
    fields = headers.to_app(scope, endpoint)
    if presence.is_page_load(scope):  # nothing can be added to a compressed page
        fields = [field for field in fields if field[0] != b"accept-encoding"]
    if header(scope, b"transfer-encoding"):
        fields.append((b"transfer-encoding", b"chunked"))
    try:
        return h11.Request(
            method=scope["method"], target=headers.request_target(scope, endpoint), headers=fields
        )
    except h11.LocalProtocolError:  # its text may quote a header, and one of them is the app's secret
        raise BadInput("The request has a malformed address or header.") from None


async def _send_body(connection: Connection, receive: Receive, *, has_body: bool) -> None:
    """Returns when the browser has gone."""
    if not has_body:
        await connection.send(h11.EndOfMessage())
    while (event := await receive())["type"] == "http.request":
        if has_body:
            await connection.send(h11.Data(event.get("body", b"")))
            if not event.get("more_body"):
                await connection.send(h11.EndOfMessage())


async def _pass_answer(connection: Connection, send: Send, scope: Scope, endpoint: Endpoint) -> None:
    """One read may hold thousands of small parts, and a send seldom waits. So it yields after each part."""
    while isinstance(answer := await connection.next_event(), h11.InformationalResponse):
        await asyncio.sleep(0)
    if not isinstance(answer, h11.Response) or answer.status_code > 599:
        raise BadAnswer("The app's answer was not HTTP.")
    connection.has_answer = True
    ending = presence.ending_for(scope, answer.status_code, list(answer.headers), endpoint)
    is_chunked = ending or any(key == b"transfer-encoding" for key, _ in answer.headers)
    fields = [field for field in answer.headers if not (is_chunked and field[0] == b"content-length")]
    start = {"status": answer.status_code, "headers": list(headers.from_app(fields, scope, endpoint))}
    await send({"type": "http.response.start", **start})
    while isinstance(piece := await connection.next_event(), h11.Data):
        await send({"type": "http.response.body", "body": bytes(piece.data), "more_body": True})
        if piece.chunk_end:
            await asyncio.sleep(0)
    await send({"type": "http.response.body", "body": ending})
