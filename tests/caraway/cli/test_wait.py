"""condor_wait, for jobs that are spooled because their host is no access point."""

import dataclasses

import pytest

from tests.support.commands import events, script

EARLIER = "".join(
    f"{number} (99999.000.000) 2026-01-05 10:00:00 Job\n...\n" for number in ("000", "001", "005")
)


@pytest.fixture
def laptop(pool, work):
    (work / "job.log").write_text(EARLIER)
    return dataclasses.replace(pool, env=pool.env | {"CARAWAY_ACCESS_POINT": "laptop"})


def wait(laptop, work, seconds=60):
    return laptop.run("condor_wait", "-wait", seconds, "job.log", cwd=work, check=False)


@pytest.mark.parametrize("throttle", ["", "max_materialize = 1"])
def test_a_reused_log_is_not_done_until_the_jobs_have_ended_and_their_outputs_are_back(
    laptop, work, throttle
):
    script(work / "job.sh", f"until [ -e {work}/go ]; do sleep 0.1; done; echo fresh")
    (work / "out0").write_text("stale\n")
    lines = ["executable = job.sh", "output = out$(Process)", "log = job.log", throttle, "queue 2"]
    cluster = laptop.submit("\n".join(lines), work)
    assert wait(laptop, work, 0).stdout == "Time expired.\n"
    (work / "go").touch()
    assert wait(laptop, work).stdout == "All jobs done.\n"
    assert [(work / name).read_text() for name in ("out0", "out1")] == ["fresh\n"] * 2
    laptop.run("condor_transfer_data", cluster)
    assert sorted(events(work, "000", "005")) == ["000"] * 3 + ["005"] * 3


def test_a_job_that_is_removed_before_it_runs_ends_the_wait(laptop, work):
    cluster = laptop.submit("executable = /bin/true\nrequirements = false\nlog = job.log\nqueue", work)
    laptop.run("condor_rm", cluster)
    assert wait(laptop, work, 0).returncode == 0
    assert events(work, "009") == ["009"]


def test_a_job_that_the_pool_does_not_know_is_not_taken_for_done(laptop, work):
    cluster = laptop.submit("executable = /bin/true\nrequirements = false\nqueue", work)
    (work / "job.log").write_text(
        f"000 ({cluster}.000.000) 2026-01-05 Job submitted from host: <spool>\n...\n"
    )
    done = wait(laptop, work)
    assert done.returncode == 1
    assert f"how job {cluster}.0 ended" in done.stderr
