"""The agent's end of streams, against a server that is only a WebSocket."""

import asyncio
from contextlib import asynccontextmanager

import msgspec
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from caraway.agent.streams import link
from caraway.protocol.streams import Frame, FrameKind, Port


class Server:
    def __init__(self):
        self.served, self.cancelled = [], asyncio.Queue()
        self.sockets = asyncio.Queue()

    async def accept(self, socket):
        self.sockets.put_nowait(socket)
        await socket.wait_closed()

    async def handler(self, request, stream):
        self.served.append(stream.id)
        if request.port == 1:
            raise KeyError("a bug")
        try:
            await asyncio.Future()
        finally:
            self.cancelled.put_nowait(stream.id)

    async def send_open(self, stream_id, run=1, port=80):
        request = msgspec.json.encode(Port(run=run, port=port))
        await self.socket.send(Frame(FrameKind.OPEN, stream_id, request).encode())

    async def answer(self):
        return Frame.decode(await self.socket.recv())

    async def open(self, stream_id, **fields):
        await self.send_open(stream_id, **fields)
        return await self.answer()


@asynccontextmanager
async def linked():
    server = Server()
    async with asyncio.timeout(60), serve(server.accept, "127.0.0.1", 0) as listening:
        port = listening.sockets[0].getsockname()[1]
        agent = link.StreamLink(
            lambda path: connect(f"ws://127.0.0.1:{port}{path}", proxy=None), server.handler
        )
        running = asyncio.create_task(agent.run())
        agent.want()
        server.socket = await server.sockets.get()
        yield server
        running.cancel()


def test_an_open_that_comes_again_is_served_once():
    async def check():
        async with linked() as server:
            assert (await server.open(1)).kind is FrameKind.ACCEPT
            await server.send_open(1)
            await server.socket.send(Frame(FrameKind.CLOSE, 1).encode())
            assert await server.cancelled.get() == 1
            assert (await server.open(2))[:2] == (FrameKind.ACCEPT, 2)
            assert (await server.open(1))[:2] == (FrameKind.CLOSE, 1)
            assert server.served == [1, 2]

    asyncio.run(check())


def test_a_run_and_a_machine_have_only_so_many_streams(monkeypatch):
    monkeypatch.setattr(link, "MOST_STREAMS", 3)
    monkeypatch.setattr(link, "MOST_STREAMS_PER_RUN", 2)

    async def check():
        async with linked() as server:
            answers = [await server.open(number, run=run) for number, run in enumerate((1, 1, 1, 2, 2))]
            causes = [answer.payload[:30] for answer in answers]
            assert causes == [
                b"",
                b"",
                b"TooManyStreams:The job has 2 c",
                b"",
                b"TooManyStreams:The machine has",
            ]
            await server.socket.send(Frame(FrameKind.CLOSE, 0).encode())
            await server.cancelled.get()
            assert (await server.open(9)).kind is FrameKind.ACCEPT

    asyncio.run(check())


def test_a_handlers_bug_ends_only_its_stream_and_a_lost_link_cancels_the_rest():
    async def check():
        async with linked() as server:
            await server.open(1)
            await server.open(2, port=1)
            assert await server.answer() == (FrameKind.CLOSE, 2, b":The agent failed: KeyError('a bug')")
            assert server.cancelled.empty()
            await server.socket.close()
            assert await server.cancelled.get() == 1

    asyncio.run(check())
