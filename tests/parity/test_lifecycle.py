"""What hold, release, remove, suspend, vacate and edit do to a job, its processes and its record."""

import fcntl
import time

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
    SUSPENDED,
    archived,
    events,
    lines_of,
    reaches,
    read,
    stays,
    submit,
)

LAST_HOLD = tuple(f"Last{name}" for name in HOLD)

# Every process of the job inherits a lock on `alive`, so the lock is free only when all of them are gone.
FAMILY = """exec 9>> alive; flock -s 9
sleep 600 &
setsid sleep 600 &
echo run >> runs
wait"""


def status_by_job(pool, *selection):
    return dict(row.split() for row in pool.rows("condor_q", *selection, "-af:j", "JobStatus"))


def all_dead(work):
    with (work / "alive").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def has_begun(pool, work, job, trace="runs"):
    """Its process, the queue and the log each hear of a start in their own time."""
    until(lambda: lines_of(work / trace) and events(work, "001"))
    reaches(pool, job, RUNNING)


def start_family(pool, work, *lines):
    job = submit(pool, work, FAMILY, *lines)
    has_begun(pool, work, job)
    assert not all_dead(work)
    return job


@pytest.mark.parametrize("universe", ["vanilla", "local"])
def test_hold_kills_every_process_and_release_runs_the_job_again(pool, work, universe):
    job = start_family(pool, work, f"universe = {universe}")

    pool.run("condor_hold", job)
    until(lambda: all_dead(work))
    assert read(pool, job, "JobStatus", "HoldReasonCode") == [HELD, "1"]

    pool.run("condor_release", job)
    until(lambda: len(lines_of(work / "runs")) == 2)
    until(lambda: read(pool, job, "JobStatus", "NumJobStarts") == [RUNNING, "2"])
    assert not all_dead(work)
    until(lambda: events(work, "000", "001", "012", "013") == ["000", "001", "012", "013", "001"])


def test_hold_frees_the_slot_for_a_waiting_job(pool, work):
    first = start_family(pool, work, "request_cpus = 16")
    second = submit(pool, work, "exec sleep 600", "request_cpus = 16")
    stays(lambda: read(pool, second, "JobStatus"), [IDLE])

    pool.run("condor_hold", first)
    reaches(pool, second, RUNNING)
    pool.run("condor_release", first)
    stays(lambda: read(pool, first, "JobStatus"), [IDLE])


def test_remove_kills_every_process_and_records_the_reason(pool, work):
    job = start_family(pool, work)
    pool.run("condor_rm", "-reason", "wrong input set", job)

    until(lambda: all_dead(work))
    status, reason = archived(pool, job, "JobStatus", "RemoveReason")
    assert status == REMOVED and "wrong input set" in reason
    until(lambda: not read(pool, job, "JobStatus"))
    until(lambda: events(work, "005", "009") == ["009"])


def test_forcex_takes_only_jobs_that_are_already_removed(pool, work):
    job = submit(pool, work, "true", NEVER_MATCHES, "leave_in_queue = true")
    assert pool.run("condor_rm", "-forcex", f"{job}.0", check=False).returncode == 1
    assert read(pool, job, "JobStatus") == [IDLE]

    pool.run("condor_rm", job)
    stays(lambda: read(pool, job, "JobStatus"), [REMOVED])
    pool.run("condor_rm", "-forcex", job)
    until(lambda: not read(pool, job, "JobStatus"))
    assert archived(pool, job, "JobStatus") == [REMOVED]


def test_suspend_freezes_the_job_and_continue_resumes_the_same_run(pool, work):
    job = submit(pool, work, "echo run >> runs\n(while :; do echo . >> beats; sleep 0.1; done) &\nwait")
    has_begun(pool, work, job, "beats")

    pool.run("condor_suspend", job)
    until(lambda: events(work, "010"))
    reaches(pool, job, SUSPENDED)

    def beats_if_they_have_stopped():
        before = len(lines_of(work / "beats"))
        time.sleep(1.5)
        return len(lines_of(work / "beats")) == before and before

    frozen = until(beats_if_they_have_stopped)

    pool.run("condor_continue", job)
    until(lambda: len(lines_of(work / "beats")) > frozen + 3)
    reaches(pool, job, RUNNING)
    until(lambda: events(work, "001", "010", "011") == ["001", "010", "011"])
    assert lines_of(work / "runs") == ["run"]


def test_vacate_sends_kill_sig_and_the_job_starts_over(pool, work):
    body = "trap 'echo USR1 >> signals; exit 0' USR1\necho run >> runs\nwhile :; do sleep 0.2; done"
    job = submit(pool, work, body, "kill_sig = SIGUSR1")
    has_begun(pool, work, job)

    pool.run("condor_vacate_job", job)
    until(lambda: len(lines_of(work / "runs")) == 2)
    until(lambda: read(pool, job, "JobStatus", "NumJobStarts") == [RUNNING, "2"])
    assert lines_of(work / "signals") == ["USR1"]
    until(lambda: events(work, "001", "004", "005") == ["001", "004", "001"])


def test_a_job_that_ignores_sigterm_is_killed_after_job_max_vacate_time(pool, work):
    body = """exec 9>> alive; flock -s 9
trap 'sleep 1; echo saved >> signals' TERM
echo run >> runs
while :; do sleep 0.2; done"""
    job = submit(pool, work, body, "job_max_vacate_time = 10")
    has_begun(pool, work, job)

    pool.run("condor_hold", job)
    until(lambda: all_dead(work))
    assert lines_of(work / "signals")[:1] == ["saved"]


@pytest.mark.parametrize(
    "command", ["condor_release", "condor_suspend", "condor_continue", "condor_vacate_job"]
)
def test_an_action_that_does_not_fit_the_state_fails_and_changes_nothing(pool, work, command):
    job = submit(pool, work, "true", NEVER_MATCHES)
    assert pool.run(command, f"{job}.0", check=False).returncode == 1
    assert read(pool, job, "JobStatus") == [IDLE]


def test_release_moves_the_hold_reason_to_last_hold_reason(pool, work):
    job = submit(pool, work, "true", NEVER_MATCHES, "hold = true")
    assert read(pool, job, "JobStatus", "HoldReasonCode") == [HELD, "15"]
    pool.run("condor_release", job)
    pool.run("condor_hold", "-reason", "disk is full", "-subcode", 42, job)
    reason, code, subcode = read(pool, job, *HOLD)
    assert "disk is full" in reason and (code, subcode) == ("1", "42")
    assert read(pool, job, "LastHoldReasonCode") == ["15"]

    pool.run("condor_release", "-reason", "disk was cleared", job)
    assert read(pool, job, "JobStatus", *HOLD) == [IDLE, "undefined", "undefined", "undefined"]
    assert read(pool, job, *LAST_HOLD) == [reason, "1", "42"]
    assert "disk was cleared" in read(pool, job, "ReleaseReason")[0]


@pytest.mark.parametrize("remover", ["condor_rm", "periodic_remove"])
def test_history_keeps_the_latest_hold_reason_of_a_job_removed_while_held(pool, work, remover):
    policy = "periodic_remove = JobStatus == 5 && HoldReasonSubCode =?= 22"
    job = submit(pool, work, "true", NEVER_MATCHES, policy if remover == "periodic_remove" else "")
    pool.run("condor_hold", "-reason", "first trouble", "-subcode", 11, job)
    pool.run("condor_release", job)
    pool.run("condor_hold", "-reason", "second trouble", "-subcode", 22, job)
    if remover == "condor_rm":
        pool.run("condor_rm", job)

    reason, code, subcode = archived(pool, job, *LAST_HOLD)
    assert "second trouble" in reason and (code, subcode) == ("1", "22")
    assert archived(pool, job, "JobStatus", *HOLD) == [REMOVED, "undefined", "undefined", "undefined"]


def test_a_spooled_job_survives_its_spooling_hold_and_history_shows_the_hold_that_removed_it(pool, work):
    policy = (
        'periodic_remove = (JobStatus == 5 && HoldReason =!= "Spooling input data files")'
        " || (JobStatus == 1 && (CurrentTime - QDate) > 3600 * 6)"
    )
    job = submit(pool, work, "true", NEVER_MATCHES, policy, "leave_in_queue = false", flags=["-spool"])
    reaches(pool, job, IDLE)
    assert read(pool, job, "LastHoldReason", "LastHoldReasonCode") == ["Spooling input data files", "16"]

    pool.run("condor_hold", "-reason", "no such image", job)
    status, last, code, why = archived(pool, job, "JobStatus", *LAST_HOLD[:2], "RemoveReason")
    assert (status, code) == (REMOVED, "1")
    assert "no such image" in last and "PeriodicRemove" in why
    assert archived(pool, job, "HoldReason", "HoldReasonCode") == ["undefined", "undefined"]


@pytest.mark.parametrize(
    ("body", "attribute", "expected"),
    [
        pytest.param("exit 7", "ExitCode", ["false", "7"], id="exit code"),
        pytest.param("kill -9 $$", "ExitSignal", ["true", "9"], id="signal"),
    ],
)
def test_a_job_that_fails_is_completed_and_says_how_it_ended(pool, work, body, attribute, expected):
    job = submit(pool, work, body)
    assert archived(pool, job, "ExitBySignal", attribute) == expected
    in_order = "QDate <= JobStartDate && JobStartDate <= CompletionDate"
    assert archived(pool, job, "JobStatus", "NumJobStarts", in_order) == [COMPLETED, "1", "true"]


def test_leave_in_queue_keeps_a_completed_job_until_it_turns_false(pool, work):
    job = submit(pool, work, "exit 3", "leave_in_queue = JobStatus == 4 && Collected =!= true")
    reaches(pool, job, COMPLETED)
    stays(lambda: read(pool, job, "JobStatus", "ExitCode"), [COMPLETED, "3"])

    pool.run("condor_qedit", job, "Collected", "true")
    until(lambda: not read(pool, job, "JobStatus"))
    assert archived(pool, job, "JobStatus", "ExitCode") == [COMPLETED, "3"]


def test_qedit_refuses_identity_attributes_and_bad_expressions(pool, work):
    job = submit(pool, work, "true", NEVER_MATCHES, "+Sample = 5")
    edits = {"Owner": '"other"', "ClusterId": "9999", "ProcId": "3", "JobUniverse": "12", "Sample": "1 +"}
    before = read(pool, job, *edits)
    for name, value in edits.items():
        assert pool.run("condor_qedit", job, name, value, check=False).returncode == 1, name
    assert read(pool, job, *edits) == before


def test_qedit_of_requirements_lets_that_one_job_run(pool, work):
    job = submit(pool, work, "true", NEVER_MATCHES, count=3)
    pool.run("condor_qedit", f"{job}.1", "Requirements", "true")
    assert archived(pool, f"{job}.1", "JobStatus") == [COMPLETED]
    until(lambda: status_by_job(pool, job) == {f"{job}.0": IDLE, f"{job}.2": IDLE})


def test_memory_edited_while_held_applies_to_the_very_next_run(pool, work):
    body = """sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD" >> memory\nexec sleep 600"""
    job = submit(pool, work, body, "request_memory = 1280")
    until(lambda: lines_of(work / "memory"))
    reaches(pool, job, RUNNING)

    pool.run("condor_hold", job)
    pool.run("condor_qedit", job, "RequestMemory", 3840)
    pool.run("condor_release", job)
    until(lambda: len(lines_of(work / "memory")) == 2)
    assert lines_of(work / "memory") == ["1280", "3840"]


def test_jobs_start_by_priority_then_by_age(pool, work):
    lines = [
        "hold = true",
        "request_cpus = 16",
        "arguments = $(Process)",
        "priority = $CHOICE(Process,0,5,0,-3,9)",
    ]
    job = submit(pool, work, "echo $1 >> order", *lines, count=5)
    pool.run("condor_prio", "-p", 20, f"{job}.3")
    pool.run("condor_prio", "-6", f"{job}.4")
    assert pool.rows("condor_q", job, "-af", "JobPrio") == ["0", "5", "0", "20", "3"]

    pool.run("condor_release", job)
    until(lambda: len(lines_of(work / "order")) == 5)
    assert lines_of(work / "order") == ["3", "1", "4", "0", "2"]


def test_actions_select_by_job_cluster_constraint_or_all(pool, work):
    until(lambda: not status_by_job(pool))
    a = submit(pool, work, "true", NEVER_MATCHES, "+Shard = $(Process)", count=3)
    b = submit(pool, work, "true", NEVER_MATCHES, "+Shard = $(Process)", count=2)

    def held():
        return {job for job, status in status_by_job(pool).items() if status == HELD}

    pool.run("condor_hold", "-constraint", "Shard == 1")
    assert held() == {f"{a}.1", f"{b}.1"}
    pool.run("condor_release", b)
    assert held() == {f"{a}.1"}
    pool.run("condor_hold", f"{a}.2", f"{b}.0")
    assert held() == {f"{a}.1", f"{a}.2", f"{b}.0"}
    pool.run("condor_release", "-all")
    assert held() == set()

    assert pool.run("condor_rm", "-constraint", "Shard == 99", check=False).returncode == 1
    pool.run("condor_rm", a)
    until(lambda: status_by_job(pool) == {f"{b}.0": IDLE, f"{b}.1": IDLE})
    pool.run("condor_rm", "-all")
    until(lambda: not status_by_job(pool))


@pytest.mark.config("NUM_CPUS = 2\nSTART = false")
def test_a_local_universe_job_needs_no_slot(pool, work):
    vanilla = submit(pool, work, "true")
    local = submit(pool, work, "echo done here; exit 4", "universe = local", "output = local.out")
    assert archived(pool, local, "JobStatus", "JobUniverse", "ExitCode") == [COMPLETED, "12", "4"]
    assert lines_of(work / "local.out") == ["done here"]
    assert read(pool, vanilla, "JobStatus") == [IDLE]
