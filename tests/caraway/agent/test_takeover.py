"""What a supervisor does once its agent has gone, and what the next agent makes of that."""

import asyncio
import os
import shutil
import signal

import pytest

from caraway.agent.main import parse
from caraway.agent.runs import takeover
from caraway.agent.supervisor.launch import open_launch
from caraway.clock import steady_time
from caraway.protocol import Ending
from caraway.resources import Resources
from tests.support.real_agent import RealAgent, new_number


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.01)


class Site:
    """An agent, which `crash` cuts off from its supervisor, and the pid of its first program."""

    def __init__(self, folder):
        self.home, self.pid_file, self.number = folder / "home", folder / "pid", new_number()
        self.script = f"echo $$ > {self.pid_file}; exec sleep 120"
        self.first = self.next_agent()

    def next_agent(self):
        return RealAgent(self.home, number=self.number)

    async def start_job(self, before="", **fields):
        self.job = asyncio.create_task(self.first.run("/bin/sh", "-c", before + self.script, **fields))
        await until(self.pid)

    def pid(self):
        return self.pid_file.exists() and self.pid_file.read_text().strip()

    def is_running(self):
        return os.path.exists(f"/proc/{self.pid()}")

    def crash(self):
        self.first.supervisor._hang_up()
        self.first.space._end_exemption()


def in_loop(test):
    def run(tmp_path):
        async def with_site():
            await test(Site(tmp_path))

        asyncio.run(with_site())

    return run


async def result_of(agent, run):
    agent.results[run] = asyncio.get_running_loop().create_future()
    agent.runs.take_over()
    await until(agent.results[run].done)
    return agent.results[run].result()


@in_loop
async def test_the_lease_ends_a_job_that_no_agent_comes_back_for(site):
    await site.start_job()
    site.first.supervisor.renew(steady_time(), 0.5)
    site.crash()
    await until(lambda: not site.is_running())
    with site.next_agent() as agent:
        assert (await result_of(agent, 1)).ending is Ending.LOST


@in_loop
async def test_jobs_end_when_the_home_is_deleted_since_no_agent_could_find_them(site):
    await site.start_job()
    site.crash()
    shutil.rmtree(site.home)
    await until(lambda: not site.is_running())


@in_loop
async def test_a_run_whose_record_cannot_be_read_is_killed_and_reported_lost(site):
    await site.start_job()
    site.first.supervisor.amend(1, spec="of another release")
    site.crash()
    with site.next_agent() as agent:
        assert (await result_of(agent, 1)).ending is Ending.LOST
        await until(lambda: not site.is_running())


@in_loop
async def test_the_folder_of_a_run_whose_result_is_in_the_journal_is_deleted(site):
    await site.start_job()
    site.crash()
    with site.next_agent() as agent:
        agent.runs.seen[1] = None
        agent.runs.take_over()
        assert os.listdir(agent.space.root)
        agent.runs.self_check.check()
        assert os.listdir(agent.space.root) == []


@in_loop
async def test_a_script_is_killed_with_its_agent_since_the_next_runs_it_again(site):
    account = site.first.accounts.find(site.first.accounts.rules.own)
    launch = open_launch(account, ["/bin/sh", "-c", site.script], {}, "/", ("", "", ""))
    site.first.supervisor.start(-1, launch)
    launch.close()
    await until(site.pid)
    site.crash()
    await until(lambda: not site.is_running())


@in_loop
async def test_a_supervisor_ignores_an_order_of_a_later_release(site):
    with site.first as agent:
        pid = agent.supervisor.connection.pid
        agent.supervisor._send("invented", 1)
        assert ((await agent.run("/bin/true")).exit_code, agent.supervisor.connection.pid) == (0, pid)


@in_loop
async def test_the_next_agent_is_served_by_a_supervisor_that_has_over_a_thousand_open_files(site):
    await site.start_job()
    supervisor = site.first.supervisor
    account = site.first.accounts.find(site.first.accounts.rules.own)
    launch = open_launch(account, ["true"], {}, "/", ("", "", ""))
    launch.record, launch.kept_descriptors = {"folder": ""}, launch.descriptors[1:2] * 12
    for run in range(2, 100):  # as many as the cgroups of a large machine's runs take
        await supervisor.start(run, launch)
    launch.kept_descriptors = []
    launch.close()
    site.crash()
    with site.next_agent() as agent:
        agent.supervisor.renew(2.0**31, 60)
        assert (agent.supervisor.connection.pid, site.is_running()) == (supervisor.connection.pid, True)
        agent.supervisor.stop(1, signal.SIGTERM, 60)
        assert (await agent.supervisor.inherited[1].exit).status == -signal.SIGTERM


@in_loop
async def test_an_inherited_runs_files_count_as_offered_disk_up_to_its_request(site):
    await site.start_job("head -c 2M /dev/urandom > data; ", resources=Resources(disk_kb=1024))
    reports = site.first.runs.outbox.progressed.call_args_list
    await until(lambda: reports and reports[-1].args[1].peak_disk_kb >= 2048)
    site.crash()
    with site.next_agent() as agent:
        assert takeover.disk_kb_used(agent.supervisor) == 1024


def test_a_restart_refuses_flags_that_it_would_not_apply(capsys):
    assert parse(["--restart", "--home", "/somewhere"]).restart
    with pytest.raises(SystemExit):
        parse(["--restart", "--allow-root"])
    assert "--restart takes only --home" in capsys.readouterr().err
