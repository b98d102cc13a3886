"""A job that its machine stops for memory asks for more, and is held only if it can have no more."""

import pytest

from caraway.protocol import Ending, MachineSettings, Usage
from scheduler.execution import user_logs
from scheduler.models import Event, Machine, State
from tests.support.fake_pool import SLEEPER

HARD = "use POLICY : Hold_If_Memory_Exceeded"
STEPS = "retry_request_memory_increase = 384\nretry_request_memory_max = 640"


def run_out(grid, used_mb=None, label="1.0"):
    """Match the job, and have it stopped. Without `used_mb`, at the very end of what it was given."""
    grid.negotiate()
    peak_kb = (used_mb or grid.job(label).memory_mb) << 10
    grid.finish(label, signal=9, ending=Ending.OUT_OF_MEMORY, usage=Usage(peak_memory_kb=peak_kb))
    return grid.job(label)


@pytest.mark.parametrize(
    ("config", "lines", "given", "why_held"),
    [
        ("", "", [128, 256, 512, 1000], "No machine"),
        ("", "retry_request_memory = 200, 300", [128, 256, 384, 640, 1000], "No machine"),
        ("", "retry_request_memory = 1 TB", [128, 1000], "No machine"),
        ("", "retry_request_memory_increase = RequestMemory * 3", [128, 384, 1000], "No machine"),
        ("", STEPS, [128, 512, 640], "retry_request_memory_max allows it no more than 640 MB"),
        ("", "retry_request_memory_max = 640", [128, 640], "retry_request_memory_max"),
        ("", '+RetryRequestMemory = {"a", real("NaN"), -1}', [128, 256, 512, 1000], "No machine"),
        (HARD, "", [128], "Raise request_memory"),
        (HARD, "retry_request_memory = 256, 896", [128, 256, 896], "Raise request_memory"),
        (HARD, STEPS, [128, 512, 640], "retry_request_memory_max"),
    ],
)
def test_a_job_gets_more_until_it_can_have_no_more(grid, config, lines, given, why_held):
    if config:
        grid.configure(config)
    grid.join(memory_mb=1000)
    grid.submit(f"{SLEEPER}request_memory = 128\n{lines}\nqueue")
    for _ in given:
        job = run_out(grid)
    assert [run.memory_mb for run in job.runs.order_by("id")] == given
    assert (job.state, job.hold_code, job.hold_subcode, job.holds) == (State.HELD, 34, 102, 1)
    assert f"{given[-1]:,} MB" in job.hold_reason and why_held in job.hold_reason


@pytest.mark.parametrize(
    ("lines", "asked"),
    [
        ("", 4096),
        ("retry_request_memory = 1G, 3500, 8G", 3500),
        ("retry_request_memory_increase = 1000\nretry_request_memory_max = 8G", 3128),
    ],
)
def test_sizes_that_it_has_outgrown_are_skipped(grid, lines, asked):
    grid.join()
    grid.submit(f"{SLEEPER}{lines}\nqueue")
    run_out(grid, 3000)
    assert grid.value("1.0", "RequestMemory") == asked


def test_a_request_that_grows_by_itself_is_kept(grid):
    grid.join()
    grid.submit(f"{SLEEPER}request_memory = (MemoryUsage ?: 100) + 100\nqueue")
    for used_mb in (300, 1000):
        run_out(grid, used_mb)
        assert grid.value("1.0", "RequestMemory") == used_mb + 100


def test_the_eviction_gives_the_figures_and_is_no_failure(grid, client, owner):
    grid.join()
    grid.submit(f"{SLEEPER}max_retries = 0\non_exit_hold = ExitBySignal\nlog = /tmp/log\nqueue")
    job = run_out(grid, 300)
    reason = (
        "The job used 300 MB of memory, and was given 128 MB. The machine had no more to spare. "
        "It will run again with 512 MB."
    )
    assert (job.state, job.completions, job.failed, job.exit_signal) == (State.IDLE, 0, False, None)
    assert job.events.get(kind=Event.Kind.EVICTED).reason == reason
    _, log = user_logs.whole_log(job)
    assert "Job was evicted. Code 34 Subcode 102\n" in log and f"\tReason: {reason}\n" in log
    client.force_login(owner)
    page = client.get("/jobs/1.0/").text
    assert reason in page and "Ran out of memory" in page


@pytest.mark.parametrize(
    ("lines", "config", "asked"),
    [
        ("", "", 1500),
        ('requirements = Machine == "small"', "", 1000),
        ("request_cpus = 4", "", 1000),
        ("", "START = TotalMemory < 1200", 1000),
    ],
)
def test_the_request_stops_at_the_largest_machine_that_could_run_it(grid, lines, config, asked):
    if config:
        grid.configure(config)
    grid.join("small", memory_mb=1000)
    grid.submit(f"{SLEEPER}request_memory = 800\n{lines}\nqueue")
    grid.negotiate()
    grid.join("large", cpus=2, memory_mb=1500)
    Machine.objects.filter(name="large").update(mode=Machine.Mode.OFF)  # it may come back
    run_out(grid, 900)
    assert grid.value("1.0", "RequestMemory") == asked


def test_a_job_that_the_machine_failed_runs_again_as_it_is_but_not_for_ever(grid):
    grid.join()
    grid.submit(f"{SLEEPER}request_memory = 1000\nqueue")
    job = run_out(grid, 400)
    assert job.events.get(kind=Event.Kind.EVICTED).reason.startswith("The machine ran out of memory while")
    assert (job.state, grid.value("1.0", "RequestMemory")) == (State.IDLE, 1000)
    run_out(grid, 400)
    assert grid.value("1.0", "RequestMemory") == 2000


def test_a_job_that_was_held_meanwhile_stays_as_its_user_left_it(grid):
    grid.join()
    grid.submit()
    grid.negotiate()
    grid.act("hold", "1.0")
    grid.finish("1.0", signal=9, ending=Ending.OUT_OF_MEMORY, usage=Usage(peak_memory_kb=300 << 10))
    assert (grid.job("1.0").hold_code, grid.value("1.0", "RequestMemory")) == (1, 128)


def test_the_agent_is_told_what_is_offered_and_whether_the_limit_is_hard(grid):
    agent = grid.join(memory_mb=1000)
    grid.configure(f"{HARD}\nRESERVED_MEMORY = 200")
    settings: MachineSettings = Machine.objects.get(id=agent.machine.id).agent_settings
    assert (settings.offered_memory_mb, settings.memory_limit_is_hard) == (800, True)
