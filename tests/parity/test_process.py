"""A job's limits, its core file, and its streams when it starts again."""

from pathlib import Path

import pytest

from benchmarks.pools import until
from tests.support.commands import archived, lines_of, script, submit

APPENDING = "output = out\nerase_output_and_error_on_restart = false"


def test_a_job_has_no_stack_limit_unless_it_sets_one(pool, work):
    usual = submit(pool, work, "ulimit -s > usual")
    limited = submit(pool, work, "ulimit -s > limited", "stack_size = 20480000")
    for cluster in (usual, limited):
        archived(pool, cluster, "JobStatus")
    assert lines_of(work / "usual") + lines_of(work / "limited") == ["unlimited", "20000"]


@pytest.mark.skipif(
    Path("/proc/sys/kernel/core_pattern").read_text() != "core\n", reason="core files go elsewhere here"
)
def test_a_core_file_comes_back_under_its_jobs_name(pool, work):
    program = script(work / "crash.sh", "touch made; kill -SEGV $$")
    lines = "should_transfer_files = YES\ntransfer_output_files = made\ncoresize = 20000000"
    cluster = pool.submit(f"executable = {program}\n{lines}\nqueue", work)
    archived(pool, cluster, "JobStatus")
    assert [path.name for path in work.glob("core*")] == [f"core.{cluster}.0"]


def test_a_retry_appends_to_output_that_is_not_to_be_erased(pool, work):
    cluster = submit(pool, work, "echo run; exit 1", APPENDING, "max_retries = 1")
    archived(pool, cluster, "JobStatus")
    assert lines_of(work / "out") == ["run", "run"]


def test_output_that_is_not_to_be_erased_outlasts_an_eviction_with_the_jobs_work(pool, work):
    program = script(work / "job.sh", f"echo run; test -e mark && exit; touch mark {work}/began; sleep 600")
    lines = f"{APPENDING}\nwhen_to_transfer_output = ON_EXIT_OR_EVICT"
    cluster = pool.submit(f"executable = {program}\n{lines}\nqueue", work)
    until((work / "began").exists)
    pool.run("condor_vacate_job", cluster)
    archived(pool, cluster, "JobStatus")
    assert lines_of(work / "out") == ["run", "run"]
