"""A job that needs more memory than it asked for gets it, with no help from anyone."""

import os

import pytest

from benchmarks.pools import running, until
from tests.support.commands import HELD, HOLD, archived, events, lines_of, reaches, read, script, submit

pytestmark = pytest.mark.once("tests/scheduler/execution/test_memory_retries.py has the server's part")

NOTE_MEMORY = """sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD" >> memory"""


def taking(megabytes):
    return f"perl -e 'vec($x, {megabytes} << 20, 8) = 1; sleep 1'"


@pytest.fixture(scope="module")
def pool(kind, blank_home):
    with running(kind, "NUM_CPUS = 2\nMEMORY = 640", blank_home) as started:
        yield started
        started.check()


def test_a_job_that_asks_for_nothing_uses_spare_memory(pool, work):
    job = submit(pool, work, taking(300))
    code, starts, asked, used = archived(
        pool, job, "ExitCode", "NumJobStarts", "RequestMemory", "MemoryUsage"
    )
    assert (code, starts, asked) == ("0", "1", "128")
    assert 300 <= int(used) < 320


def test_a_job_with_none_to_spare_runs_again_with_enough(pool, work):
    script(work / "neighbour.sh", "touch started; until [ -e gate ]; do sleep 0.1; done")
    neighbour = pool.submit("executable = neighbour.sh\nrequest_memory = 384\nqueue", work)
    until((work / "started").exists)
    job = submit(pool, work, f"{NOTE_MEMORY}\n{taking(300)}")
    until(lambda: read(pool, job, "RequestMemory") == ["512"])
    (work / "gate").touch()
    assert archived(pool, neighbour, "ExitCode", "NumJobStarts") == ["0", "1"]
    assert archived(pool, job, "ExitCode", "NumJobStarts", "NumJobCompletions") == ["0", "2", "1"]
    assert lines_of(work / "memory") == ["128", "512"]
    until(lambda: events(work, "001", "004", "005", "012") == ["001", "004", "001", "005"])


def test_a_job_that_no_machine_could_hold_is_held(pool, work):
    job = submit(pool, work, f"echo so far; {taking(700)}", "should_transfer_files = YES", "output = said")
    reaches(pool, job, HELD)
    assert lines_of(work / "said") == ["so far"]
    reason, code, subcode = read(pool, job, *HOLD)
    assert (code, subcode) == ("34", "102") and "No machine that could run it has more" in reason
    until(lambda: events(work, "004", "012")[-2:] == ["004", "012"])


def test_a_job_is_stopped_while_there_is_no_agent_and_the_next_reports_why(pool, work):
    agent = pool.add_agent("second")
    body = f"echo $$ > {work}/pid; until [ -e {work}/gate ]; do sleep 0.1; done; {taking(700)}"
    lines = 'requirements = TARGET.Machine == "second"', "should_transfer_files = YES"
    job = submit(pool, work, body, *lines)
    (pid,) = until(lambda: lines_of(work / "pid"))
    agent.kill()
    (work / "gate").touch()
    until(lambda: not os.path.exists(f"/proc/{pid}"))
    agent.start()
    reaches(pool, job, HELD)
    assert read(pool, job, "HoldReasonCode", "NumJobStarts", "MemoryUsage") == ["34", "1", "640"]
