"""A stand-in for an app, run as `python mirror_app.py SOCKET`. It tells what it was sent."""

import hashlib
import json
import os
import sys
from urllib.parse import parse_qsl

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

PIECE = bytes(range(256)) * 4096  # 1 MiB
state = {"connections": 0, "pieces_sent": 0, "endless_answers": 0, "closes": []}


async def answer(scope, receive, send):
    query = parse_qsl(scope["query_string"].decode())
    headers = [(key.encode(), value.encode()) for key, value in query]

    async def write(data):
        await send({"type": "http.response.body", "body": data, "more_body": True})

    word = scope["path"].rpartition("/")[2]
    status = {"moved": 302, "unchanged": 304, "refuse": 413}.get(word, 200)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    if word == "large":
        for state["pieces_sent"] in range(1, 65):
            await write(PIECE)
    elif word == "endless":
        state["endless_answers"] += 1
        await write(b"first\n")
        while (await receive())["type"] != "http.disconnect":
            pass
        state["endless_answers"] -= 1
    elif word == "half":
        await write(b"half")
        return
    elif status == 200:
        await write(json.dumps(await description(scope, receive)).encode())
    await send({"type": "http.response.body"})


async def description(scope, receive):
    digest = hashlib.sha256()
    while scope["type"] == "http":
        event = await receive()
        digest.update(event.get("body", b""))
        if not event.get("more_body"):
            break
    return state | {
        "secret": os.environ["APP_SECRET"],
        "method": scope.get("method"),
        "target": (scope["raw_path"] + b"?" + scope["query_string"]).decode(),
        "headers": {key.decode(): value.decode() for key, value in scope["headers"]},
        "body": digest.hexdigest(),
    }


async def echo(scope, receive, send):
    await receive()
    if scope["path"].endswith("/refuse"):
        await send({"type": "websocket.close"})
        return
    await send({"type": "websocket.accept", "subprotocol": (scope["subprotocols"] or [None])[-1]})
    await send({"type": "websocket.send", "text": json.dumps(await description(scope, receive))})
    while (event := await receive())["type"] == "websocket.receive":
        if event.get("text") == "close":
            await send({"type": "websocket.close", "code": 4321, "reason": "as asked"})
            return
        await send(event | {"type": "websocket.send"})
    state["closes"].append(event["code"])


class CountingProtocol(H11Protocol):
    def connection_made(self, transport):
        state["connections"] += 1
        super().connection_made(transport)


async def application(scope, receive, send):
    await (answer if scope["type"] == "http" else echo)(scope, receive, send)


if __name__ == "__main__":
    options = {"http": CountingProtocol, "ws": "websockets-sansio", "lifespan": "off", "log_level": "error"}
    uvicorn.run(application, uds=sys.argv[1], timeout_graceful_shutdown=0, **options)
