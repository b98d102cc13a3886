"""Policy of the job and of the administrator: holds, releases, removals, retries and throttles."""

import re
from datetime import datetime

import pytest

from benchmarks.pools import until
from tests.support.commands import (
    COMPLETED,
    HELD,
    HOLD,
    IDLE,
    NEVER_MATCHES,
    REMOVED,
    RUNNING,
    archived,
    events,
    lines_of,
    reaches,
    read,
    stays,
    submit,
)

MEMORY_IS_ENFORCED = "NUM_CPUS = 2\nuse POLICY : Hold_If_Memory_Exceeded"
NOTE_MEMORY = """sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD" >> memory"""
# Keeps 180 MB resident until the file `gate` appears.
HUNGRY = f"""{NOTE_MEMORY}
exec /usr/bin/env perl -e 'vec($x, 180 << 20, 8) = 1; sleep 1 until -e "gate"'"""


def exits_with(*codes):
    """A job whose first run exits with the first code, its second run with the second, and so on."""
    return f"echo run >> runs\nexit $(echo {' '.join(map(str, codes))} | cut -d' ' -f$(wc -l < runs))"


def test_periodic_hold_stops_a_running_job_with_its_own_reason_and_subcode(pool, work):
    job = submit(
        pool,
        work,
        "exec sleep 600",
        "+Budget = 2",
        "periodic_hold = JobStatus == 2 && NumJobStarts > 0 && time() - EnteredCurrentStatus > Budget",
        'periodic_hold_reason = strcat("over ", Budget, " seconds")',
        "periodic_hold_subcode = Budget + 40",
    )
    reaches(pool, job, HELD)
    assert read(pool, job, *HOLD, "NumJobStarts") == ["over 2 seconds", "3", "42", "1"]
    until(lambda: "Code 3 Subcode 42" in (work / "job.log").read_text())


@pytest.mark.parametrize("now", ["time()", "CurrentTime"])
def test_periodic_remove_fires_on_an_idle_job_as_time_passes_and_not_before(pool, work, now):
    job = submit(pool, work, "true", NEVER_MATCHES, f"periodic_remove = JobStatus == 1 && {now} - QDate > 3")
    status, queued, reason = archived(pool, job, "JobStatus", "QDate", "RemoveReason")
    # HTCondor leaves EnteredCurrentStatus as it was, so only the log tells when
    logged = until(lambda: re.search(r"^009 \S+ (\S+ \S+)", (work / "job.log").read_text(), re.MULTILINE))
    assert datetime.fromisoformat(logged[1]).timestamp() - int(queued) > 3
    assert status == REMOVED and "PeriodicRemove" in reason


def test_periodic_release_reruns_a_job_until_its_condition_runs_out(pool, work):
    lines = ["on_exit_hold = ExitCode != 0", "periodic_release = HoldReasonCode == 3 && NumJobStarts < 3"]
    job = submit(pool, work, "echo run >> runs; exit 1", *lines)
    until(lambda: read(pool, job, "JobStatus", "NumJobStarts") == [HELD, "3"])
    stays(lambda: read(pool, job, "JobStatus", "NumHolds"), [HELD, "3"], 2.5)
    assert len(lines_of(work / "runs")) == 3
    until(lambda: events(work, "012", "013") == ["012", "013", "012", "013", "012"])


def test_periodic_release_leaves_a_hold_by_the_user_alone(pool, work):
    by_user = submit(pool, work, "true", NEVER_MATCHES, "periodic_release = true")
    pool.run("condor_hold", by_user)
    at_submit = submit(pool, work, "true", NEVER_MATCHES, "periodic_release = true", "hold = true")
    reaches(pool, at_submit, IDLE)
    stays(lambda: read(pool, by_user, "JobStatus", "NumHolds"), [HELD, "1"], 1.5)


def test_a_periodic_expression_that_is_undefined_does_nothing_until_it_is_defined(pool, work):
    job = submit(pool, work, "true", NEVER_MATCHES, "periodic_hold = Errors > 3", "periodic_remove = Age > 3")
    stays(lambda: read(pool, job, "JobStatus"), [IDLE], 3)
    pool.run("condor_qedit", job, "Errors", 4)
    reaches(pool, job, HELD)
    assert read(pool, job, "HoldReasonCode") == ["3"]


def test_on_exit_hold_holds_only_the_failure_and_wins_over_on_exit_remove(pool, work):
    job = submit(
        pool,
        work,
        "exit $1",
        "arguments = $CHOICE(Process, 0, 17)",
        "on_exit_remove = true",
        "on_exit_hold = ExitBySignal || ExitCode != 0",
        'on_exit_hold_reason = strcat("exited with ", ExitCode)',
        "on_exit_hold_subcode = ExitCode",
        count=2,
    )
    assert archived(pool, f"{job}.0", "JobStatus") == [COMPLETED]
    reaches(pool, f"{job}.1", HELD)
    assert read(pool, f"{job}.1", *HOLD) == ["exited with 17", "3", "17"]


@pytest.mark.parametrize(
    ("policy", "codes", "runs"),
    [
        pytest.param(
            "on_exit_remove = ExitCode == 0", [1, 2, 0, 5], 3, id="on_exit_remove requeues while false"
        ),
        pytest.param(
            "on_exit_remove = NoSuchAttribute == 0", [1, 0], 1, id="undefined on_exit_remove lets go"
        ),
        pytest.param("max_retries = 2", [1, 2, 3, 4], 3, id="max_retries adds to the first run"),
        pytest.param("max_retries = 5", [1, 0, 3], 2, id="success ends the retries"),
        pytest.param("max_retries = 5\nretry_until = 9", [1, 9, 0], 2, id="retry_until ends the retries"),
        pytest.param(
            "max_retries = 5\nsuccess_exit_code = 4", [0, 4, 0], 2, id="success_exit_code replaces 0"
        ),
    ],
)
def test_the_exit_policy_decides_how_often_a_job_runs(pool, work, policy, codes, runs):
    job = submit(pool, work, exits_with(*codes), policy)
    ending = archived(pool, job, "JobStatus", "NumJobStarts", "ExitCode")
    assert ending == [COMPLETED, str(runs), str(codes[runs - 1])]
    assert len(lines_of(work / "runs")) == runs
    until(lambda: events(work, "005") == ["005"])


@pytest.mark.parametrize(
    ("command", "code"), [("allowed_job_duration", "46"), ("allowed_execute_duration", "47")]
)
def test_a_job_over_its_allowed_duration_is_held_and_one_within_it_is_not(pool, work, command, code):
    slow = submit(pool, work, "exec sleep 600", f"{command} = 2")
    quick = submit(pool, work, "exec sleep 2", f"{command} = 60")
    reaches(pool, slow, HELD)
    assert read(pool, slow, "HoldReasonCode") == [code]
    assert archived(pool, quick, "JobStatus") == [COMPLETED]


def test_request_memory_as_an_expression_grows_on_each_run(pool, work):
    job = submit(
        pool,
        work,
        f"{NOTE_MEMORY}\n{exits_with(1, 1, 0)}",
        "request_memory = 512 * (1 + (NumHolds ?: 0))",
        "on_exit_hold = ExitCode != 0",
        "periodic_release = true",
    )
    assert archived(pool, job, "ExitCode") == ["0"]
    assert lines_of(work / "memory") == ["512", "1024", "1536"]


@pytest.mark.config(MEMORY_IS_ENFORCED)
def test_a_job_over_its_memory_is_held_and_finishes_once_given_more(pool, work):
    job = submit(pool, work, HUNGRY, "request_memory = 128")
    reaches(pool, job, HELD)
    reason, code, subcode = read(pool, job, *HOLD)
    assert "memory" in reason.lower() and subcode == "102"
    assert code in ("21", "34")  # by the machine's policy, or by a hard limit
    assert int(read(pool, job, "MemoryUsage")[0]) >= 120

    pool.run("condor_qedit", job, "RequestMemory", 512)
    (work / "gate").touch()
    pool.run("condor_release", job)
    assert archived(pool, job, "JobStatus", "ExitCode") == [COMPLETED, "0"]
    assert lines_of(work / "memory") == ["128", "512"]
    until(lambda: events(work, "001", "005", "012", "013") == ["001", "012", "013", "001", "005"])


@pytest.mark.config(MEMORY_IS_ENFORCED)
@pytest.mark.once("the test above repeats what the agent reports of a job's memory")
def test_retry_request_memory_reruns_with_more_memory_instead_of_holding(pool, work):
    job = submit(pool, work, HUNGRY, "request_memory = 128", "retry_request_memory = 1 GB")
    until(lambda: len(lines_of(work / "memory")) == 2)
    (work / "gate").touch()
    assert archived(pool, job, "JobStatus", "ExitCode", "RequestMemory") == [COMPLETED, "0", "1024"]
    assert lines_of(work / "memory") == ["128", "1024"]
    assert not events(work, "012")


@pytest.mark.config("""NUM_CPUS = 2
SYSTEM_PERIODIC_HOLD = JobStatus == 2 && Pardoned =!= true
SYSTEM_PERIODIC_HOLD_REASON = strcat("site rule for cluster ", ClusterId)
SYSTEM_PERIODIC_HOLD_SUBCODE = 77
SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 26 && Pardoned =?= true
SYSTEM_PERIODIC_REMOVE = JobStatus == 2 && Pardoned =?= true && time() - EnteredCurrentStatus > 2
""")
def test_system_policy_holds_releases_and_removes_whatever_the_job_says(pool, work):
    job = submit(pool, work, "exec sleep 600", "periodic_hold = false", "periodic_remove = false")
    reaches(pool, job, HELD)
    assert read(pool, job, *HOLD) == [f"site rule for cluster {job}", "26", "77"]

    pool.run("condor_qedit", job, "Pardoned", "true")
    status, reason = archived(pool, job, "JobStatus", "RemoveReason")
    assert status == REMOVED and "SYSTEM_PERIODIC_REMOVE" in reason
    until(lambda: events(work, "009", "012", "013") == ["012", "013", "009"])


@pytest.mark.config("""NUM_CPUS = 2
SUBMIT_REQUIREMENT_NAMES = Modest
SUBMIT_REQUIREMENT_Modest = RequestMemory <= 4096
SUBMIT_REQUIREMENT_Modest_REASON = strcat(RequestMemory, " MB is more than this site allows")
""")
@pytest.mark.once("tests/scheduler repeats the queries")
def test_a_submit_requirement_refuses_the_whole_submission_with_its_reason(pool, work):
    text = "executable = /bin/true\nhold = true\nrequest_memory = $(size)\nqueue size in (1024, {})"
    refused = pool.run("condor_submit", "-", cwd=work, stdin=text.format(8192), check=False)
    assert refused.returncode == 1 and "8192 MB is more than this site allows" in refused.stderr
    assert pool.rows("condor_q", "-af", "RequestMemory") == []

    pool.submit(text.format(4096), work)
    assert pool.rows("condor_q", "-af", "RequestMemory") == ["1024", "4096"]


def test_max_materialize_bounds_the_jobs_in_the_queue_and_all_of_them_run(pool, work):
    body = "echo $1 >> runs; until [ -e gate ]; do sleep 0.2; done"
    job = submit(pool, work, body, "arguments = $(Process)", "max_materialize = 2", count=5)
    until(lambda: len(lines_of(work / "runs")) == 2)
    stays(lambda: pool.rows("condor_q", job, "-af", "ProcId"), ["0", "1"])

    (work / "gate").touch()
    until(lambda: pool.rows("condor_history", job, "-af", "JobStatus") == [COMPLETED] * 5)
    assert sorted(lines_of(work / "runs")) == ["0", "1", "2", "3", "4"]


def test_max_idle_bounds_the_waiting_jobs_and_not_the_running_ones(pool, work):
    job = submit(pool, work, "exec sleep 600", "request_cpus = 5", "max_idle = 2", count=20)
    expected = [RUNNING] * 3 + [IDLE] * 2
    until(lambda: pool.rows("condor_q", job, "-af", "JobStatus") == expected)
    stays(lambda: pool.rows("condor_q", job, "-af", "JobStatus"), expected)
