"""Shells and commands inside a running job, with a real supervisor and no server."""

import os
import random
import signal

import pytest

from caraway.agent.terminals import scrollback, session, sessions
from caraway.errors import BadInput, Conflict
from caraway.protocol import MachineSettings
from caraway.protocol.terminals import SIZE, Kind
from tests.support.real_agent import RealAgent, new_number
from tests.support.real_machine import RealMachine
from tests.support.terminals import Terminal

WAITS = 'while [ ! -e "$WORK/go" ]; do sleep 0.05; done; exit 3'
SH = {"shells": ["/bin/sh"]}  # which reads no file of the account's


@pytest.fixture
def machine(tmp_path):
    with RealMachine(tmp_path) as started:
        yield started


@pytest.fixture
def job(machine):
    return machine.start(WAITS, environment={"ODD": "a 'b'\nc"})


def is_gone(pid):
    return not os.path.exists(f"/proc/{int(pid)}")


def test_a_command_has_the_jobs_folder_and_variables_and_its_own_streams_and_code(machine, job):
    script = (
        'pwd; echo "$ODD"; tr "\\0" " " < /proc/$_CONDOR_JOB_PIDS/cmdline; echo oops > /dev/stderr; exit 9'
    )
    command = Terminal(machine, job, script)
    assert command.wait().code == 9
    folder = machine.agent.runs.live[job.id].folder
    assert command.output.decode() == f"{folder}\na 'b'\nc\n/bin/sh -c {WAITS} "
    assert command.errors == b"oops\n"
    assert Terminal(machine, job, "ls /proc/self/fd").result().split() == ["0", "1", "2", "3"]
    ignored = int(Terminal(machine, job, "grep SigIgn /proc/self/status").result().split()[1], 16)
    # This leaves out glibc's own two signals. They are ignored under make, and glibc lets no program set them
    assert [number for number in signal.valid_signals() if ignored >> (number - 1) & 1] == []


def test_pipes_lose_and_repeat_nothing_across_a_break(machine, job):
    data = random.randbytes(3 << 20)
    first = Terminal(machine, job, "cat", acknowledges=False)
    first.type(data[: 1 << 20])
    machine.until(lambda: len(first.output) == first.request.window)
    first.drop()
    second = first.again(job, offset=1000)
    machine.until(lambda: second.output)
    second.drop()
    third = second.again(job)
    machine.until(lambda: third.input_taken)
    third.type(data[third.input_taken :])
    third.send(Kind.END_OF_INPUT)
    assert third.wait().code == 0
    assert first.output[:1000] + second.output + third.output == data


def test_output_and_errors_stay_apart_however_they_alternate(machine, job):
    command = Terminal(machine, job, "for n in $(seq 3000); do echo $n; echo e$n >&2; done")
    assert command.result().split() == [str(n) for n in range(1, 3001)]
    assert command.errors.decode().split() == [f"e{n}" for n in range(1, 3001)]


def test_a_signal_reaches_a_command_that_reads_no_input(machine, job):
    command = Terminal(machine, job, "echo ready; sleep 60")
    command.expect("ready")
    command.type(bytes(1 << 20))
    command.send(Kind.SIGNAL, bytes([signal.SIGTERM]))
    assert command.wait().code == 128 + signal.SIGTERM


def test_a_shell_has_a_terminal_with_a_size_and_job_control(machine, job):
    shell = Terminal(machine, job, rows=30, columns=100, term="vt100", **SH)
    shell.type("echo $TERM $(stty size < /dev/tty)\n")
    shell.expect("vt100 30 100")
    shell.send(Kind.RESIZE, SIZE.pack(50, 132))
    shell.type("sh -c 'stty size; exec sleep 60'\n")
    shell.expect("50 132")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.type("kill -9 %1; wait; sh -c 'echo $((6 * 7)); exec sleep 60'\n")
    shell.expect("42\r")
    shell.type("\x03")
    shell.type("echo status $?; exit 5\n")
    assert shell.wait().code == 5 and b"status 130" in shell.output
    assert not job.result.done()


def test_all_of_a_terminals_output_comes_before_its_code_though_a_process_lingers(machine, job):
    command = Terminal(machine, job, "trap '' HUP; sleep 60 & cat; seq 30000", has_pty=True, window=4096)
    command.type("half a line")
    command.send(Kind.END_OF_INPUT)
    assert command.result().endswith("29999\r\n30000\r\n")


def test_a_terminal_keeps_its_latest_output_for_a_client_that_comes_back(machine, job, monkeypatch):
    monkeypatch.setattr(scrollback, "LEAST_BYTES", 10_000)
    first = Terminal(machine, job, window=5000, **SH)
    first.type('kept=yes; seq 20000; touch "$WORK/done"\n')
    first.expect("100\r")
    first.drop()
    machine.until((machine.work / "done").exists)
    second = first.again(job, offset=0)
    second.expect("19999\r\n20000\r\n")
    assert b"\n1000\r" not in second.output  # the pty itself held the last few thousand
    third = second.again(job)
    assert second.wait() == session.ELSEWHERE
    third.type("echo it is $kept\n")
    third.expect("it is yes")
    machine.call(machine.agent.runs.terminals.notify, job.id, "Soon.")
    machine.until(lambda: third.notices == ["Soon."])
    assert machine.agent.runs.terminals.attached(job.id) == 1


@pytest.mark.parametrize("way", ["hang up", "stay away", "too many"])
def test_a_session_that_is_given_up_ends_and_its_input_does_not_pass_for_whole(
    machine, job, way, monkeypatch
):
    monkeypatch.setattr(session, "PIPES_PATIENCE", 0.01 if way == "stay away" else 600)
    monkeypatch.setattr(sessions, "MOST_SESSIONS", 1)
    command = Terminal(machine, job, 'echo $$; cat && touch "$WORK/whole"')
    command.expect("\n")
    with pytest.raises(Conflict, match="1 terminals open"):
        Terminal(machine, job, "true").wait()
    if way == "hang up":
        command.send(Kind.HANG_UP)
    command.drop()
    if way == "too many":
        Terminal(machine, job, "true").result()
    machine.until(lambda: is_gone(command.output))
    assert command.again(job).wait() == sessions.GONE
    assert not (machine.work / "whole").exists()


@pytest.mark.parametrize("is_stopped", [False, True])
def test_sessions_end_with_the_job_and_leave_its_result_alone(machine, job, is_stopped):
    shell = Terminal(machine, job, **SH)
    shell.type("echo $((6 * 7))\n")
    shell.expect("42")
    command = Terminal(machine, job, "setsid sleep 60 & echo $!; wait")
    command.expect("\n")
    if is_stopped:
        machine.order(stop=[job.id])
    else:
        (machine.work / "go").touch()
    assert job.wait().exit_code == (None if is_stopped else 3)
    assert shell.wait() == command.wait() == Terminal(machine, job, "true").wait() == session.JOB_ENDED
    assert is_gone(command.output)


def test_a_suspended_job_and_a_bad_message_are_refused(machine, job):
    shell = Terminal(machine, job, **SH)
    shell.send(Kind.RESIZE, b"short")
    with pytest.raises(BadInput, match="no such message"):
        shell.wait()
    machine.order(suspend=[job.id])
    with pytest.raises(Conflict, match="suspended"):
        Terminal(machine, job, "true").wait()


def test_the_admins_wrapper_runs_a_session_too(machine):
    wrapper = machine.work / "wrapper"
    wrapper.write_text('#!/bin/sh\nexport SITE=here\nexec "$@"\n')
    wrapper.chmod(0o755)
    machine.order(settings=MachineSettings(job_wrapper=str(wrapper)))
    assert Terminal(machine, machine.start(WAITS), "echo $SITE").result() == "here\n"


def test_the_next_agent_carries_a_terminal_on_and_starts_new_ones(machine):
    def next_agent():
        return machine.call(RealAgent, machine.folder / "home", 60600, number)

    number = new_number()
    machine.call(machine.agent.__exit__)
    machine.agent = next_agent()
    job = machine.start(WAITS, environment={"ODD": "odd"})
    shell = Terminal(machine, job, **SH)
    shell.type("kept=$((6 * 7)); echo first $kept\n")
    shell.expect("first 42")
    command = Terminal(machine, job, 'echo $$; cat && touch "$WORK/whole"')
    command.expect("\n")

    def crash(agent):
        agent.supervisor._hang_up()
        agent.space._end_exemption()
        for each in list(agent.runs.terminals._sessions.values()):
            each.close()  # only its descriptors, now that the supervisor cannot hear

    machine.call(crash, machine.agent)
    machine.agent = next_agent()
    machine.agent.results[job.id] = job.result
    machine.call(machine.agent.runs.take_over)
    shell = shell.again(job, offset=0)
    shell.type("echo second $kept; exit 4\n")
    assert shell.wait().code == 4 and b"first 42" in shell.output and b"second 42" in shell.output
    assert Terminal(machine, job, "echo $ODD").result() == "odd\n"
    machine.until(lambda: is_gone(command.output))
    assert command.again(job).wait() == sessions.GONE and not (machine.work / "whole").exists()
