"""A DAG's controller has no process to put off, so it must never be left with a deadline."""

import pytest

from caraway.errors import BadInput


def test_a_dag_cannot_be_deferred(flow):
    with pytest.raises(BadInput, match="Defer its first nodes"):
        flow.accept("JOB A step.sub", append=["deferral_time = CurrentTime + 600"])


def test_a_controller_that_was_given_a_time_ends_with_no_deadline(flow):
    flow.submit("JOB A step.sub")
    flow.act("hold")
    flow.act("release", attributes={"DeferralTime": "time() + 600"})
    assert flow.grid.job(flow.controller).deadline is None
    flow.finish("A")
    assert flow.dag.exit_code == 0
