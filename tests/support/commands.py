"""Steps for tests on a real pool. They use only the condor_* commands, so they work on HTCondor too."""

import contextlib
import importlib.util
import os
import re
import sys
import time
from itertools import pairwise

import pytest

from benchmarks.files import populate, script, write  # noqa: F401
from benchmarks.pools import until

IDLE, RUNNING, REMOVED, COMPLETED, HELD, SUSPENDED = "1", "2", "3", "4", "5", "7"
HELD_JOB = "executable = /bin/true\nhold = true\n"
NEVER_MATCHES = "requirements = TARGET.NoSuchFeature =?= true"
HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")


def needs(*modules):
    """A marker that skips the test unless these modules are installed."""
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {' '.join(missing)}")


def needs_root():
    if os.geteuid() != 0:
        pytest.skip("only root can start HTCondor under an account of its own")


def jobs(names, file="step.sub"):
    """The lines of a DAG file for these nodes."""
    return "".join(f"JOB {name} {file}\n" for name in names.split())


def chain(names):
    return jobs(names) + "".join(f"PARENT {a} CHILD {b}\n" for a, b in pairwise(names.split()))


def lines_of(path):
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def submit(pool, work, body, *lines, count=1, flags=()):
    """Queue a shell script that runs in the folder and logs to job.log; return its cluster."""
    path = script(work / f"job{len(list(work.glob('job*.sh')))}.sh", f"cd {work}\n{body}")
    transfer = "YES" if "-spool" in flags else "NO"
    head = [f"executable = {path}", "log = job.log", f"should_transfer_files = {transfer}"]
    return pool.submit("\n".join([*head, *lines, f"queue {count}"]), work, *flags)


def read(pool, job, *names, tool="condor_q"):
    """The named attributes of one job, or [] if the tool does not list it."""
    rows = pool.rows(tool, job, "-af:t", *names)
    return rows[0].split("\t") if rows else []


def statuses(pool, cluster):
    return pool.rows("condor_q", cluster, "-af", "JobStatus")


def reaches(pool, job, status):
    until(lambda: read(pool, job, "JobStatus") == [status])


def stays(read_value, expected, seconds=2):
    """Assert that a value does not change. No state can show that, so this watches for a while."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert read_value() == expected
        time.sleep(0.5)
    assert read_value() == expected


def archived(pool, job, *names):
    """Wait until the job is in the history, and return these attributes."""
    return until(lambda: read(pool, job, *names, tool="condor_history"))


def events(work, *wanted):
    """The numbers of the wanted kinds of event in job.log, in order."""
    numbers = re.findall(r"^(\d{3}) \(", (work / "job.log").read_text(), re.MULTILINE)
    return [number for number in numbers if number in wanted]


def python(pool, work, *arguments):
    """Run Python with the pool's commands on PATH; what it creates is open to any account."""
    return pool.run(
        "sh", "-c", 'umask 0 && exec "$@"', "sh", sys.executable, *arguments, cwd=work, timeout=300
    )


def leaves_its_machine(pool, job):
    """Wait until the job has left its machine. HTCondor may overlook one that is released sooner."""
    until(lambda: read(pool, job, "RemoteHost") == ["undefined"])


@contextlib.contextmanager
def configured(pool, name, value):
    pool.run("caraway", "configure", f"{name}={value}")
    try:
        yield
    finally:
        pool.run("caraway", "configure", "-unset", name)
