"""The sockets at /api/v1/jobs/ID/KIND, each of which joins its client to a stream inside the job.

The client first sends the request's fields, as JSON text, and is answered `{"open": true}`. Binary messages
then pass unchanged, and an empty one ends its direction. A browser cannot read why a handshake was refused,
so an error is sent as text, `{"error": ..., "status": N}`, and the socket is closed with the code 4000 + N.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

import msgspec
from django import db

from caraway.errors import BadInput, CarawayError, NotFound
from caraway.protocol.multiplexing import Stream, StreamBroken
from caraway.protocol.pumps import first_to_end
from caraway.protocol.streams import Port, RunEntry, StreamRequest, TerminalRequest
from console.common import rate_limit
from console.common.error_statuses import DATABASE_AWAY, NotSignedIn, status_of
from console.common.rest.auth import token_of, user_of
from console.live.asgi_types import Receive, Scope, Send
from console.live.entries import watching
from console.live.sockets import is_own_origin, request_of, sign_in
from console.live.threads import in_entry_thread
from scheduler.models import User
from scheduler.operations.entry import Credential, Entry, Kind, NotStarted, enter
from scheduler.streams.opening import open_stream

KINDS: dict[str, tuple[Kind, type[RunEntry]]] = {
    "port": (Kind.PORT, Port),
    "terminal": (Kind.TERMINAL, TerminalRequest),
}
REQUEST_SECONDS = 30
LONGEST_REQUEST = 200_000
LONGEST_MESSAGE = 1 << 20  # it is held until the job has taken it
START_SECONDS = 5.0  # for a job that shows as running to have started
PROBE_SECONDS = 15.0
GOODBYE_SECONDS = 10.0


class _ClientLeft(Exception):
    pass


def credential_of(scope: Scope) -> Credential:
    """A bearer token's, or the session's if the socket comes from one of the console's own pages."""
    request = request_of(scope)
    authorization = request.headers.get("Authorization", "")
    if authorization.strip().lower().startswith("bearer"):
        token = token_of(authorization)
        user = user_of(token)
        credential = Credential(user.id, token_id=token.id)
    elif is_own_origin(request) and sign_in(request):
        user = cast(User, request.user)
        credential = Credential(user.id, session_key=request.session.session_key)
    else:
        raise NotSignedIn("Sign in, or send the header `Authorization: Bearer TOKEN`.")
    rate_limit.count(request, user)
    return credential


class _Socket:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send

    async def send(self, kind: str, **fields: Any) -> None:
        try:
            await self._send({"type": f"websocket.{kind}", **fields})
        except (OSError, RuntimeError):
            raise _ClientLeft from None

    async def say(self, **fields: Any) -> None:
        await self.send("send", text=json.dumps(fields))

    async def receive(self) -> Mapping[str, Any]:
        event = await self._receive()
        if event["type"] != "websocket.receive":
            raise _ClientLeft
        return event

    async def read_request(self, request_type: type[RunEntry]) -> RunEntry:
        """The client's first message. Its `run` is for the server to fill in."""
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                text = (await self.receive()).get("text") or ""
            if len(text) > LONGEST_REQUEST:
                raise BadInput(f"The request is longer than {LONGEST_REQUEST:,} characters.")
            fields = msgspec.json.decode(text, type=dict[str, Any])
            return msgspec.convert(fields | {"run": 0}, request_type)
        except (TimeoutError, RecursionError, msgspec.DecodeError) as error:
            cause = str(error)[:200] or "none came"
            raise BadInput(f"The first message must be the request, as JSON text: {cause}.") from None

    async def copy_from(self, stream: Stream) -> None:
        while piece := await stream.read():
            await self.send("send", bytes=piece)
        await self.send("send", bytes=b"")
        await stream.closed()

    async def copy_to(self, stream: Stream) -> None:
        while True:
            data = (await self.receive()).get("bytes")
            if data is None:
                raise BadInput("After the request, every message must be binary.")
            if len(data) > LONGEST_MESSAGE:
                raise BadInput("A message may hold 1 MiB at most.")
            with suppress(CarawayError):  # `copy_from` raises it, after the output that came first
                await (stream.write(data) if data else stream.write_eof())

    async def probe(self, stream: Stream) -> None:
        """While the job takes no input the socket is not read, so only a send shows that the client left."""
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            if stream.is_writing:
                await self.say(waiting=True)


async def _enter_once_started(credential: Credential, label: str, kind: Kind, request: RunEntry) -> Entry:
    deadline = time.monotonic() + START_SECONDS
    pause = 0.02
    while True:
        try:
            return await in_entry_thread(
                enter,
                credential,
                label,
                kind,
                request.describe(),
                request.visit(),
                request.suits_a_suspended_job(),
            )
        except NotStarted:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(pause)
        pause *= 1.3


async def _serve(scope: Scope, socket: _Socket, job: str, kind: str) -> None:
    try:
        credential = await in_entry_thread(credential_of, scope)
        if kind not in KINDS:
            raise NotFound(f"A job has only these sockets: {', '.join(KINDS)}.")
        way, request_type = KINDS[kind]
        request = await socket.read_request(request_type)
        entry = await _enter_once_started(credential, job, way, request)
    except db.Error:
        raise StreamBroken(DATABASE_AWAY) from None
    request.run = entry.run_id
    async with watching(entry), open_stream(entry.machine_id, cast(StreamRequest, request)) as stream:
        await socket.say(open=True)
        await first_to_end(socket.copy_from(stream), socket.copy_to(stream), socket.probe(stream))


async def job_socket(scope: Scope, receive: Receive, send: Send) -> None:
    socket = _Socket(receive, send)
    await receive()
    with suppress(_ClientLeft, TimeoutError):
        await socket.send("accept")
        try:
            await _serve(scope, socket, **scope["url_route"]["kwargs"])
        except CarawayError as error:
            async with asyncio.timeout(GOODBYE_SECONDS):
                await socket.say(error=str(error), status=status_of(error))
                await socket.send("close", code=4000 + status_of(error))
        else:
            await socket.send("close", code=1000)
