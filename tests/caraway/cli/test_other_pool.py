"""A command that is aimed at another pool does nothing to this one."""

import pytest

from tests.support.commands import HELD, HELD_JOB


@pytest.mark.parametrize("command", [("condor_rm", "-all"), ("condor_q",), ("condor_off", "-all")])
def test_pool_must_name_this_pool(pool, work, command):
    cluster = pool.submit(f"{HELD_JOB}queue", work)
    refused = pool.run(*command, "-pool", "cm.example.org:9618", check=False)
    assert refused.returncode == 1
    assert "is not the pool that you are signed in to" in refused.stderr
    assert pool.rows("condor_q", "-pool", "localhost:9618", cluster, "-af", "JobStatus") == [HELD]
