"""The agent tells its machine's faults from a job's."""

import asyncio
import errno
import os
import shutil
import threading

import pytest

from caraway.agent.failures import RunFailure
from caraway.agent.requests import scripts
from caraway.protocol import Blame, Failure, RunScript, RunSpec
from caraway.resources import Resources
from tests.support.real_agent import RealAgent

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts")


def with_agent(folder, act):
    async def main():
        with RealAgent(folder) as agent:
            return await act(agent)

    return asyncio.run(main())


def break_scratch(agent):
    shutil.rmtree(agent.space.root)
    open(agent.space.root, "x").close()


@pytest.mark.parametrize(("executable", "fields", "blame"), [
    pytest.param("/no/such/program", {}, Blame.UNSURE, id="a missing program"),
    pytest.param("/bin/true", {"directory": "/no/such/mount"}, Blame.UNSURE, id="a missing folder"),
    pytest.param("/bin/true", {"output": "/no/such/mount/out"}, Blame.UNSURE, id="no place for output"),
    pytest.param("/bin/true", {"output": "/"}, Blame.JOB, id="a folder as output"),
    pytest.param("/bin/true", {"failure": Failure(reason="No sense", code=6)}, Blame.JOB, id="a faulty ad"),
    pytest.param("/bin/true", {"account": "no-such-user"}, Blame.OWNER_HERE, id="no account", marks=as_root),
    pytest.param("/bin/true", {"account": "nobody"}, Blame.OWNER_HERE, id="private scratch", marks=as_root),
])  # fmt: skip
def test_a_failure_to_start_says_whose_it_is(tmp_path, executable, fields, blame):
    tmp_path.chmod(0o700)
    result = with_agent(tmp_path, lambda agent: agent.run(executable, **fields))
    assert result.failure.blame is blame


def test_a_broken_scratch_space_is_the_machines_fault_until_its_check_passes(tmp_path):
    async def act(agent):
        break_scratch(agent)
        failure, check = (await agent.run("/bin/true")).failure, agent.runs.self_check
        assert (failure.blame, failure.reason) == (Blame.MACHINE, check.scratch_error)
        assert "Not a directory" in failure.reason
        os.unlink(agent.space.root)
        check.check()
        assert (check.scratch_error, os.listdir(agent.space.root)) == ("", [])

    with_agent(tmp_path, act)


@pytest.mark.parametrize(("number", "promised_kb", "blame"), [
    pytest.param(errno.ENOSPC, 2**50, Blame.OWNER_HERE, id="less room than was promised"),
    pytest.param(errno.ENOSPC, 1, Blame.UNSURE, id="more input than was asked for"),
    pytest.param(errno.ESTALE, 1, Blame.OWNER_HERE, id="a stale mount"),
    pytest.param(errno.EAGAIN, 1, Blame.OWNER_HERE, id="no more processes"),
])  # fmt: skip
def test_what_sets_a_machine_aside_names_none_of_the_jobs_files(tmp_path, number, promised_kb, blame):
    async def act(agent):
        spec = RunSpec(id=1, job="1.0", resources=Resources(disk_kb=promised_kb))
        return agent.runs.self_check.blame(RunFailure("secret.csv", 13, number), spec, None, False, 0).failure

    failure = with_agent(tmp_path, act)
    assert (failure.blame, "secret" in failure.reason) == (blame, blame is Blame.UNSURE)


def break_scratch_briefly(agent):
    break_scratch(agent)
    asyncio.get_running_loop().call_later(0.2, os.unlink, agent.space.root)


def lose_the_next_folder(agent):
    def make_and_lose(*arguments):
        del agent.space.make_folder
        os.rmdir(folder := agent.space.make_folder(*arguments))
        return folder

    agent.space.make_folder = make_and_lose


@pytest.mark.parametrize("damage", [break_scratch_briefly, lose_the_next_folder])
def test_a_dags_script_waits_for_a_broken_scratch_space(tmp_path, damage):
    async def act(agent):
        damage(agent)
        account = agent.accounts.find(agent.accounts.rules.own)
        script = scripts.Script(1, account, threading.Event(), agent.supervisor, agent.space)
        return await script.run(RunScript(command=["/bin/echo", "ran"], directory="/"), scripts.tail, True)

    assert with_agent(tmp_path, act) == (0, b"ran\n")
