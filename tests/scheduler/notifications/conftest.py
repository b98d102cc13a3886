"""A mail server and a web server on loopback, which keep what they are sent."""

import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller

from console.launch.ports import reserved_port
from scheduler.notifications import delivery
from tests.support.isolation import rounds


class Mailbox:
    def __init__(self, port):
        self.messages, self.refusals, self.port = [], 0, port
        self.unknown, self.recipients = set(), []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "450 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            self.refusals -= 1
            return "451 Try later"
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.recipients += envelope.rcpt_tos
        return "250 OK"

    def subjects(self):
        return [message["Subject"] for message in self.messages]


@pytest.fixture
def mailbox(settings):
    with reserved_port() as port:
        box = Mailbox(port)
        server = Controller(
            box, hostname="127.0.0.1", port=port, server_hostname="mail.test", ready_timeout=60
        )
        server.start()
    settings.SENDS_MAIL, settings.EMAIL_HOST, settings.EMAIL_PORT = True, "127.0.0.1", box.port
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    yield box
    server.stop()


class Receiver(HTTPServer):
    """It answers with each of `statuses` in turn, and then with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls, self.statuses = [], []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/hook?room=1"

    def contents(self):
        return [json.loads(body) for _, _, body in self.calls]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.calls.append((self.path, self.headers, body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    do_GET = do_POST


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def after(clock):
    """after(60) moves the clock on, and lets the task do what is then due."""

    def move(seconds=0):
        clock.move(seconds)
        for _ in rounds():
            if not delivery.has_work():
                break
            delivery.send_all()

    return move
