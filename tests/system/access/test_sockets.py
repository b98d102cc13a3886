"""Real sockets on a real pool: who gets one, and what takes it away."""

import time

import pytest
import requests
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from benchmarks.hello import first_hello
from caraway import protocol
from console.live.sockets import SIGNED_OUT

PASSWORD = "ice cores 77"


class Person:
    """Invited, and signed in by the link."""

    def __init__(self, pool, name, role="user"):
        self.pool, self.browser = pool, requests.Session()
        self.browser.trust_env = False
        page = self.browser.get(pool.api("POST", "/users", {"username": name, "role": role})[1]["link"])
        self.post(
            page.url.removeprefix(pool.url), data=dict.fromkeys(("new_password1", "new_password2"), PASSWORD)
        )
        self.token = self.post("/api/v1/tokens", json={"name": "script"}).json()["secret"]

    def post(self, path, **options):
        headers = {"X-CSRFToken": self.browser.cookies["csrftoken"]}
        answer = self.browser.post(self.pool.url + path, headers=headers, **options)
        assert answer.ok, answer.text
        return answer

    def socket(self, origin=None):
        cookie = f"sessionid={self.browser.cookies['sessionid']}"
        return open_socket(self.pool, "/live/jobs/", Cookie=cookie, Origin=origin or self.pool.url)


def open_socket(pool, path, **headers):
    return connect(f"ws{pool.url[4:]}{path}", additional_headers=headers, proxy=None, open_timeout=60)


def closing_of(socket):
    deadline = time.monotonic() + 40
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            socket.recv(deadline - time.monotonic())
    return closed.value.rcvd.code


def test_a_pages_socket_needs_a_sign_in_and_our_own_origin(pool):
    person = Person(pool, "visitor")
    with person.socket() as socket:
        assert "<" in socket.recv(60)
    with pytest.raises(InvalidStatus):
        person.socket(origin="https://elsewhere.invalid")
    with pytest.raises(InvalidStatus):
        open_socket(pool, "/live/jobs/", Origin=pool.url, Authorization=f"Bearer {person.token}")


def test_disabling_a_user_closes_their_socket_and_their_stream(pool):
    person = Person(pool, "leaver")
    headers = {"Authorization": f"Bearer {person.token}"}
    stream = person.browser.get(f"{pool.url}/api/v1/events/stream", headers=headers, stream=True, timeout=40)
    with person.socket() as socket, stream:
        assert stream.status_code == 200
        pool.api("PATCH", "/users/leaver", {"is_active": False})
        assert closing_of(socket) == SIGNED_OUT
        deadline = time.monotonic() + 40
        for line in stream.iter_lines(chunk_size=None):
            assert b"data:" not in line
            assert time.monotonic() < deadline, "the stream is still open"


def test_resetting_a_password_closes_the_socket(pool):
    with Person(pool, "forgetful").socket() as socket:
        pool.api("POST", "/users/forgetful/reset-password")
        assert closing_of(socket) == SIGNED_OUT


def test_the_agents_socket_refuses_an_admins_token(pool):
    with open_socket(pool, protocol.PATH, Authorization=f"Bearer {pool.token}") as socket:
        assert "not a machine's" in protocol.decode_from_server(socket.recv(60)).reason


@pytest.mark.config("NUM_CPUS = 1")
def test_revoking_a_machines_token_closes_its_socket_though_it_sends_no_heartbeat(pool):
    admin, token = (
        Person(pool, "second-admin", "admin"),
        pool.api("POST", "/machines", {"name": "spare"})[1]["token"],
    )
    hello = first_hello(
        hardware=protocol.Hardware(cpus=1, memory_mb=1024, disk_kb=10**6, arch="X86_64"),
        accounts=protocol.Accounts(own="nobody", can_switch=False),
    )
    with open_socket(pool, protocol.PATH, Authorization=f"Bearer {token}") as socket:
        socket.send(protocol.encode(hello))
        assert isinstance(protocol.decode_from_server(socket.recv(60)), protocol.Welcome)
        everything = {"action": "revoke", "select_across": 1, "index": 0, "_selected_action": 1}
        admin.post("/admin/scheduler/token/?q=spare", data=everything)
        closing_of(socket)
    assert pool.api("GET", "/pool", token=token)[0] == 401
