"""An agent's transfers, when a proxy or another pool answers in place of its own."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from caraway import protocol
from caraway.agent.files import transfer_client
from caraway.agent.home import Connection, Home
from caraway.transfer import bundles

EMPTY_BUNDLE = b"".join(bundles.encode([]))


@pytest.fixture
def send(tmp_path, monkeypatch):
    """Sends a run's outputs to a server that gives each answer in turn: a status, a pool and a body."""
    monkeypatch.setattr(transfer_client, "LONGEST_PAUSE", 0)
    waiting = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, pool, body = waiting.pop(0)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            if pool:
                self.send_header(protocol.POOL_HEADER, pool)
            self.end_headers()
            self.wfile.write(body)

    def send(*answers):
        waiting.extend(answers)
        transfer_client.TransferClient(home).call(
            "runs/7/outputs", lambda: b"result", transfer_client.success, threading.Event()
        )
        return waiting

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        home = Home(tmp_path)
        home.save_connection(Connection(f"http://127.0.0.1:{server.server_port}", "token"))
        home.membership.join("ours", "token")
        yield send
        server.shutdown()


@pytest.mark.parametrize("pool", ["", "theirs"])
def test_outputs_are_sent_until_the_agents_own_pool_answers(send, pool):
    foreign = [(status, pool, b"<html>\n") for status in (200, 202, 302, 400, 401, 404, 410, 413, 502)]
    assert send(*foreign, (200, pool, EMPTY_BUNDLE), (200, "ours", EMPTY_BUNDLE)) == []


def test_its_own_pools_word_that_the_run_is_over_is_final(send):
    with pytest.raises(transfer_client.GivenUp):
        send((410, "ours", b"{}"))
