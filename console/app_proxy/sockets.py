"""Passes a WebSocket's messages between a browser and an app."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from websockets.client import ClientProtocol
from websockets.datastructures import Headers
from websockets.exceptions import WebSocketException
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode, Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Event, State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from caraway.errors import BadInput, CarawayError
from caraway.protocol.multiplexing import Stream
from caraway.protocol.pumps import first_to_end
from console.app_proxy import connections, headers
from console.app_proxy.connections import BadAnswer
from console.live.asgi_types import Receive, Scope, Send
from scheduler.execution.apps import Endpoint
from scheduler.operations.entry import Entry

LARGEST_MESSAGE = 64 << 20  # each is held whole, since ASGI has no parts of one
TURN_BYTES = 8 << 10  # parsed at a time: a read may hold thousands of frames, and reports share the loop


class _AppSocket:
    """The client's end of a WebSocket, on a stream."""

    def __init__(self, stream: Stream, subprotocols: list[Subprotocol]) -> None:
        self._stream = stream
        self.protocol = ClientProtocol(
            parse_uri("ws://app"), subprotocols=subprotocols or None, max_size=LARGEST_MESSAGE
        )

    async def flush(self) -> None:
        """A failure is left to the reader, which gets it after the app's last messages."""
        if data := b"".join(self.protocol.data_to_send()):
            with suppress(CarawayError):
                await self._stream.write(data)

    async def events(self) -> AsyncIterator[Event]:
        """The answer to the handshake, and then frames, until the app hangs up or breaks the protocol."""
        while data := await self._stream.read():
            for start in range(0, len(data), TURN_BYTES):
                self.protocol.receive_data(data[start : start + TURN_BYTES])
                for event in self.protocol.events_received():
                    yield event
                if self.protocol.handshake_exc or self.protocol.parser_exc:
                    return
                await asyncio.sleep(0)
            await self.flush()


async def forward(scope: Scope, receive: Receive, send: Send, entry: Entry, endpoint: Endpoint) -> None:
    connection = await connections.connect(entry, endpoint)
    try:
        app = _AppSocket(connection.stream, scope.get("subprotocols", []))
        _begin_handshake(app.protocol, scope, endpoint)
        await app.flush()
        await first_to_end(_to_app(receive, app), _from_app(app, send))
    finally:
        await connection.close()


def _begin_handshake(protocol: ClientProtocol, scope: Scope, endpoint: Endpoint) -> None:
    try:
        own = [field for field in protocol.connect().headers.raw_items() if field[0] != "Host"]
        passed = [(key.decode(), value.decode("latin-1")) for key, value in headers.to_app(scope, endpoint)]
        path = headers.request_target(scope, endpoint).decode("latin-1")
        protocol.send_request(Request(path, Headers([*passed, *own])))
    except (WebSocketException, ValueError):
        raise BadInput("The request has a malformed address or header.") from None


async def _to_app(receive: Receive, app: _AppSocket) -> None:
    """Returns when the browser has gone."""
    while (event := await receive())["type"] != "websocket.disconnect":
        if app.protocol.state is not State.OPEN:
            continue
        if event.get("text") is not None:
            app.protocol.send_text(event["text"].encode())
        else:
            app.protocol.send_binary(event["bytes"])
        await app.flush()
    if app.protocol.state is State.OPEN:
        app.protocol.send_close(_sendable(event["code"]), event.get("reason") or "")
        await app.flush()


async def _from_app(app: _AppSocket, send: Send) -> None:
    """Returns when the app has closed the socket."""
    message, is_text = bytearray(), False
    async for event in app.events():
        if isinstance(event, Response):
            if app.protocol.handshake_exc:
                raise BadAnswer(f"The app refused the WebSocket, with {event.status_code}.")
            await send({"type": "websocket.accept", "subprotocol": app.protocol.subprotocol})
        elif isinstance(event, Frame) and event.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
            is_text = is_text if event.opcode is Opcode.CONT else event.opcode is Opcode.TEXT
            message += event.data
            if event.fin:
                whole = {"text": message.decode(errors="replace")} if is_text else {"bytes": bytes(message)}
                message.clear()
                await send({"type": "websocket.send", **whole})
        elif isinstance(event, Frame) and event.opcode is Opcode.CLOSE:
            break
    close = app.protocol.close_rcvd or app.protocol.close_sent
    if close is None:
        raise BadAnswer("The app hung up.")
    await send({"type": "websocket.close", "code": _sendable(close.code), "reason": close.reason})


def _sendable(code: int) -> int:
    """The codes for "none given" and "cut off" may not be sent."""
    if code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000:
        return int(code)
    return int(CloseCode.NORMAL_CLOSURE if code == CloseCode.NO_STATUS_RCVD else CloseCode.GOING_AWAY)
