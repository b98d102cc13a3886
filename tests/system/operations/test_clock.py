"""A real pool whose time of day is set, forward and back, by libfaketime."""

import shutil
import time
from pathlib import Path

import pytest

from benchmarks.pools import running, until
from tests.support.commands import HELD, archived, lines_of, reaches, read, script, submit

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
GATED = "echo $$ >> pids; until test -e gate; do sleep 0.1; done"
HOUR = 3600
# libfaketime 0.9.10 breaks the call with which Python sleeps, when it leaves the steady clock alone
PLAIN_SLEEP = "import select, time; time.sleep = lambda seconds: select.select((), (), (), seconds) and None"

pytestmark = pytest.mark.skipif(not LIBRARY, reason="not installed: libfaketime")


def test_no_length_of_time_changes_when_the_clock_is_set(kind, blank_home):
    with running(kind, "NUM_CPUS = 4", blank_home) as pool:
        error, work = pool.home.parent / "clock", pool.scratch()

        def set_clock(seconds):
            error.with_suffix(".new").write_text(f"{seconds:+d}\n")
            error.with_suffix(".new").replace(error)

        set_clock(-HOUR)
        (work / "sitecustomize.py").write_text(PLAIN_SLEEP)
        # Redis hangs under libfaketime
        script(work / "redis-server", f'unset LD_PRELOAD; exec {shutil.which("redis-server")} "$@"')
        pool.stop()
        pool.server.env |= {
            "PATH": f"{work}:{pool.server.env['PATH']}",
            "PYTHONPATH": str(work),
            "LD_PRELOAD": str(LIBRARY),
            "FAKETIME_TIMESTAMP_FILE": str(error),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        pool.start()

        began = time.monotonic()
        limits = ("allowed_execute_duration = 1800", "periodic_remove = CurrentTime - QDate > 1800")
        long = submit(pool, work, GATED, *limits)
        until(lambda: read(pool, long, "NumJobStarts") == ["1"])
        for seconds in (HOUR, -2 * HOUR):
            set_clock(seconds)
            # Its hold shows that the beat goes on, and that a sweep has passed the long job by
            brief = submit(pool, pool.scratch(), GATED, "allowed_execute_duration = 1")
            reaches(pool, brief, HELD)
        (work / "gate").touch()

        status, seconds = archived(pool, long, "JobStatus", "RemoteWallClockTime")
        taken = time.monotonic() - began
        assert (status, len(lines_of(work / "pids"))) == ("4", 1)
        assert 2 <= float(seconds) <= taken + 1
        (user,) = pool.api("GET", "/priorities")[1]["users"]
        assert 0 < user["weighted_seconds"] <= 3 * taken
        pool.check()
