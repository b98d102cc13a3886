"""Real agents and real processes, while one part or another dies."""

import json
import os
import re
import signal
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from websockets.sync.client import connect

from benchmarks.pools import running, until
from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.link import Link
from caraway import protocol
from tests.support.commands import HELD, RUNNING, archived, events, lines_of, reaches, read, submit

pytestmark = pytest.mark.long

ON_SECOND = 'requirements = TARGET.Machine == "second"'
FIRST_ON_SECOND = f"{ON_SECOND} || NumJobMatches > 0"  # a rank would lose to the pool's own
GATED = "echo $$ >> pids; until test -e gate; do sleep 0.1; done"
# Its second process has left the job's session, and ignores the soft signal.
FAMILY = "setsid sh -c 'trap \"\" TERM; echo $$ >> pids; exec sleep 600' & echo $$ >> pids; wait"


def add_second(pool, *flags):
    domain = pool.rows("condor_status", "-af", "FileSystemDomain")[0]
    return pool.add_agent("second", *flags, file_system_domain=domain)


@pytest.fixture(scope="module")
def site(kind, blank_home):
    with running(kind, "NUM_CPUS = 4", blank_home) as pool:
        yield pool, add_second(pool)


@pytest.fixture
def pool(site):
    yield site[0]
    site[0].run("condor_rm", "-all", check=False)
    until(lambda: not site[0].rows("condor_q", "-af", "ProcId"))  # or its machine would rank first
    site[0].check()


def pids(work, count):
    until(lambda: len(lines_of(work / "pids")) >= count, 90)
    return [int(pid) for pid in lines_of(work / "pids")]


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def machines_of(pool, cluster):
    return [host.partition("@")[2] for host in pool.rows("condor_q", cluster, "-af", "RemoteHost")]


def supervisor_of(agent):
    return next(
        child for child in psutil.Process(agent.pid).children() if "supervisor" in str(child.cmdline())
    )


def test_two_agents_share_1000_jobs_that_each_run_once_though_the_server_is_killed(pool, work):
    body = 'echo "$1" >> ran; if [ "$1" -ge 500 ]; then until test -e gate; do sleep 0.1; done; fi'
    cluster = submit(pool, work, body, "arguments = $(Process)", count=1000)
    until(lambda: len(lines_of(work / "ran")) > 500, 120)
    pool.kill()
    (work / "gate").touch()  # so that some end while the server is away
    pool.start()
    pool.run("condor_wait", "-wait", 240, work / "job.log")
    assert sorted(map(int, lines_of(work / "ran"))) == list(range(1000))
    assert Counter(events(work, "000", "001", "004", "005")) == {"000": 1000, "001": 1000, "005": 1000}
    results = pool.rows("condor_history", cluster, "-af", "ExitCode", "NumJobStarts", "NumJobCompletions")
    assert results == ["0 1 1"] * 1000
    hosts = pool.rows("condor_history", cluster, "-af", "LastRemoteHost")
    assert len({host.partition("@")[2] for host in hosts}) == 2


def test_hold_ends_the_whole_tree_with_the_soft_signal_first(pool, work):
    cluster = submit(pool, work, f"trap 'echo soft > signal; exit' USR1; {FAMILY}", "kill_sig = SIGUSR1")
    family = pids(work, 2)
    pool.run("condor_hold", cluster)
    until(lambda: not any(map(alive, family)))
    assert (lines_of(work / "signal"), read(pool, cluster, "JobStatus")) == (["soft"], [HELD])


def test_a_job_held_and_released_at_once_waits_for_its_stubborn_earlier_run(pool, work):
    body = "exec 9> lock; flock -n 9 || touch overlap; trap '' TERM; echo $$ >> pids; sleep 600"
    cluster = submit(pool, work, body, "job_max_vacate_time = 2")
    pids(work, 1)
    pool.run("condor_hold", cluster)
    pool.run("condor_release", cluster)
    assert [alive(pid) for pid in pids(work, 2)] == [False, True]
    assert not (work / "overlap").exists()


def test_the_signal_the_times_and_the_peak_memory_are_recorded(pool, work):
    cluster = submit(pool, work, "dd if=/dev/zero of=/dev/null bs=200M count=3; sleep 1; kill -SEGV $$")
    names = ("ExitBySignal", "ExitSignal", "RemoteWallClockTime", "ResidentSetSize")
    by_signal, number, seconds, peak_kb = archived(pool, cluster, *names)
    assert (by_signal, number) == ("true", "11")
    assert float(seconds) >= 1
    assert int(peak_kb) >= 200 * 1024


def test_a_dead_supervisor_is_replaced_and_its_jobs_run_again(site, pool, work):
    submit(pool, work, FAMILY, ON_SECOND)
    pids(work, 2)
    supervisor_of(site[1]).kill()
    assert [alive(pid) for pid in pids(work, 4)] == [False, False, True, True]


def test_more_starts_than_the_supervisors_socket_holds_wait_for_it(site, pool, work):
    supervisor = supervisor_of(site[1])
    bulky = " ".join(f"V{number}={'x' * 20_000}" for number in range(15))
    supervisor.suspend()
    try:
        cluster = submit(pool, work, "echo ${#V14} >> ran", f'environment = "{bulky}"', ON_SECOND, count=2)
        until(lambda: pool.rows("condor_q", cluster, "-af", "JobStatus") == ["2"] * 2)
        time.sleep(1)  # for the orders to pile up
    finally:
        supervisor.resume()
    until(
        lambda: len(lines_of(work / "ran")) == 2 or pool.rows("condor_q", cluster, "-hold", "-af", "ProcId")
    )
    assert lines_of(work / "ran") == ["20000"] * 2


def test_jobs_do_not_outlive_an_agent_and_a_supervisor_that_die_together(site, pool, work):
    agent = site[1]
    cluster = submit(pool, work, "sleep 600 & echo $! >> pids; echo $$ >> pids; wait", ON_SECOND)
    family, supervisor = pids(work, 2), supervisor_of(agent)
    until(lambda: read(pool, cluster, "NumJobStarts") == ["1"])
    os.kill(agent.pid, signal.SIGSTOP)  # so that neither sees the other go
    supervisor.kill()
    agent.kill()
    try:
        until(lambda: not any(map(alive, family)))
    finally:
        agent.start()
    pids(work, 4)


def test_a_run_whose_start_was_never_reported_dies_with_its_agent(site, pool, work):
    agent, supervisor = site[1], supervisor_of(site[1])
    supervisor.suspend()
    cluster = submit(pool, work, "true", "output = opened", ON_SECOND)
    until((work / "opened").exists)
    os.kill(agent.pid, signal.SIGSTOP)
    supervisor.kill()
    agent.kill()
    agent.start()
    assert archived(pool, cluster, "ExitCode", "NumJobMatches") == ["0", "2"]


def test_the_server_is_replaced_under_running_jobs(pool, work):
    """An upgrade: another machine's jobs go on, and end while no server runs."""
    cluster = submit(pool, work, f"{GATED}; exit 3", ON_SECOND)
    reaches(pool, cluster, RUNNING)
    (pid,) = pids(work, 1)
    pool.stop()
    (work / "gate").touch()
    until(lambda: not alive(pid))
    pool.start()
    assert archived(pool, cluster, "ExitCode", "NumJobStarts") == ["3", "1"]
    until(lambda: events(work, "000", "001", "004", "005") == ["000", "001", "005"])


@pytest.mark.parametrize("hello", [
    pytest.param({"version": "9", "instance": "x", "runs": []}, id="with other fields"),
    pytest.param({"runs": {"now": "a table"}}, id="with other types"),
])  # fmt: skip
def test_an_agent_of_another_protocol_is_told_what_to_do(pool, hello):
    token = pool.manage("add-machine", f"newer{len(hello)}").split()[-1]
    headers = {"Authorization": f"Bearer {token}"}
    with connect(f"ws{pool.url[4:]}{protocol.PATH}", additional_headers=headers, proxy=None) as socket:
        socket.send(json.dumps({"type": "Hello", "protocol": protocol.VERSION + 1} | hello))
        answer = protocol.decode_from_server(socket.recv(30))
    assert re.search(f"protocol {protocol.VERSION + 1}.*server {protocol.VERSION}.*Install", answer.reason)
    assert not answer.retry
    assert answer.reason in pool.run(CARAWAY, "doctor", check=False).stdout


class TestWithShortLeases:
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, kind, blank_home):
        with (
            running(kind, "NUM_CPUS = 4\nJOB_DEFAULT_LEASE_DURATION = 16", blank_home) as pool,
            closing(Link(pool.url)) as link,
        ):
            yield pool, add_second(pool, "--url", link.url), link

    def test_a_killed_agents_processes_end_and_its_jobs_run_on_the_other(self, site, pool, work):
        cluster = submit(pool, work, FAMILY, FIRST_ON_SECOND, count=2)
        pids(work, 4)
        assert machines_of(pool, cluster) == ["second"] * 2
        site[1].kill()
        assert [alive(pid) for pid in pids(work, 8)] == [False] * 4 + [True] * 4
        (other,) = set(pool.rows("condor_status", "-af", "Machine")) - {"second"}
        assert machines_of(pool, cluster) == [other] * 2
        site[1].start()
        until(lambda: pool.rows("condor_status", "second", "-af", "Name"))

    def test_a_stopped_supervisor_still_ends_its_jobs_with_the_lease(self, site, pool, work):
        submit(pool, work, FAMILY, FIRST_ON_SECOND)
        pids(work, 2)
        supervisor_of(site[1]).suspend()
        site[2].cut()
        try:
            assert [alive(pid) for pid in pids(work, 4)] == [False, False, True, True]
        finally:
            site[2].restore()
        until(lambda: pool.rows("condor_status", "second", "-af", "Name"))

    def test_an_agent_that_wakes_after_its_lease_does_not_overwrite_a_later_runs_output(
        self, site, pool, work
    ):
        body = f"echo $TMPDIR >> places; {GATED}; echo $$"
        cluster = submit(pool, work, body, FIRST_ON_SECOND, "should_transfer_files = YES", "output = out")
        pids(work, 1)
        os.kill(site[1].pid, signal.SIGSTOP)
        try:
            (work / "gate").touch()
            later = pids(work, 2)[1]
            archived(pool, cluster, "ExitCode")
        finally:
            os.kill(site[1].pid, signal.SIGCONT)
        until(lambda: not Path(lines_of(work / "places")[0]).exists())
        assert lines_of(work / "out") == [str(later)]
