"""Real jobs, while their agent or their whole pool is restarted, upgraded or killed."""

import os
import shutil
import signal
import subprocess
from dataclasses import replace

import psutil
import pytest

from benchmarks.pools import running, until
from benchmarks.pools.caraway import CARAWAY
from tests.support.commands import COMPLETED, HELD, archived, events, lines_of, reaches, read, script, submit
from tests.support.paths import ROOT

pytestmark = pytest.mark.once("it is about the agent and its supervisor")

ON_SECOND = 'requirements = TARGET.Machine == "second"'
TRANSFER = "should_transfer_files = YES"


def gated(work, then=""):
    wait = f"until test -e {work}/gate$1; do sleep 0.05; done"
    return f"cd $_CONDOR_SCRATCH_DIR; echo before; echo $$ >> {work}/pids$1; {wait}; echo after; {then}"


def pid_of(work, name=""):
    return int(until(lambda: lines_of(work / f"pids{name}"))[-1])


def is_alive(pid):
    return os.path.exists(f"/proc/{pid}")


class Site:
    """A pool, and a second machine whose agent runs a copy of the code, which a test may change."""

    def __init__(self, pool, code):
        shutil.copytree(ROOT / "caraway", code / "caraway")
        shutil.copy(ROOT / "caraway_entry.py", code)
        self.pool, self.code, self.home = pool, code / "caraway", pool.home.parent / "second"
        self.agent = pool.add_agent("second", through=("env", f"PYTHONPATH={code}"))

    def restart(self):
        self.pool.run(CARAWAY, "agent", "--home", self.home, "--restart")

    def crash(self):
        self.agent.kill()
        self.agent.start()

    def upgrade(self, module, addition):
        with (self.code / module).open("a") as file:
            file.write(f"\n{addition}\n")
        self.restart()

    def page(self):
        return self.pool.page("/machines/second/", session=self.session)


@pytest.fixture(scope="module")
def site(kind, blank_home, tmp_path_factory):
    with running(kind, "NUM_CPUS = 4", blank_home) as pool:
        made = Site(pool, tmp_path_factory.mktemp("code"))
        made.session = pool.session()
        yield made
        pool.check()


@pytest.fixture
def pool(site):
    return site.pool


def test_a_new_agent_has_the_results_of_jobs_that_went_on_and_of_those_that_ended(site, pool, work):
    (work / "input").write_text("given\n")
    body = gated(work, "cat input > made$1; exit $((3 + $1))")
    lines = (ON_SECOND, TRANSFER, "transfer_input_files = input", "output = out$(Process)")
    cluster = submit(pool, work, body, *lines, "arguments = $(Process)", count=2)
    ending, lasting = pid_of(work, 0), pid_of(work, 1)
    (work / "input").unlink()

    site.agent.kill()
    (work / "gate0").touch()
    until(lambda: not is_alive(ending))
    site.agent.start()
    assert archived(pool, f"{cluster}.0", "ExitCode", "NumJobStarts") == ["3", "1"]
    agent_pid = site.agent.pid
    site.restart()
    assert (site.agent.pid, site.agent.alive, is_alive(lasting)) == (agent_pid, True, True)
    (work / "gate1").touch()

    assert archived(pool, f"{cluster}.1", "ExitCode", "NumJobStarts") == ["4", "1"]
    for number in range(2):
        assert lines_of(work / f"out{number}") == ["before", "after"]
        assert lines_of(work / f"made{number}") == ["given"]
    assert not (work / "input").exists()  # an input is not taken for an output
    until(lambda: sorted(events(work, "001", "004", "005")) == ["001", "001", "005", "005"])


def test_a_result_is_kept_though_the_supervisor_has_exited_too(site, pool, work):
    cluster = submit(pool, work, gated(work, "kill -USR1 $$"), ON_SECOND, TRANSFER, "output = out")
    supervisor = psutil.Process(pid_of(work)).parent()
    site.agent.kill()
    (work / "gate").touch()
    until(lambda: not supervisor.is_running() or supervisor.status() == psutil.STATUS_ZOMBIE)
    site.agent.start()
    assert archived(pool, cluster, "ExitSignal", "NumJobStarts") == [str(signal.SIGUSR1.value), "1"]
    assert lines_of(work / "out") == ["before", "after"]


def test_streams_go_on_from_the_very_byte_in_both_directions(site, pool, work):
    (work / "echo").write_text("#!/bin/sh\nexec cat\n")
    (work / "echo").chmod(0o755)
    command = [CARAWAY, "run", "-send", "echo", "-append", ON_SECOND, "./echo"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(["timeout", "120", *command], cwd=work, env=pool.env, **pipes) as client:
        for line, then in (("one\n", site.restart), ("two\n", site.crash), ("three\n", client.stdin.close)):
            client.stdin.write(line)
            assert client.stdout.readline() == line
            then()
        assert (client.stdout.read(), client.wait()) == ("", 0)


def test_orders_given_while_there_is_no_agent_reach_its_jobs(site, pool, work):
    soft = f"trap 'touch {work}/soft; exit' TERM; {gated(work)}"
    cluster = submit(pool, work, soft, ON_SECOND, TRANSFER, "arguments = $(Process)", count=2)
    held, suspended = pid_of(work, 0), pid_of(work, 1)
    until(lambda: pool.rows("condor_q", cluster, "-af", "NumJobStarts") == ["1", "1"])
    pool.run("condor_suspend", f"{cluster}.1")
    site.agent.kill()
    pool.run("condor_hold", f"{cluster}.0")
    pool.run("condor_continue", f"{cluster}.1")
    (work / "gate1").touch()
    site.agent.start()
    until(lambda: not is_alive(held) and not is_alive(suspended))
    assert (work / "soft").exists()
    reaches(pool, f"{cluster}.0", HELD)
    assert archived(pool, f"{cluster}.1", "ExitCode", "NumJobStarts") == ["0", "1"]


def test_short_jobs_each_run_once_and_none_is_evicted(site, pool, work):
    """They are prefetched, so each restart finds runs at every stage."""
    lines = (ON_SECOND, TRANSFER, "transfer_executable = false", "arguments = $(Process)")
    cluster = submit(pool, work, f"echo $1 >> {work}/ran", *lines, count=400)
    for count, fault in ((30, site.crash), (130, site.restart), (230, site.crash)):
        until(lambda count=count: len(lines_of(work / "ran")) >= count, 60, 0.01)
        fault()
    pool.run("condor_wait", "-wait", 120, work / "job.log")
    assert sorted(map(int, lines_of(work / "ran"))) == list(range(400))
    assert pool.rows("condor_history", cluster, "-af", "ExitCode", "NumJobStarts") == ["0 1"] * 400
    assert events(work, "004") == []


def test_an_upgrade_reaches_the_agent_at_once_and_the_supervisor_when_its_jobs_have_ended(site, pool, work):
    cluster = submit(pool, work, gated(work), ON_SECOND, TRANSFER)
    old = psutil.Process(pid_of(work)).parent()
    site.upgrade("__init__.py", '__version__ = "9.9.9"')
    until(lambda: "9.9.9" in site.page())
    assert "before the upgrade" not in site.page()

    site.upgrade("agent/supervisor/main.py", "os.nice(1)")
    until(lambda: "before the upgrade" in site.page())
    meanwhile = submit(pool, work, "true", ON_SECOND, TRANSFER)
    assert archived(pool, meanwhile, "ExitCode") == ["0"]
    (work / "gate").touch()
    assert archived(pool, cluster, "ExitCode", "NumJobStarts") == ["0", "1"]

    until(lambda: "before the upgrade" not in site.page())
    archived(pool, submit(pool, work, "nice", ON_SECOND, TRANSFER, "output = out"), "ExitCode")
    assert (lines_of(work / "out"), old.is_running()) == ([str(min(os.nice(0) + 1, 19))], False)


def test_a_supervisor_that_cannot_start_the_new_agents_jobs_finishes_its_own_first(site, pool, work):
    cluster = submit(pool, work, gated(work), ON_SECOND, TRANSFER)
    pid_of(work)
    site.upgrade("agent/supervisor/channel.py", "VERSION += 1")
    until(lambda: "Its upgrade is finished only when" in site.page())
    waiting = submit(pool, work, "true", ON_SECOND, TRANSFER)
    (work / "gate").touch()
    for each in (cluster, waiting):
        assert archived(pool, each, "ExitCode", "NumJobMatches") == ["0", "1"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can lend a uid")
def test_a_job_under_a_slots_uid_keeps_its_own_tmp_and_sends_its_outputs(site, pool, work):
    code = (
        "from scheduler.models import Token, User;"
        "print(Token.objects.issue(user=User.objects.create_user('guest'), name='test')[1])"
    )
    guest = replace(pool, env=pool.env | {"CARAWAY_TOKEN": pool.manage("shell", "-c", code).split()[-1]})
    script(work / "job.sh", "trap 'cp /tmp/uid made; exit 5' USR1; id -u > /tmp/uid; sleep 600 & wait")
    cluster = guest.submit(f"executable = job.sh\n{ON_SECOND}\n{TRANSFER}\nqueue", work, "-spool")
    family = psutil.Process(site.agent.pid).children
    (nap,) = until(lambda: [each for each in family(recursive=True) if each.name() == "sleep"])
    uid = nap.uids().real
    site.restart()
    nap.parent().send_signal(signal.SIGUSR1)
    reaches(pool, cluster, COMPLETED)
    assert read(pool, cluster, "ExitCode", "NumJobStarts") == ["5", "1"]
    guest.run("condor_transfer_data", cluster, cwd=work)
    assert lines_of(work / "made") == [str(uid)] != ["0"]


def test_a_stop_during_a_restart_still_stops_the_jobs(site, pool, work):
    cluster = submit(pool, work, gated(work), ON_SECOND, TRANSFER)
    job = pid_of(work)
    restarts = site.agent.output().count("Restarting.")
    os.kill(site.agent.pid, signal.SIGUSR2)
    until(lambda: site.agent.output().count("Restarting.") > restarts, 60, 0.005)
    os.kill(site.agent.pid, signal.SIGTERM)
    until(lambda: not site.agent.alive)
    assert not is_alive(job)

    refused = pool.run(CARAWAY, "agent", "--home", site.home, "--restart", check=False)
    assert (refused.returncode, "No agent is running" in refused.stderr) == (1, True)
    (work / "gate").touch()
    site.agent.start()
    assert archived(pool, cluster, "ExitCode") == ["0"]


def test_caraway_up_restarts_under_its_jobs_and_ctrl_c_stops_them_even_with_no_agent(site, pool, work):
    lines = ('requirements = TARGET.Machine != "second"', "arguments = $(Process)", "output = out$(Process)")
    cluster = submit(pool, work, gated(work, "exit 7"), *lines, count=2)
    lasting = pid_of(work, 1)
    pid_of(work, 0)

    pool.run(CARAWAY, "up", "--home", pool.home, "--restart")
    until(lambda: "Took over 2" in pool.server.output())
    (work / "gate0").touch()
    assert archived(pool, f"{cluster}.0", "ExitCode", "NumJobStarts") == ["7", "1"]
    assert lines_of(work / "out0") == ["before", "after"]

    os.kill(int((pool.home / "data/agent/agent.pid").read_text()), signal.SIGKILL)
    os.kill(pool.pid, signal.SIGINT)
    until(lambda: not pool.server.alive)
    assert not is_alive(lasting)
