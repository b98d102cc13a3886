"""Streams from end to end. On the full stack each passes through two web processes."""

import json
import os
import pwd
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest
import redis

from benchmarks import listening_job
from benchmarks.listening_job import COUNT, ECHO, FLOOD
from benchmarks.pools import running, until
from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.process import Process
from console.common.home import Home
from tests.support.job_sockets import LONGEST_WAIT, echoes, echoing, ending_of, job_socket

once = pytest.mark.once("the agent or the command decides this, whichever way the frames come")


class Site:
    """A job on an agent of its own, so that the server can restart under it."""

    def __init__(self, pool):
        self.pool = pool
        self.agent = pool.add_agent("node")
        self.job = self.start_job()
        self.url = pool.add_web_process() if pool.kind == "caraway-full" else pool.url
        self.headers = {"Authorization": f"Bearer {pool.token}"}

    def start_job(self):
        requirements = 'Machine == "node" && TARGET.FileSystemDomain =!= ""'  # whatever its domain is
        return listening_job.start(self.pool, f"requirements = {requirements}")

    def socket(self, request):
        return job_socket(self.url, self.job.id, request, **self.headers)

    def echoing(self, request=None):
        return echoing(self.url, self.job, request, **self.headers)

    def is_reachable(self):
        with self.socket({"port": self.job.port}) as opened:
            return "open" in json.loads(opened.recv(LONGEST_WAIT))

    @contextmanager
    def forwarding(self, job, *ports):
        """The command, and its local ports."""
        environment = self.pool.env | {"CARAWAY_URL": self.url}
        command = [CARAWAY, "forward", job.id, *ports]
        with closing(Process(command, environment, self.pool.scratch() / "log")) as forward:
            until(lambda: forward.output().count("\n") >= len(ports))
            yield forward, [int(port) for port in re.findall(r"Forwarding 127.0.0.1:(\d+)", forward.output())]


@pytest.fixture(scope="module")
def site(kind, blank_home):
    with running(kind, "NUM_CPUS = 4", blank_home) as pool:
        yield Site(pool)
        pool.check()
        logs = "".join(log.read_text() for log in pool.home.parent.glob("*.log"))
        assert not re.search("Exception in ASGI|never retrieved|stream failed", logs), logs


def exchange(port, data):
    """All that comes back for the data, which is sent meanwhile."""
    with socket.create_connection(("127.0.0.1", port), LONGEST_WAIT) as connection:

        def send():
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)

        with ThreadPoolExecutor(1) as sender, connection.makefile("rb") as answer:
            sender.submit(send)
            return answer.read()


def test_forward_carries_many_connections_whole_and_ends_with_its_job(site):
    job = site.start_job()
    with site.forwarding(job, f"0:{job.port}", "0:./s.sock") as (forward, ports):
        payloads = [os.urandom(size) for size in (1, 300_000, 5_000_000)] * 2
        with ThreadPoolExecutor(6) as clients:
            answers = clients.map(exchange, ports * 3, [ECHO + data for data in payloads])
            assert list(answers) == payloads
        assert exchange(ports[0], COUNT + bytes(3_000_000)) == b"3000000"
        events = site.pool.api("GET", f"/jobs/{job.id}/events")[1]["events"]
        assert sorted(event["reason"] for event in events if event["kind"] == "entered") == [
            f"Connected to port {job.port}",
            "Connected to socket ./s.sock",
        ]
        site.pool.run("condor_rm", job.id)
        until(lambda: not forward.alive)
        assert forward.output().endswith("The job has ended.\n")
    refused = site.pool.run(CARAWAY, "forward", job.id, "0:80", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "is not running: it is removed" in refused.stderr


def test_a_reader_that_stops_holds_back_its_own_writer_and_nothing_else(site):
    sent = site.job.work / "sent"
    with site.socket({"port": site.job.port}) as stalled, site.echoing() as other:
        stalled.recv(LONGEST_WAIT)
        stalled.send(FLOOD + b"120\n")
        stalled.send(b"")
        until(sent.exists)

        def has_stopped():
            before = sent.stat().st_size
            time.sleep(0.2)
            return echoes(other) and sent.stat().st_size == before

        until(has_stopped)
        assert sent.stat().st_size < 80  # MiB, nearly all in the kernel's buffers of two connections
        assert sum(map(len, iter(lambda: stalled.recv(LONGEST_WAIT), b""))) == 120 << 20
        assert ending_of(stalled) == (1000, "")


@once
def test_only_the_jobs_own_ports_and_sockets_are_reached(site):
    with (
        socket.create_server(("127.0.0.1", 0)) as service,
        socket.create_server(str(site.job.work / "outside.sock"), family=socket.AF_UNIX) as outside,
    ):
        neighbour = site.start_job()
        for request, code, cause in [
            ({"port": service.getsockname()[1]}, 4404, "No process of the job listens"),
            ({"port": neighbour.port}, 4404, "No process of the job listens"),
            ({"socket": "link.sock"}, 4403, "outside the job's scratch folder"),
            ({"socket": outside.getsockname()}, 4403, "outside the job's scratch folder"),
            ({"socket": "missing"}, 4404, "Nothing listens at missing"),
            ({}, 4400, "either a port or a socket"),
            ({"port": 65536}, 4400, "<= 65535"),
            ("[" * 5000, 4400, "must be the request"),
            (b"{}", 4400, "must be the request"),
            (" " * 200_001, 4400, "longer than 200,000"),
        ]:
            with site.socket(request) as opened:
                ending = ending_of(opened)
            assert ending[0] == code and cause in ending[1], (request, ending)
        for server in (service, outside):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()
        site.pool.run("condor_rm", neighbour.id)


@once
def test_forward_refuses_another_account_and_resets_what_the_job_refuses(site):
    nobody = pwd.getpwnam("nobody").pw_uid
    with site.forwarding(site.job, f"0:{site.job.port}", "0:./missing") as (forward, (port, missing)):
        client = f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'e!' >&3; head -c1 <&3"
        for uid, answer in ((0, b"!"), (nobody, b"")):
            assert subprocess.run(["bash", "-c", client], user=uid, capture_output=True).stdout == answer
        with pytest.raises(ConnectionResetError):
            exchange(missing, b"")
        until(lambda: "Nothing listens" in forward.output())
        assert f"Refused a connection from uid {nobody}" in forward.output()
        taken = site.pool.run(CARAWAY, "forward", site.job.id, port, check=False)
        assert f"Cannot listen on port {port} here: Address already in use" in taken.stderr


@once
def test_a_sender_learns_that_the_job_has_closed_its_connection(site):
    with (
        site.forwarding(site.job, f"0:{site.job.port}") as (_, (port,)),
        socket.create_connection(("127.0.0.1", port), LONGEST_WAIT) as connection,
    ):
        connection.sendall(FLOOD + b"0\n")
        assert connection.recv(1) == b""
        with pytest.raises(ConnectionError):
            until(lambda: connection.sendall(b"more"), every=0.05)


@once
@pytest.mark.parametrize(
    ("message", "cause"), [("text", "must be binary"), (bytes(2 << 20), "1 MiB")], ids=["text", "long"]
)
def test_a_message_that_the_stream_cannot_take_is_refused(site, message, cause):
    with site.echoing() as opened:
        opened.send(message)
        code, error = ending_of(opened)
    assert code == 4400 and cause in error


def test_a_restart_of_the_agent_breaks_its_streams_and_new_ones_work(site):
    with site.echoing() as opened:
        site.agent.kill()
        assert ending_of(opened)[0] == 4503
    site.agent.start()
    until(site.is_reachable)
    with site.echoing():
        pass


def test_streams_end_with_the_process_that_holds_the_agent_and_forward_carries_on(site):
    with site.forwarding(site.job, f"0:{site.job.port}") as (forward, (port,)), site.echoing() as opened:
        if site.pool.kind == "caraway-full":
            children = psutil.Process(site.pool.pid).children()
            (web,) = [child for child in children if "web" in child.cmdline()]
            web.kill()  # `caraway up` starts another
        else:
            site.pool.restart()
        assert ending_of(opened)[0] in (4503, 1012)
        until(lambda: "Connected again." in forward.output(), LONGEST_WAIT)
        assert exchange(port, ECHO + b"again") == b"again"


def test_streams_between_processes_end_rather_than_lose_frames_when_redis_hangs_up(site):
    if site.pool.kind != "caraway-full":
        pytest.skip("the embedded stack has one process")
    url = re.search(r"REDIS_URL=(\S+)", Home(site.pool.home).stack_file.read_text())[1].strip("'\"")
    with site.echoing() as opened, redis.from_url(url) as client:
        client.client_kill_filter(_type="pubsub")
        assert ending_of(opened)[0] == 4503
    with site.echoing():
        pass
