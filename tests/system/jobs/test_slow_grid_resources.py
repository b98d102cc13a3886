"""A real pool, and an EC2 behind a front on loopback that stalls or refuses as the test says."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.request import Request, urlopen

import pytest

from benchmarks.pools import until
from benchmarks.pools.cloud import running_cloud
from tests.support.commands import IDLE, REMOVED, RUNNING, archived, reaches, read

pytestmark = pytest.mark.config(
    "NUM_CPUS = 1\nGRIDMANAGER_JOB_PROBE_INTERVAL = 1\nGRID_ALLOWED_HOSTS = 127.0.0.1"
)
_REFUSAL = (
    b"<Response><Errors><Error><Code>AuthFailure</Code><Message>No.</Message></Error></Errors></Response>"
)


class Front(BaseHTTPRequestHandler):
    def do_POST(self):
        front, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if b"InstanceType=slow" in body:
            front.stalled.append(body)
            front.done.wait()
        if front.refuses or front.done.is_set():
            status, answer = 401, _REFUSAL
        else:
            with urlopen(Request(front.behind, body, dict(self.headers))) as passed:
                status, answer = passed.status, passed.read()
        with suppress(ConnectionError):  # the caller may have stopped waiting
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def cloud():
    with running_cloud() as cloud, ThreadingHTTPServer(("127.0.0.1", 0), Front) as front:
        front.behind, front.refuses, front.stalled, front.done = cloud.url, False, [], Event()
        cloud.url, cloud.front = f"http://127.0.0.1:{front.server_port}/", front
        Thread(target=front.serve_forever).start()
        yield cloud
        front.done.set()
        front.shutdown()


def test_a_stalled_launch_delays_no_other_job_and_a_refusal_shows_in_the_commands(pool, work, cloud):
    job = cloud.submit(pool, work)
    reaches(pool, job, RUNNING)
    (name,) = cloud.instances()

    cloud.front.refuses = True
    note = f"Job {job}.0 cannot be seen at the grid resource, and may have changed: AuthFailure: No."
    until(lambda: note in pool.run("condor_q").stdout)
    assert all(note in pool.run("condor_q", flag).stdout for flag in ("-nobatch", "-run", "-analyze"))
    cloud.front.refuses = False
    until(lambda: note not in pool.run("condor_q").stdout)
    assert (read(pool, job, "JobStatus"), cloud.state(name)) == ([RUNNING], "running")

    slow = cloud.submit(pool, work, "ec2_instance_type = slow")
    until(lambda: cloud.front.stalled)
    pool.run("condor_rm", job)
    reaches(pool, cloud.submit(pool, work), RUNNING)
    assert (archived(pool, job, "JobStatus"), cloud.state(name)) == ([REMOVED], "terminated")
    # The call that stalled has not even timed out
    assert read(pool, slow, "JobStatus", "GridResourceUnavailableTime") == [IDLE, "undefined"]
    assert len(cloud.front.stalled) == 1
