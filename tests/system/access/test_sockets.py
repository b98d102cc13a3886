"""Real sockets on a real pool: who gets one, and what takes it away."""

import time

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from benchmarks import listening_job
from benchmarks.hello import first_hello
from caraway import protocol
from caraway.protocol.streams import STREAMS_PATH
from console.live.job_sockets import KINDS
from console.live.sockets import SIGNED_OUT
from tests.support import people
from tests.support.job_sockets import echoes, echoing, ending_of, job_socket


class Person(people.Person):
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
    with pytest.raises(InvalidStatus):
        open_socket(pool, STREAMS_PATH, Authorization=f"Bearer {pool.token}")


def test_each_socket_into_a_job_is_its_owners_until_they_sign_out_or_their_token_is_revoked(pool):
    job = listening_job.start(pool)
    admin = Person(pool, "prying-admin", "admin")
    request = {"port": job.port, "session": "a-session"}
    for kind in KINDS:
        for headers, code in (
            ({"Authorization": f"Bearer {admin.token}"}, 4403),
            ({"Origin": pool.url}, 4401),
        ):
            with job_socket(pool.url, job.id, request, kind, **headers) as socket:
                assert ending_of(socket)[0] == code
    session = pool.session()
    token = pool.api("POST", "/tokens", {"name": "brief"})[1]
    with (
        echoing(pool.url, job, Cookie=f"sessionid={session}", Origin=pool.url) as by_session,
        echoing(pool.url, job, Authorization=f"Bearer {token['secret']}") as by_token,
    ):
        with pytest.raises(AssertionError, match="did not take the session"):
            pool.page("/sign-out/", {}, session)
        assert ending_of(by_session)[0] == 4401
        assert echoes(by_token)
        pool.api("DELETE", f"/tokens/{token['id']}")
        assert ending_of(by_token)[0] == 4401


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
    with (
        open_socket(pool, protocol.PATH, Authorization=f"Bearer {token}") as socket,
        open_socket(pool, STREAMS_PATH, Authorization=f"Bearer {token}") as streams,
    ):
        socket.send(protocol.encode(hello))
        assert isinstance(protocol.decode_from_server(socket.recv(60)), protocol.Welcome)
        everything = {"action": "revoke", "select_across": 1, "index": 0, "_selected_action": 1}
        admin.post("/admin/scheduler/token/?q=spare", data=everything)
        closing_of(socket)
        closing_of(streams)
    assert pool.api("GET", "/pool", token=token)[0] == 401
