"""Pings between a command and the server, at short intervals, while one of them does not read."""

import asyncio
import socket
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import uvicorn
from websockets.asyncio.client import connect

from caraway.client import streams
from caraway.client.transport import PoolUnreachable
from console.app_proxy.origins import LOOPBACK_HOST
from console.launch.web_sockets import PatientWebSocket

PING_SECONDS = 0.02
STALL_SECONDS = 25 * PING_SECONDS
PIECE = bytes(streams.PIECE_BYTES)
PIECES = 100  # more than every buffer holds


@asynccontextmanager
async def serving(converse):
    """Gives a client, and the task in which `converse` has the server's end."""
    ends = asyncio.Queue()

    async def application(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        await receive()
        await send({"type": "websocket.send", "text": '{"open": true}'})
        ends.put_nowait((receive, send))
        await asyncio.wait([conversation])

    async def converse_once():
        return await converse(*await ends.get())

    pings = {"ws_ping_interval": PING_SECONDS, "ws_ping_timeout": 12 * PING_SECONDS}
    config = uvicorn.Config(application, ws=PatientWebSocket, lifespan="off", log_config=None, **pings)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        authority = f"127.0.0.1:{listener.getsockname()[1]}"
        address = SimpleNamespace(secure=False, authority=authority, prefix="", url=authority)
        conversation = asyncio.create_task(converse_once())
        running = asyncio.create_task(server.serve([listener]))
        try:
            async with asyncio.timeout(30):
                yield SimpleNamespace(address=address, authorization="Bearer t"), conversation
        finally:
            conversation.cancel()
            server.should_exit = True
            await running


async def flood(receive, send):
    for piece in [PIECE] * PIECES + [b""]:
        await send({"type": "websocket.send", "bytes": piece})
    await receive()


@pytest.mark.parametrize("kind", ["port", "terminal"])
def test_a_stream_outlasts_readers_that_stall_at_both_ends(kind, monkeypatch):
    monkeypatch.setattr(streams, "PING_SECONDS", PING_SECONDS)
    monkeypatch.setattr(streams, "SILENT_PINGS", 15)

    async def echo(receive, send):
        while (data := (await receive()).get("bytes")) is not None:
            await send({"type": "websocket.send", "bytes": data})

    async def write(stream):
        await stream.write(PIECE * PIECES)
        await stream.write_eof()

    async def check():
        async with serving(echo) as (client, _), streams.open_job_stream(client, "5.0", kind, {}) as stream:
            writing = asyncio.create_task(write(stream))
            await asyncio.sleep(STALL_SECONDS)
            size = 0
            while piece := await stream.read():
                size += len(piece)
            await writing
            assert size == len(PIECE) * PIECES

    asyncio.run(check())


def test_an_apps_socket_outlasts_a_browser_that_stalls():
    async def check():
        async with serving(flood) as (client, _):
            host, port = client.address.authority.split(":")
            options = {"host": host, "proxy": None, "compression": None, "ping_interval": None}
            async with connect(f"ws://{LOOPBACK_HOST}:{port}/", **options) as browser:
                await browser.send("{}")
                await browser.recv()
                await asyncio.sleep(STALL_SECONDS)
                assert [len(await browser.recv()) for _ in range(PIECES)] == [len(PIECE)] * PIECES

    asyncio.run(check())


def test_the_server_drops_a_terminal_whose_client_is_silent():
    async def check():
        async with (
            serving(lambda receive, _: receive()) as (client, conversation),
            streams.open_job_stream(client, "5.0", "terminal", {}) as stream,
        ):
            stream._socket.transport.pause_reading()
            assert (await conversation)["type"] == "websocket.disconnect"
            stream._socket.transport.abort()

    asyncio.run(check())


def test_a_command_gives_up_on_a_silent_server(monkeypatch):
    monkeypatch.setattr(streams, "PING_SECONDS", PING_SECONDS)
    for name in ("start_keepalive", "handle_ping"):
        monkeypatch.setattr(PatientWebSocket, name, lambda _: None)

    async def check():
        async with serving(lambda receive, _: receive()) as (client, _):
            with pytest.raises(PoolUnreachable):
                async with streams.open_job_stream(client, "5.0", "port", {}) as stream:
                    await stream.read()

    asyncio.run(check())
