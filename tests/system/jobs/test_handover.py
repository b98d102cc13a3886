"""One group runs out of jobs while another waits: no slot may stay claimed for nobody."""

from collections import Counter

import pytest

from benchmarks.handover import TWO_GROUPS
from benchmarks.pools import until


def sleepers(pool, work, group, count, time):
    lines = ["executable = /bin/sleep", f"arguments = {time}", f'+AccountingGroup = "{group}.user"']
    return pool.submit("\n".join([*lines, "should_transfer_files = NO", f"queue {count}"]), work)


@pytest.mark.config(f"NUM_CPUS = 100\n{TWO_GROUPS}")
def test_all_of_a_hundred_cores_pass_to_the_group_that_still_has_jobs(pool, work):
    def claims():
        """Who holds the claimed slots. Each must have a job, whenever it is looked at."""
        claimed = ("-constraint", 'State == "Claimed"', "-af", "JobId", "AccountingGroup")
        rows = [row.split() for row in pool.rows("condor_status", *claimed)]
        assert len({job for job, _ in rows} - {"undefined"}) == len(rows) <= 100
        return Counter(submitter.partition("@")[0] for _, submitter in rows)

    def left(cluster):
        claims()
        return len(pool.rows("condor_q", cluster, "-af", "ProcId"))

    short = sleepers(pool, work, "A2", 1000, 2)
    until(lambda: left(short) <= 500, 180)
    pool.check()
    until(lambda: left(short) <= 200, 180)
    long = sleepers(pool, work, "A1", 100, "1d")
    pool.check()
    until(lambda: left(short) == 0, 180)

    until(lambda: pool.rows("condor_q", long, "-af", "JobStatus") == ["2"] * 100)
    assert claims() == {"A1.user": 100}
    assert pool.rows("condor_history", short, "-af", "ExitCode", "NumJobStarts") == ["0 1"] * 1000
    priorities = pool.api("GET", "/priorities")[1]
    assert {it["name"]: it["in_use"] for it in priorities["users"]} == {"A1.user": 100, "A2.user": 0}
    assert {it["name"]: it["used"] for it in priorities["groups"]} == {"A1": 100, "A2": 0, "<none>": 100}

    pool.run("condor_rm", "-all")
    until(lambda: not claims())
    # A slot is Preempting, and still has its core, until its job has gone.
    until(lambda: pool.rows("condor_status", "-af", "Cpus") == ["100"])
