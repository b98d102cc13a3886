"""Jobs so short that others are prefetched behind them, on a real agent."""

from collections import Counter

import pytest

from benchmarks.pools import until
from scheduler.operations.actions import CHUNK
from tests.support.commands import RUNNING, events, lines_of, statuses, submit

ALONE = "mkdir busy.$_CONDOR_SLOT || echo $1 >> overlapped; echo $1 >> ran; {}; rmdir busy.$_CONDOR_SLOT"


@pytest.mark.config("NUM_CPUS = 2")
def test_each_runs_once_and_alone_in_its_slot_and_none_is_stuck_behind_a_long_one(pool, work):
    body = ALONE.format("while [ $1 = 100 -a ! -e go ]; do sleep 0.1; done")
    cluster = submit(pool, work, body, "arguments = $(Process)", count=400)
    until(lambda: statuses(pool, cluster) == [RUNNING], 120)
    (work / "go").touch()
    pool.run("condor_wait", "job.log", cwd=work)
    assert sorted(map(int, lines_of(work / "ran"))) == list(range(400))
    assert lines_of(work / "overlapped") == []
    assert Counter(events(work, "000", "001", "004", "005")) == dict.fromkeys(("000", "001", "005"), 400)
    assert pool.rows("condor_history", cluster, "-af", "NumJobStarts", "NumJobMatches") == ["1 1"] * 400


@pytest.mark.config("NUM_CPUS = 4\nLINED_LIMIT = 1")
def test_a_limit_holds_and_a_hold_reaches_prefetched_jobs(pool, work):
    count = CHUNK  # between two of a hold's transactions, a job of the later one may get the slot
    body = (
        f"mkdir busy || echo $1 >> overlapped; echo $1 >> ran; rmdir busy; [ $1 != {count - 1} ] || sleep 999"
    )
    cluster = submit(pool, work, body, "arguments = $(Process)", "concurrency_limits = lined", count=count)
    until(lambda: len(lines_of(work / "ran")) > 100)
    assert lines_of(work / "overlapped") == []
    pool.run("condor_hold", cluster)
    until(lambda: not pool.rows("condor_status", "-constraint", 'State != "Unclaimed"', "-af", "Name"))
    ran = lines_of(work / "ran")
    started = ("-constraint", f"ClusterId == {cluster} && NumJobStarts > 0", "-af", "ProcId")
    until(lambda: set(ran) <= {*pool.rows("condor_q", *started), *pool.rows("condor_history", *started)})
    assert lines_of(work / "ran") == ran and len(set(ran)) == len(ran)
    assert len(pool.rows("condor_q", *started)) <= 1  # only the one that had the slot will run again
