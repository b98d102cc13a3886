"""The terminal of a job's own program, with a real supervisor and no server."""

import os

import pytest

from caraway.agent.terminals import session, sessions
from caraway.errors import Conflict
from caraway.protocol.files import SCRATCH
from caraway.protocol.interactive import OWN_SESSION, OwnTerminal
from caraway.protocol.terminals import Kind
from tests.support.real_machine import RealMachine
from tests.support.terminals import Terminal

OWN = {"terminal": OwnTerminal(term="vt100", rows=24, columns=80), "error": "", "grace_seconds": 60}
GATE = 'until [ -e "$WORK/go" ]; do sleep 0.02; done'


@pytest.fixture
def machine(tmp_path):
    with RealMachine(tmp_path) as started:
        yield started


def start(machine, script):
    """The job, and its standard output under a name that outlasts its folder."""
    job = machine.start(f'ln out "$WORK/out"; echo ready; {script}', output=f"{SCRATCH}/out", **OWN)
    machine.until((machine.work / "out").exists)
    return job, machine.work / "out"


def connect(machine, job, **fields):
    client = Terminal(machine, job, session=OWN_SESSION, must_exist=True, **fields)
    client.expect("ready")
    return client


def test_the_output_is_still_kept_after_its_client_hangs_up(machine):
    job, output = start(machine, f"{GATE}; seq 20000; sleep 60")
    client = connect(machine, job)
    client.send(Kind.HANG_UP)
    assert client.wait() == session.HUNG_UP
    (machine.work / "go").touch()
    machine.until(lambda: output.read_bytes().endswith(b"\n20000\n"))
    assert b"\r" not in output.read_bytes()


def test_the_last_words_of_a_stopped_program_are_kept_though_its_client_is_behind(machine):
    job, output = start(machine, "trap 'seq 300; exit' TERM; echo set; while :; do sleep 0.02; done")
    connect(machine, job, window=100, acknowledges=False).expect("set")
    machine.order(stop=[job.id])
    job.wait()
    assert output.read_text().split()[-300:] == [str(n) for n in range(1, 301)]


def test_it_is_never_closed_to_make_room_for_a_session(machine, monkeypatch):
    monkeypatch.setattr(sessions, "MOST_SESSIONS", 1)
    job, _ = start(machine, GATE)
    with pytest.raises(Conflict, match="terminals open"):
        Terminal(machine, job, "true").wait()
    connect(machine, job)


def test_an_output_that_could_block_the_agent_is_refused(machine):
    os.mkfifo(pipe := machine.work / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)):
        job = machine.start("seq 100000", output=str(pipe), **OWN)
        assert "scratch folder" in job.wait().failure.reason
