"""A web server on loopback that holds files in memory, and misbehaves when it is told to."""

import contextlib
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

CUT = "cut"  # send half of what is left, and hang up
SILENCE = "silence"


class Request(NamedTuple):
    method: str
    path: str  # with its query
    headers: dict[str, str]


class FileServer(ThreadingHTTPServer):
    """`faults` has, by path, what the next requests get: CUT, SILENCE, a status, or a URL to redirect to."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.host = f"{'localhost' if tls else '127.0.0.1'}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.files = {}
        self.faults = defaultdict(list)
        self.requests = []
        self.closing = threading.Event()

    def requests_for(self, path):
        return [request for request in self.requests if request.path.partition("?")[0] == path]

    def below(self, folder):
        return {
            path.removeprefix(folder): data for path, data in self.files.items() if path.startswith(folder)
        }


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        server, path = self.server, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = server.faults[path].pop(0) if server.faults[path] else None
        server.requests.append(Request(self.command, self.path, dict(self.headers)))
        if fault == SILENCE:
            server.closing.wait()
        elif isinstance(fault, int):
            self._answer(fault, self.path.encode())
        elif fault not in (None, CUT):
            self._answer(307, Location=fault)
        elif self.command == "PUT":
            server.files[path] = body
            self._answer(201)
        elif path in server.files:
            self._send_file(server.files[path], is_cut=fault == CUT)
        else:
            self._answer(404, self.path.encode())

    do_GET = do_PUT = _serve

    def _send_file(self, data, is_cut):
        start = int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))
        headers = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        self._answer(206 if start else 200, data[start:], is_cut, ETag='"1"', **headers)

    def _answer(self, status, body=b"", is_cut=False, **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if is_cut else body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def running_file_server(tls=None):
    with FileServer(tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
