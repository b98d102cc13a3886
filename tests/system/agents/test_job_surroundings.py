"""What an admin puts around jobs, in a real pool: a health check, a wrapper and private folders."""

import contextlib
import dataclasses
import os

import pytest

from benchmarks.pools import running, until
from tests.support.commands import archived, lines_of, script, submit

pytestmark = pytest.mark.once("it is the agent that acts")


@pytest.fixture(scope="module")
def site(kind, blank_home):
    with running(kind, "NUM_CPUS = 2\nHEALTH_CHECK_INTERVAL = 1", blank_home) as pool:
        yield pool


@pytest.fixture
def pool(site):
    yield site
    site.run("condor_rm", "-all", check=False)
    site.check()


@contextlib.contextmanager
def setting(pool, **knobs):
    assert pool.api("PATCH", "/configuration", {"knobs": knobs})[0] == 200
    try:
        yield
    finally:
        pool.api("PATCH", "/configuration", {"knobs": dict.fromkeys(knobs)})


def trouble(pool):
    return pool.rows("condor_status", "-af", "SlotBrokenReason")[0]


def test_a_machine_takes_no_jobs_while_its_health_check_fails_and_says_why(pool, work):
    check = f"test -e {work}/mounted || {{ echo checking; echo 'No <b>/data</b>' >&2; exit 3; }}"
    with setting(pool, HEALTH_CHECK=check):
        cluster = submit(pool, work, f"test -e {work}/mounted")
        reason = "Its health check exited with code 3: No <b>/data</b>"
        until(lambda: reason in trouble(pool))
        until(lambda: reason in pool.run("condor_q", "-analyze", cluster).stdout)
        (name,) = pool.rows("condor_status", "-af", "Machine")
        assert "No &lt;b&gt;/data&lt;/b&gt;" in pool.page(f"/machines/{name}/")
        assert "Try it now" not in pool.page(f"/machines/{name}/")
        (work / "mounted").touch()
        assert archived(pool, cluster, "ExitCode", "NumJobStarts") == ["0", "1"]


def test_a_health_check_that_hangs_fails_and_is_killed(pool, work):
    check = f"echo $$ >> {work}/pids; exec sleep 600"
    with setting(pool, HEALTH_CHECK=check, HEALTH_CHECK_TIMEOUT="0.5"):
        until(lambda: "did not finish within 0.5 s" in trouble(pool))
        first = until(lambda: (work / "pids").exists() and lines_of(work / "pids"))[0]
        until(lambda: not os.path.exists(f"/proc/{first}"))
    assert trouble(pool) == "undefined"


def test_a_job_whose_wrapper_fails_waits_and_runs_once_that_is_fixed(pool, work):
    refusal = f"test -e {work}/licence || {{ echo No licence > $_CONDOR_WRAPPER_ERROR_FILE; exit 1; }}"
    wrapper = script(work / "wrapper", f'{refusal}\nexport SITE=lab\nexec "$@"')
    with setting(pool, USER_JOB_WRAPPER=str(wrapper)):
        cluster = submit(pool, work, 'test "$SITE" = lab')
        until(lambda: "USER_JOB_WRAPPER failed" in trouble(pool))
        assert "No licence" in pool.page(f"/jobs/{cluster}.0/")
        (work / "licence").touch()
        pool.run("condor_on", *pool.rows("condor_status", "-af", "Machine"))
        assert archived(pool, cluster, "ExitCode", "NumHolds") == ["0", "undefined"]


def test_getenv_does_not_bring_the_submitters_temporary_folder(pool, work):
    submitter = dataclasses.replace(pool, env=pool.env | dict.fromkeys(("TMPDIR", "TMP"), "/no/such/folder"))
    body = 'test "$TMPDIR:$TMP" = "$_CONDOR_SCRATCH_DIR:$_CONDOR_SCRATCH_DIR" && mktemp'
    assert archived(pool, submit(submitter, work, body, "getenv = true"), "ExitCode") == ["0"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount")
def test_what_a_job_leaves_in_its_private_folders_is_not_among_its_results(pool, work):
    script(work / "job.sh", "touch /tmp/junk /var/tmp/junk; mkdir made; ls tmp var/tmp > made/seen")
    lines = "executable = job.sh\nshould_transfer_files = YES\n+TransferOutputFolders = true\nqueue"
    with setting(pool, MOUNT_UNDER_SCRATCH="/tmp,/var/tmp"):
        assert archived(pool, pool.submit(lines, work), "ExitCode") == ["0"]
    assert lines_of(work / "made/seen").count("junk") == 2
    assert sorted(os.listdir(work)) == ["job.sh", "made"]
