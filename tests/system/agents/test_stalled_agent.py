"""An agent that has stopped answering delays only the requests that need it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest

from benchmarks.pools import running, until
from caraway.protocol.multiplexing import WINDOW
from tests.support.commands import RUNNING, reaches, submit
from tests.support.rest_calls import call

MORE_THAN_ALL_THREADS = 60
# On a loaded machine the test itself may take longer than the server would wait for the agent
WAIT_LONGER = """
from django.core.signals import request_started

def wait_longer(**_):
    from scheduler.files import agent_requests
    agent_requests.ANSWER_SECONDS = 100

request_started.connect(wait_longer)
"""


@pytest.fixture(scope="module")
def site(kind, blank_home, tmp_path_factory):
    modules = tmp_path_factory.mktemp("modules")
    (modules / "sitecustomize.py").write_text(WAIT_LONGER)
    with ExitStack() as closing:
        with mock.patch.dict(os.environ, PYTHONPATH=str(modules)):
            pool = closing.enter_context(running(kind, "NUM_CPUS = 2", blank_home))
        domain = pool.rows("condor_status", "-af", "FileSystemDomain")[0]
        yield pool, pool.add_agent("second", file_system_domain=domain)
        pool.check()


@pytest.fixture
def pool(site):
    yield site[0]
    site[0].run("condor_rm", "-all", check=False)


@contextmanager
def stalled(agent):
    os.kill(agent.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(agent.pid, signal.SIGCONT)


def running_with_output(pool, work, script, size):
    lines = 'output = out\nrequirements = TARGET.Machine == "second"'
    job = f"{submit(pool, work, f'{script}; exec sleep 600', lines)}.0"
    reaches(pool, job, RUNNING)
    until(lambda: call(pool, "GET", f"/jobs/{job}/output/stdout?length=0").headers["X-Size"] == str(size))
    return job


def test_the_server_answers_others_while_many_wait_for_a_stalled_agents_output(site, pool, work):
    job, session = running_with_output(pool, work, "echo harvest", 8), pool.session()
    reads = [
        lambda: call(pool, "GET", f"/jobs/{job}/output/stdout").text,
        lambda: pool.page(f"/jobs/{job}/stdout/", session=session),
    ]
    with ThreadPoolExecutor(MORE_THAN_ALL_THREADS) as readers:
        with stalled(site[1]):
            waiting = [readers.submit(read) for read in reads * (MORE_THAN_ALL_THREADS // 2)]
            for _ in range(3):
                pool.page("/healthz", session=session)
                assert pool.api("GET", f"/jobs/{job}")[1]["state"] == "running"
            assert not any(each.done() for each in waiting)
        assert all("harvest" in each.result() for each in waiting)


def test_output_that_is_many_times_a_streams_window_arrives_whole(pool, work):
    expected = "".join(f"{number}\n" for number in range(1, 2_500_001))
    assert len(expected) > 10 * WINDOW
    job = running_with_output(pool, work, "seq 2500000", len(expected))
    is_whole = call(pool, "GET", f"/jobs/{job}/output/stdout").text == expected
    assert is_whole
