"""The job event log, read as text, through HTCondor's own Python reader, and by condor_wait."""

import re
import time
from typing import NamedTuple

import pytest
from pytest import param

from benchmarks.pools import until
from tests.support.commands import script

SUBMITTED, EXECUTING, TERMINATED, ABORTED, HELD, RELEASED = LIFECYCLE = (0, 1, 5, 9, 12, 13)
HEADER = re.compile(r"(\d{3}) \((\d{3,})\.(\d{3,})\.000\) \d{4}-\d\d-\d\d \d\d:\d\d:\d\d (.*)", re.S)


class Event(NamedTuple):
    number: int
    cluster: int
    proc: int
    text: str


def events(work):
    """The log's lifecycle events. Others, such as usage updates, need only be well formed."""
    found = []
    for record in (work / "log").read_text().split("\n...\n")[:-1]:
        header = HEADER.fullmatch(record)
        assert header, record
        found.append(Event(int(header[1]), int(header[2]), int(header[3]), header[4]))
    return [event for event in found if event.number in LIFECYCLE]


def numbers(work):
    return [event.number for event in events(work)]


def submit(pool, work, body, text="queue"):
    script(work / "job.sh", body)
    return pool.submit(f"executable = job.sh\narguments = $(Process)\nlog = log\n{text}\n", work)


def wait(pool, work, *arguments, seconds=40):
    return pool.run("condor_wait", "-wait", seconds, *arguments, cwd=work, check=False).returncode


def test_submit_events_are_on_disk_when_submit_returns_and_later_submits_append(pool, work):
    first = submit(pool, work, "true", "requirements = false\nqueue 2")
    assert [event[:3] for event in events(work)] == [(SUBMITTED, first, 0), (SUBMITTED, first, 1)]
    second = submit(pool, work, "true", "requirements = false\nqueue")
    assert [event[1:3] for event in events(work)] == [(first, 0), (first, 1), (second, 0)]
    assert all(event.text.startswith("Job submitted from host: ") for event in events(work))


@pytest.mark.parametrize(("body", "outcome"), [
    param("exit 0", "(1) Normal termination (return value 0)", id="success"),
    param("exit 42", "(1) Normal termination (return value 42)", id="failure"),
    param("kill -9 $$", "(0) Abnormal termination (signal 9)", id="signal"),
])  # fmt: skip
def test_the_log_tells_how_a_job_ended_and_condor_wait_succeeds_regardless(pool, work, body, outcome):
    submit(pool, work, body)
    assert wait(pool, work, "log") == 0
    assert numbers(work) == [SUBMITTED, EXECUTING, TERMINATED]
    _, executing, terminated = events(work)
    assert executing.text.startswith("Job executing on host: ")
    assert terminated.text.splitlines()[:2] == ["Job terminated.", f"\t{outcome}"]


def test_hold_release_and_removal_are_logged_in_order_with_their_reasons(pool, work):
    cluster = submit(pool, work, "exec sleep 300")
    until(lambda: EXECUTING in numbers(work))
    pool.run("condor_hold", "-reason", "wrong calibration", cluster)
    until(lambda: HELD in numbers(work))
    pool.run("condor_release", cluster)
    until(lambda: numbers(work).count(EXECUTING) == 2)
    pool.run("condor_rm", "-reason", "superseded", cluster)
    assert wait(pool, work, "log") == 0
    assert numbers(work) == [SUBMITTED, EXECUTING, HELD, RELEASED, EXECUTING, ABORTED]
    text = {event.number: event.text for event in events(work)}
    assert re.match(r"Job was held\.\n\t.*wrong calibration.*\n\tCode 1 Subcode 0", text[HELD])
    assert text[RELEASED].startswith("Job was released.")
    assert re.match(r"Job was aborted.*\n\t.*superseded", text[ABORTED])


def test_jobs_that_share_a_log_each_leave_a_whole_story(pool, work):
    submit(pool, work, 'exit "$1"', "queue 12")
    assert wait(pool, work, "log") == 0
    for proc in range(12):
        story = [event for event in events(work) if event.proc == proc]
        assert [event.number for event in story] == [SUBMITTED, EXECUTING, TERMINATED]
        assert f"(return value {proc})" in story[-1].text


def test_the_python_bindings_read_the_log(pool, work):
    htcondor = pytest.importorskip("htcondor2")
    began = time.time()
    body = 'case "$1" in 0) exit 3 ;; 1) kill -9 $$ ;; *) exec sleep 300 ;; esac'
    cluster = submit(pool, work, body, "request_memory = 256\nqueue 3")
    until(lambda: numbers(work).count(EXECUTING) == 3)
    pool.run("condor_hold", "-reason", "paused for review", f"{cluster}.2")
    until(lambda: HELD in numbers(work))
    pool.run("condor_rm", f"{cluster}.2")
    assert wait(pool, work, "log") == 0

    read = [event for event in htcondor.JobEventLog(str(work / "log")).events(0) if event.type in LIFECYCLE]
    assert [(event.type, event.cluster, event.proc) for event in read] == [
        event[:3] for event in events(work)
    ]
    assert all(began - 2 <= event.timestamp <= time.time() + 2 for event in read)
    by = {(event.proc, int(event.type)): event for event in read}
    exited, killed, held = by[0, TERMINATED], by[1, TERMINATED], by[2, HELD]
    assert (exited["TerminatedNormally"], exited["ReturnValue"], exited["RequestMemory"]) == (True, 3, 256)
    assert (killed["TerminatedNormally"], killed["TerminatedBySignal"]) == (False, 9)
    assert held["HoldReasonCode"] == 1
    assert "paused for review" in held["HoldReason"]
    assert (2, ABORTED) in by


def test_condor_wait_can_wait_for_one_job_or_a_number_and_gives_up_on_time(pool, work):
    cluster = submit(pool, work, "true", "hold = $CHOICE(Process, true, false)\nqueue 2")
    assert wait(pool, work, "log", f"{cluster}.1") == 0
    assert wait(pool, work, "-num", 1, "log") == 0
    assert wait(pool, work, "log", seconds=1) == 1
    pool.run("condor_rm", f"{cluster}.0")
    assert wait(pool, work, "log") == 0


def test_condor_wait_fails_on_a_missing_log(pool, work):
    done = pool.run("condor_wait", "absent.log", cwd=work, check=False, timeout=30)
    assert done.returncode == 1
    assert "absent.log" in done.stderr
