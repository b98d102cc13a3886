"""Jobs that end while their machine cannot reach the server keep their results and their files."""

from contextlib import closing

import pytest

from benchmarks.pools import running, until
from benchmarks.pools.link import Link
from tests.support.commands import HELD, IDLE, archived, events, lines_of, reaches, read, submit

BODY = """
echo $$ >> pids
until test -e gate; do sleep 0.1; done
echo made > $_CONDOR_SCRATCH_DIR/made
echo said
exit 3
"""
ON_SECOND = 'requirements = TARGET.Machine == "second"'


@pytest.fixture(scope="module")
def site(kind, blank_home):
    with running(kind, "NUM_CPUS = 8", blank_home) as pool, closing(Link(pool.url)) as link:
        pool.add_agent("second", "--url", link.url)
        yield pool, link
        pool.check()


def test_a_result_outlasts_a_time_limit_a_hold_a_vacate_and_the_lease(site):
    pool, link = site
    cases = {
        "limit": "+AllowedExecuteDuration = Limit\n+Limit = 600",
        "rule": "periodic_remove = time() - JobCurrentStartDate > Limit\n+Limit = 600",
        "hold": "",
        "vacate": "job_max_vacate_time = 0",
        "lease": "+JobLeaseDuration = 12",
    }
    folders, clusters = {name: pool.scratch() for name in cases}, {}
    for name, work in folders.items():
        transfer = ("should_transfer_files = YES", "output = out")
        clusters[name] = submit(pool, work, BODY, ON_SECOND, *transfer, cases[name])
    until(lambda: pool.rows("condor_q", "-af", "NumJobStarts") == ["1"] * len(cases))

    link.cut()
    try:
        for work in folders.values():
            (work / "gate").touch()
        for name in ("limit", "rule"):  # it had ended by then, however slow this test is
            ran = read(pool, clusters[name], "time() - JobCurrentStartDate")[0]
            pool.run("condor_qedit", clusters[name], "Limit", int(ran) + 3)
        pool.run("condor_hold", clusters["hold"])
        pool.run("condor_vacate_job", clusters["vacate"])
        reaches(pool, clusters["lease"], IDLE)
    finally:
        link.restore()

    for name, work in folders.items():
        assert archived(pool, clusters[name], "JobStatus", "ExitCode", "NumJobStarts") == ["4", "3", "1"], (
            name
        )
        assert (lines_of(work / "made"), lines_of(work / "out")) == (["made"], ["said"]), name
        assert len(lines_of(work / "pids")) == 1, name
    for name in ("limit", "rule"):
        assert events(folders[name], "001", "004", "005", "009", "012") == ["001", "005"]


def test_a_job_that_is_still_running_is_held_for_its_limit(site):
    pool, _ = site
    work = pool.scratch()
    cluster = submit(
        pool, work, BODY, ON_SECOND, "should_transfer_files = YES", "allowed_execute_duration = 1"
    )
    reaches(pool, cluster, HELD)
    assert read(pool, cluster, "HoldReasonCode") == ["47"]
