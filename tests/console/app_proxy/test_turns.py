"""An app that answers in many small parts shares the event loop, on which agents' reports arrive too."""

import asyncio
from contextlib import AsyncExitStack
from itertools import groupby

import pytest
from websockets.server import ServerProtocol

from caraway.protocol.multiplexing import Stream
from caraway.protocol.streams import FrameKind
from console.app_proxy import connections, requests, sockets
from scheduler.execution.apps import Endpoint
from scheduler.operations.entry import Credential, Entry, Kind

PARTS = 5000
SCOPE = {"method": "GET", "raw_path": b"/apps/1.0/", "query_string": b"", "headers": [(b"host", b"apps")]}


def chunks(request):
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
    return head + b"a\r\n0123456789\r\n" * PARTS + b"0\r\n\r\n"


def messages(request):
    app = ServerProtocol()
    app.receive_data(request)
    app.send_response(app.accept(app.events_received()[0]))
    for _ in range(PARTS):
        app.send_text(b"0123456789")
    app.send_close()
    return b"".join(app.data_to_send())


@pytest.mark.parametrize(("forward", "answer"), [(requests.forward, chunks), (sockets.forward, messages)])
def test_other_tasks_run_while_small_parts_pass(monkeypatch, forward, answer):
    turn, turns_of_sends = 0, []

    async def connect(entry, endpoint):
        def serve(frame):
            if frame.kind is FrameKind.DATA and frame.payload.startswith(b"GET"):
                stream.receive(frame._replace(payload=answer(frame.payload)))

        stream = Stream(1, serve)
        return connections.Connection(entry.run_id, stream, AsyncExitStack())

    async def send(event):
        turns_of_sends.append(turn)

    async def count_turns():
        nonlocal turn
        entry = Entry(Credential(1), Kind.APP, job_id=1, run_id=1, machine_id=1)
        endpoint = Endpoint(0, "socket", "/apps/1.0/", False, {})
        passing = asyncio.create_task(forward(SCOPE, asyncio.Event().wait, send, entry, endpoint))
        while not passing.done():
            turn += 1
            await asyncio.sleep(0)
        await passing

    monkeypatch.setattr(connections, "connect", connect)
    asyncio.run(count_turns())
    assert len(turns_of_sends) == PARTS + 2  # with the start and the end
    assert max(len(list(sends)) for _, sends in groupby(turns_of_sends)) < PARTS / 5
