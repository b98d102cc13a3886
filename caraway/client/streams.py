"""A command's WebSocket into a running job. Slow to import, so only the commands that need it do."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import cast

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import CloseCode

from caraway.client.rest import Client, error_of, quoted
from caraway.client.transport import CONNECT_SECONDS, PoolUnreachable

PIECE_BYTES = 256 << 10
QUEUED_PIECES = 4
PING_SECONDS = 20.0
SILENT_PINGS = 4  # after which the pool is taken to be gone


class _Connection(ClientConnection):
    """Gives up on a silent pool. A late pong is no sign, since it queues behind data that is not read."""

    _silent_pings = 0

    def data_received(self, data: bytes) -> None:
        self._silent_pings = 0
        super().data_received(data)

    async def abort_on_silence(self) -> None:
        while not self.transport.is_closing():
            self._silent_pings = self._silent_pings + 1 if self.transport.is_reading() else 0
            if self._silent_pings > SILENT_PINGS:
                self.transport.abort()
            await asyncio.sleep(PING_SECONDS)


class _DirectConnect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """The token goes only to the address that the user gave."""
        return exc


class JobStream:
    """Bytes to and from a job. A refusal is raised as REST's are, and a break as PoolUnreachable."""

    def __init__(self, socket: ClientConnection, url: str) -> None:
        self._socket = socket
        self._url = url
        self._has_eof = False

    async def read(self) -> bytes:
        """The next message, or b"" at the end."""
        while not self._has_eof:
            message = await self._receive()
            if isinstance(message, bytes):
                self._has_eof = not message
                return message
        return b""

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            await self._send(data[start : start + PIECE_BYTES])

    async def write_eof(self) -> None:
        await self._send(b"")

    async def closed(self) -> None:
        """After the end has been read, wait until the job has also taken all that was written."""
        while self._socket.close_code != CloseCode.NORMAL_CLOSURE:
            await self._receive()

    async def open(self, request: Mapping[str, object]) -> None:
        await self._send(json.dumps(request))
        await self._receive()

    async def _send(self, message: bytes | str) -> None:
        with suppress(ConnectionClosed):  # a read says why, after the output that came first
            await self._socket.send(message)
        await asyncio.sleep(0)  # a send seldom waits, and the reader must have its turn

    async def _receive(self) -> bytes | str:
        try:
            message = await self._socket.recv()
        except ConnectionClosed as closing:
            if closing.rcvd and closing.rcvd.code == CloseCode.NORMAL_CLOSURE:
                return b""
            raise PoolUnreachable(f"Lost the connection to the pool at {self._url}.") from None
        if isinstance(message, str) and "error" in (notice := json.loads(message)):
            raise error_of(notice["status"], notice["error"])
        return message


@asynccontextmanager
async def open_job_stream(
    client: Client, job: str, kind: str, request: Mapping[str, object]
) -> AsyncIterator[JobStream]:
    """A write to a stream that has broken is dropped, so always read as well."""
    address = client.address
    scheme = "wss" if address.secure else "ws"
    try:
        socket = await _DirectConnect(
            f"{scheme}://{address.authority}{address.prefix}/api/v1/jobs/{quoted(job)}/{kind}",
            additional_headers={"Authorization": client.authorization},
            proxy=None,
            compression=None,
            max_queue=QUEUED_PIECES,
            open_timeout=CONNECT_SECONDS,
            create_connection=_Connection,
            ping_interval=PING_SECONDS,
            ping_timeout=None,
            close_timeout=1,
        )
    except (OSError, EOFError, WebSocketException) as error:
        cause = getattr(error, "strerror", None) or str(error) or "it does not answer"
        raise PoolUnreachable(f"Cannot reach the pool at {address.url}: {cause}.") from None
    watch = asyncio.create_task(cast(_Connection, socket).abort_on_silence())
    try:
        async with socket:
            stream = JobStream(socket, address.url)
            await stream.open(request)
            yield stream
    finally:
        watch.cancel()
