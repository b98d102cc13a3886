"""A transfer that keeps failing is shown, and is given up only where nothing is lost by that."""

import errno
import http.server
import threading
from types import SimpleNamespace

import pytest

from caraway import protocol
from caraway.agent.failures import RunFailure
from caraway.agent.files import transfer_client, transfer_retries
from caraway.transfer import bundles
from caraway.transfer.bundles import Entry, Kind

SPOOL_IS_FULL = b"".join(
    bundles.encode([(Entry(Kind.FAILED, mode=errno.EAGAIN, text="the spool is full"), ())])
)
TRIES = 4


@pytest.fixture
def transfer(monkeypatch):
    """Makes a call that gets this answer a few times, and then succeeds. Gives what was reported."""
    answers = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers.pop() if answers else (200, b"".join(bundles.encode([])))
            self.send_response(status)
            if status != 502:  # which a proxy gives
                self.send_header(protocol.POOL_HEADER, "ours")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    for name in ("SHOWN_AFTER_SECONDS", "PATIENCE_SECONDS"):
        monkeypatch.setattr(transfer_retries, name, 0)
    monkeypatch.setattr(transfer_client, "LONGEST_PAUSE", 0)

    def transfer(status, body=b"", is_input=False, is_connected=True, tries=TRIES):
        reported = []
        answers.extend([(status, body)] * tries)
        tracker = transfer_retries.RetryTracker(
            "files", lambda *news: reported.append(news), lambda: is_connected, is_input
        )
        transfer_client.TransferClient(home).call(
            "runs/1/x", None, transfer_client.success, threading.Event(), tracker
        )
        return reported

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        connection = SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", token="", is_loopback=True)
        home = SimpleNamespace(connection=lambda: connection, membership=SimpleNamespace(pool="ours"))
        yield transfer
        server.shutdown()


def test_one_failure_is_not_reported(transfer):
    assert transfer(502, tries=1) == []


@pytest.mark.parametrize("status", [500, 502])
def test_outputs_are_said_to_be_stuck_and_are_sent_all_the_same(transfer, status):
    *_, (error, stuck), last = transfer(status)
    assert (f"HTTP {status}" in error, stuck, last) == (True, True, ("", False))


def test_inputs_are_given_up_in_the_end_as_the_machines_fault(transfer):
    with pytest.raises(RunFailure, match="HTTP 502") as raised:
        transfer(502, is_input=True)
    assert raised.value.failure.blame is protocol.Blame.OWNER_HERE


def test_no_machine_is_blamed_while_the_server_is_away(transfer):
    assert {stuck for _, stuck in transfer(502, is_input=True, is_connected=False)} == {False}


def test_no_machine_is_blamed_for_a_full_spool(transfer):
    reported = transfer(200, SPOOL_IS_FULL, is_input=True)
    assert set(reported) == {("Cannot transfer files: the spool is full", False), ("", False)}
