"""A network link on loopback, which counts what crosses it and can be cut or made to refuse."""

from __future__ import annotations

import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit


class Link:
    """Give an agent `url` in place of the server's."""

    def __init__(self, server_url: str) -> None:
        self._server = ("127.0.0.1", urlsplit(server_url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.bytes_from_server = 0
        self.resets_at: int | None = None
        """Once `bytes_from_server` has reached this, every connection is lost, once."""
        self._refusal = b""
        self._sockets: set[socket.socket] = set()
        self._is_up = threading.Event()
        self._is_up.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """As when a cable is pulled: neither end is told, and nothing arrives."""
        self._is_up.clear()

    def refuse(self, status: HTTPStatus, body: str = "", **headers: str) -> None:
        """As a proxy might: drop every connection, and give each new one this answer."""
        headers |= {"Content-Length": str(len(body)), "Connection": "close"}
        lines = [f"HTTP/1.1 {status.value} {status.phrase}", *map(": ".join, headers.items()), "", body]
        self._refusal = "\r\n".join(lines).encode()
        _hang_up(*self._sockets.copy())

    def restore(self, reset: bool = False) -> None:
        """Undo `cut` or `refuse`. Data on its way arrives late, or is lost if `reset` drops connections."""
        self._refusal = b""
        if reset:
            _hang_up(*self._sockets.copy())
        self._is_up.set()

    def close(self) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.restore(reset=True)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        self._is_up.wait()
        if refusal := self._refusal:
            _answer(client, refusal)
            return
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {client, server}
            upstream = threading.Thread(target=self._copy, args=[client, server, False], daemon=True)
            upstream.start()
            self._copy(server, client, True)
            upstream.join()
            self._sockets -= {client, server}

    def _copy(self, source: socket.socket, sink: socket.socket, from_server: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                self._is_up.wait()
                if from_server:
                    self.bytes_from_server += len(data)
                if self.resets_at is not None and self.bytes_from_server >= self.resets_at:
                    self.resets_at = None
                    self.restore(reset=True)
                sink.sendall(data)
        self._is_up.wait()
        _hang_up(source, sink)


def _answer(client: socket.socket, answer: bytes) -> None:
    """Closing with a request unread would reset the connection, and the client might miss the answer."""
    with suppress(OSError), client:
        client.recv(1 << 18)
        client.sendall(answer)
        client.shutdown(socket.SHUT_WR)
        while client.recv(1 << 18):
            pass


def _hang_up(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
