"""An agent's second WebSocket, which carries its streams. Frames are only passed on here."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

from django import db

from caraway.errors import CarawayError
from caraway.protocol.pumps import first_to_end
from caraway.protocol.streams import Frame
from console.live.agents import check_token, secret_of, watch_token
from console.live.asgi_types import Receive, Scope, Send
from scheduler.streams.links import Link
from scheduler.streams.opening import holding

log = logging.getLogger(__name__)


async def agent_streams_socket(scope: Scope, receive: Receive, send: Send) -> None:
    secret = secret_of(scope)
    await receive()
    with suppress(CarawayError, db.Error, OSError, RuntimeError):  # the agent's other socket says why
        machine_id = await check_token(secret)
        await send({"type": "websocket.accept"})
        with holding(machine_id) as link:
            await first_to_end(
                _receive_frames(link, receive),
                _send_frames(link, send),
                watch_token(secret),
                link.closed.wait(),
            )
    with suppress(OSError, RuntimeError):
        await send({"type": "websocket.close"})


async def _receive_frames(link: Link, receive: Receive) -> None:
    while (event := await receive())["type"] == "websocket.receive":
        try:
            frame = Frame.decode(event.get("bytes") or b"")
        except ValueError as error:
            log.warning("Hung up on the streams of machine %d: %s", link.machine_id, error)
            return
        link.from_agent(frame)


async def _send_frames(link: Link, send: Send) -> None:
    while True:
        frame = await link.outgoing.get()
        await send({"type": "websocket.send", "bytes": frame.encode()})
        if not link.outgoing.empty():
            await asyncio.sleep(0)  # a send seldom waits, and reports share this loop
