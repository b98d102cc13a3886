"""Jobs that exit to take a checkpoint, and go on from it on the same machine or another."""

import re
from contextlib import closing

import pytest

from benchmarks.pools import running, until
from benchmarks.pools.link import Link
from tests.support.commands import HELD, HOLD, RUNNING, archived, events, lines_of, reaches, read, script

ON_SECOND = 'requirements = TARGET.Machine == "second"'
SECOND_THEN_FIRST = 'requirements = (TARGET.Machine == "second") == (NumJobStarts == 0)'
TRANSFERS = "should_transfer_files = YES"
# Each start does one step. From the third on, it spoils its state while it waits for the gate
STEPS = """
mkdir -p state
step=$(( $(cat state/step 2>/dev/null || echo 0) + 1 ))
echo "step $step"
echo $step >> $SHARED/starts
if [ $step -ge 3 ]; then
    echo 99 > state/step
    until test -e $SHARED/gate; do sleep 0.1; done
fi
echo $step > state/step
[ $step = 4 ] || exit 85
echo done > result
"""
EACH_STEP_ONCE = ["step 1", "step 2", "step 3", "step 4"]


@pytest.fixture(scope="module")
def site(kind, blank_home):
    with running(kind, "NUM_CPUS = 4", blank_home) as pool, closing(Link(pool.url)) as link:
        yield pool, link, pool.add_agent("second", "--url", link.url)
        pool.check()


@pytest.fixture
def pool(site):
    return site[0]


def submit(pool, work, body, *lines, flags=()):
    script(work / "job.sh", body)
    head = ["executable = job.sh", "output = out", "log = job.log", "checkpoint_exit_code = 85"]
    return pool.submit("\n".join([*head, f"environment = SHARED={work}", *lines, "queue"]), work, *flags)


def reaches_third_step(pool, work, cluster):
    until(lambda: lines_of(work / "starts") == ["1", "2", "3"], every=0.1)
    until(lambda: read(pool, cluster, "CheckpointNumber") == ["1"])


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_checkpoints_are_one_run_with_one_output(pool, work, transfer):
    (work / "gate").touch()
    cluster = submit(pool, work, STEPS, f"should_transfer_files = {transfer}", "max_retries = 3")
    names = "ExitCode", "NumJobStarts", "CheckpointNumber", "CommittedTime - RemoteWallClockTime"
    assert archived(pool, cluster, *names) == ["0", "1", "2", "0.0"]
    assert (lines_of(work / "out"), lines_of(work / "result")) == (EACH_STEP_ONCE, ["done"])
    assert events(work, "001", "004", "005") == ["001", "005"]
    assert not list(pool.home.rglob("outputs/**/work"))


@pytest.mark.parametrize(
    "lines",
    [
        ["transfer_checkpoint_files = state/step", TRANSFERS],
        ["when_to_transfer_output = ON_EXIT_OR_EVICT"],
        ["should_transfer_files = IF_NEEDED"],
    ],
    ids=["listed", "also when evicted", "then where its folder is shared"],
)
def test_a_killed_job_goes_on_elsewhere_from_its_last_whole_checkpoint(pool, work, lines):
    cluster = submit(pool, work, STEPS, SECOND_THEN_FIRST, *lines)
    reaches_third_step(pool, work, cluster)
    assert "Checkpoint</dt>" in pool.page(f"/jobs/{cluster}.0/")
    pool.run("condor_vacate_job", cluster)
    until(lambda: len(lines_of(work / "starts")) == 4)
    (work / "gate").touch()
    assert archived(pool, cluster, "ExitCode", "NumJobStarts", "CheckpointNumber") == ["0", "2", "2"]
    assert lines_of(work / "starts") == ["1", "2", "3", "3", "4"]
    assert lines_of(work / "out") == EACH_STEP_ONCE


def test_a_job_that_checkpoints_when_it_is_stopped_loses_nothing(pool, work):
    body = """
    test -e saved && exec cat saved
    trap 'echo kept > saved; exit 85' TERM
    touch $SHARED/began; sleep 600 & wait
    """
    cluster = submit(pool, work, body, SECOND_THEN_FIRST, TRANSFERS)
    until((work / "began").exists)
    pool.run("condor_vacate_job", cluster)
    assert archived(pool, cluster, "ExitCode", "NumJobStarts", "CheckpointNumber") == ["0", "2", "0"]
    assert lines_of(work / "out") == ["kept"]


def test_a_checkpoint_in_the_submit_folder_keeps_its_job_to_machines_that_see_it(pool, work):
    lines = "should_transfer_files = IF_NEEDED", 'requirements = (TARGET.Machine == "second") == Moved'
    cluster = submit(pool, work, STEPS, *lines, "+Moved = false")
    reaches_third_step(pool, work, cluster)
    pool.run("condor_qedit", cluster, "Moved", "true")
    pool.run("condor_vacate_job", cluster)
    until(
        lambda: re.search(
            r"\b0 +\S*CheckpointIsSpooled|0 slots? match", pool.run("condor_q", "-better", cluster).stdout
        )
    )
    assert read(pool, cluster, "NumJobStarts", "CheckpointIsSpooled") == ["1", "false"]
    pool.run("condor_rm", cluster)


def test_a_listed_file_that_is_missing_holds_the_job_and_brings_its_output(pool, work):
    cluster = submit(pool, work, STEPS, TRANSFERS, "transfer_checkpoint_files = state, stat")
    reaches(pool, cluster, HELD)
    reason, code, _ = read(pool, cluster, *HOLD)
    assert code == "36"
    assert "had not made 'stat'" in reason
    assert lines_of(work / "out") == ["step 1"]
    pool.run("condor_rm", cluster)


def test_cpu_time_adds_up_over_checkpoints(pool, work):
    body = """
    python3 -c 'import time
while time.process_time() < 0.2: pass'
    echo >> count
    [ $(wc -l < count) = 3 ] || exit 85
    """
    cluster = submit(pool, work, body, TRANSFERS)
    assert float(archived(pool, cluster, "RemoteUserCpu + RemoteSysCpu")[0]) >= 0.6


@pytest.mark.parametrize("new_agent", [False, True])
def test_a_job_with_a_long_lease_checkpoints_and_works_on_through_a_cut(site, work, new_agent):
    pool, link, agent = site
    lines = ON_SECOND, TRANSFERS, "job_lease_duration = 7200"
    cluster = submit(pool, work, STEPS, *lines)
    reaches_third_step(pool, work, cluster)
    link.cut()
    try:
        if new_agent:
            agent.kill()
            agent.start()
            until(lambda: "Took over 1" in agent.output())
        (work / "gate").touch()
        until(lambda: lines_of(work / "starts")[-1] == "4")
        assert read(pool, cluster, "JobStatus") == [RUNNING]
    finally:
        link.restore()
    assert archived(pool, cluster, "ExitCode", "NumJobStarts") == ["0", "1"]
    assert lines_of(work / "out") == EACH_STEP_ONCE
