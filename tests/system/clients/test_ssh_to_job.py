"""condor_ssh_to_job, on a real pool."""

import os
import random
import select
import signal
import socket
import subprocess
import threading
from contextlib import suppress

import pytest

from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.pool import until
from tests.support.on_pty import OnPty

SLEEPER = "executable = /bin/sleep\narguments = 300\nenvironment = COLOUR=green\n"
NEVER_MATCHES = f"{SLEEPER}requirements = false\nqueue"
only_the_client = pytest.mark.once("it is about the command, and the other tests here carry the same bytes")


@pytest.fixture
def job(pool, work):
    label = f"{pool.submit(f'{SLEEPER}queue', work)}.0"
    until(lambda: pool.api("GET", f"/jobs/{label}")[1]["state"] == "running")
    return label


class FlakyNetwork:
    """Relays to the pool, and cuts each connection once it has carried so many bytes."""

    def __init__(self, pool, most_bytes):
        self._target = "127.0.0.1", int(pool.url.rpartition(":")[2])
        self._most_bytes = most_bytes
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.env = pool.env | {"CARAWAY_URL": f"http://127.0.0.1:{self.listener.getsockname()[1]}"}
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError), self.listener:
            while True:
                with self.listener.accept()[0] as near, socket.create_connection(self._target) as far:
                    self._relay({near: far, far: near})

    def _relay(self, peers):
        carried = 0
        with suppress(ConnectionError):
            while carried < self._most_bytes:
                source = random.choice(select.select(peers, [], [])[0])
                if not (data := source.recv(1 << 16)):
                    return
                peers[source].sendall(data)
                carried += len(data)


def test_a_command_has_its_own_streams_and_code_and_loses_nothing_on_a_flaky_network(pool, work, job):
    done = pool.run(
        "condor_ssh_to_job", job.removesuffix(".0"), "pwd;", "echo $COLOUR >&2; exit 7", check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, f"{work}\n", "green\n")
    events = pool.api("GET", f"/jobs/{job}/events")[1]["events"]
    assert [event["reason"] for event in events if event["kind"] == "entered"] == ["Ran a command in the job"]

    data = random.randbytes(8 << 20)
    network = FlakyNetwork(pool, 5 << 20)
    command = ["condor_ssh_to_job", job, "cat"]
    done = subprocess.run(command, env=network.env, input=data, capture_output=True, timeout=120, check=False)
    network.listener.shutdown(socket.SHUT_RDWR)
    assert done.returncode == 0 and b"Connected again" in done.stderr, done.stderr
    assert done.stdout == data


@only_the_client
def test_rsync_copies_both_ways_and_a_closed_pipe_ends_the_command(pool, work, job):
    here = pool.scratch()
    data = random.randbytes(3 << 20)
    (here / "my data").write_bytes(data)
    pool.run("rsync", "-e", "condor_ssh_to_job", "my data", f"{job}:", cwd=here)
    pool.run("rsync", "-e", "condor_ssh_to_job", f"{job}:my data", "back", cwd=here)
    assert (work / "my data").read_bytes() == (here / "back").read_bytes() == data

    assert pool.run("sh", "-c", f"condor_ssh_to_job {job} wc -c <&-").stdout == "0\n"
    script = f"condor_ssh_to_job {job} 'echo $$; exec timeout 60 yes' | head -1"
    done = pool.run("sh", "-c", script)
    assert done.stderr == ""
    until(lambda: not os.path.exists(f"/proc/{int(done.stdout)}"))


@only_the_client
def test_a_shell_follows_the_window_and_the_terminal_is_restored_however_it_ends(pool, job):
    def shell():
        return OnPty("condor_ssh_to_job", "-shells", "/no/such,sh", job, env=pool.env, size=(30, 100))

    with shell() as screen:
        screen.expect(f"Welcome to job {job}!")
        screen.type("stty size; echo $((6 * 7)); while :; do sleep 0.05; done\r")
        screen.expect("30 100\r\n42")
        screen.resize(40, 120)
        screen.type("\x03")
        screen.type("stty size; exit 3\r")
        screen.expect("40 120")
        assert screen.wait() == 3 and screen.is_as_found
    for leave, code in (
        (lambda screen: screen.type("\r~."), 130),
        (lambda screen: screen.process.terminate(), 143),
        (lambda screen: pool.run("condor_rm", job), 255),
    ):
        with shell() as screen:
            screen.expect("Welcome")
            assert not screen.is_as_found
            leave(screen)
            assert screen.wait() == code and screen.is_as_found


@only_the_client
def test_it_waits_for_a_job_only_if_told_to_and_can_remove_it(pool, work):
    job = f"{pool.submit(NEVER_MATCHES, work)}.0"
    refused = pool.run("condor_ssh_to_job", job, "true", check=False)
    assert refused.returncode == 1 and "it is idle" in refused.stderr
    flags = "-auto-retry", "-remove-on-interrupt", "-T"
    with OnPty("condor_ssh_to_job", *flags, job, env=pool.env) as screen:
        screen.expect("Waiting for it")
        pool.run("condor_qedit", job, "Requirements", "true")
        screen.type("tty\r")
        screen.expect("not a tty")
        screen.process.send_signal(signal.SIGINT)
        assert screen.wait() == 130
    assert pool.api("GET", f"/jobs/{job}")[1]["state"] == "removed"


@pytest.mark.config("NUM_CPUS = 1")
@pytest.mark.once("the session is kept by the machine")
def test_a_shell_outlasts_a_restart_of_the_server_and_its_agent_even_while_suspended(pool, job):
    with OnPty("condor_ssh_to_job", "-shells", "sh", job, env=pool.env) as screen:
        screen.expect("Welcome")
        screen.type("kept=$((6 * 7)); echo is $kept\r")
        screen.expect("is 42")
        pool.run("condor_suspend", job)
        with subprocess.Popen([CARAWAY, "up", "--restart", "--home", pool.home], env=pool.env) as restart:
            screen.expect("Trying again")
            screen.type("echo still $kept; exit\r")
        assert restart.returncode == 0
        screen.expect("Connected again")
        pool.run("condor_continue", job)
        screen.expect("still 42")
        assert screen.wait() == 0
