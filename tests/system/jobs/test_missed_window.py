"""The server keeps a deferred job's time, though no machine is left to notice it."""

import re
import time

import psutil
import pytest

from benchmarks.pools import until
from tests.support.commands import HELD, read

pytestmark = [
    pytest.mark.long,
    pytest.mark.once("tests/scheduler/policy repeats the queries"),
]

DEFERRED = """executable = /bin/sleep
arguments = 1m
should_transfer_files = NO
deferral_time = (CurrentTime + 60)
deferral_window = 30
queue
"""


@pytest.mark.config("NUM_CPUS = 1")
def test_a_deferred_job_is_held_once_its_window_closes_with_the_only_agent_stopped(pool, work):
    job = pool.submit(DEFERRED, work)
    queued, due = map(int, read(pool, job, "QDate", "DeferralTime"))
    assert due == queued + 60

    agent = psutil.Process(int(next(pool.home.glob("*/agent/agent.pid")).read_text()))
    agent.suspend()  # `caraway up` would start another in place of one that ended
    try:
        until(lambda: read(pool, job, "JobStatus") == [HELD], 150, 2)
        code, held_at, starts, reason = read(
            pool, job, "HoldReasonCode", "EnteredCurrentStatus", "NumJobStarts", "HoldReason"
        )
    finally:
        agent.resume()

    assert (code, starts) == ("20", "0")
    assert int(held_at) >= due + 30
    times = [time.strftime("%H:%M:%S", time.localtime(at)) for at in (due, due + 30)]
    assert re.findall(r"\d\d:\d\d:\d\d", reason) == times
