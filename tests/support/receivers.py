"""A mail server and a web server on loopback, which keep what they are sent, and certificates for them."""

import email.policy
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from console.launch.ports import reserved_port
from tests.support.paths import ROOT


class Authority:
    """A private one, made as the manual says. A client trusts it with SSL_CERT_FILE set to `certificate`."""

    def __init__(self, folder):
        self.folder = folder
        self.certificate = folder / "ca.crt"

    def context_for(self, host="127.0.0.1"):
        """The TLS context of a server that has a certificate for this host."""
        subprocess.run([ROOT / "deploy/private-ca", host, self.folder], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / "server.crt", self.folder / "server.key")
        return context


class Mailbox:
    """Once it has a `password`, it takes mail only after a sign-in, which it offers even without TLS."""

    def __init__(self, port):
        self.port = port
        self.password = None
        self.sign_ins = []  # the user and password of each try
        self.refusals = 0  # how many messages are yet to be refused
        self.unknown = set()  # the recipients that are refused
        self.messages = []
        self.recipients = []

    def authenticate(self, server, session, envelope, mechanism, given):
        self.sign_ins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=given.password.decode() == self.password, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self.password and not session.authenticated:
            return "530 Sign in first"
        envelope.mail_from = address
        return "250 OK"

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


@contextmanager
def running_mailbox(starttls=None, tls=None):
    """Either is a TLS context: one that the server offers, or one that it speaks from the start."""
    with reserved_port() as port:
        box = Mailbox(port)
        server = Controller(
            box,
            hostname="127.0.0.1",
            port=port,
            server_hostname="mail.test",
            ready_timeout=60,
            ssl_context=tls,
            tls_context=starttls,
            require_starttls=bool(starttls),
            authenticator=box.authenticate,
            auth_require_tls=False,
        )
        server.start()
    try:
        yield box
    finally:
        server.stop()


class Receiver(HTTPServer):
    """It answers with each of `statuses` in turn, and then with 200."""

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.calls, self.statuses = [], []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}/hook?room=1"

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


@contextmanager
def running_receiver(tls=None):
    with Receiver(tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
