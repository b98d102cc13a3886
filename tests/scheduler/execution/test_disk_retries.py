"""A job that filled the scratch disk asks for more if it has said how much, and is otherwise held."""

import re

import pytest
from pytest import param

from caraway.errors import BadInput
from caraway.protocol import Ended, Ending, Usage
from scheduler.execution.user_logs import whole_log
from scheduler.models import Cluster, State
from scheduler.negotiation.cycle import run_cycle
from tests.support.fake_pool import SLEEPER

MB = 1024


def fill(grid, used_mb):
    run_cycle()
    agent = grid.agents["node1"]
    agent.listen()
    fields = {
        "duration": 1,
        "signal": 9,
        "usage": Usage(peak_disk_kb=used_mb * MB),
        "note": "It took too much.",
    }
    agent.report(Ended(run=grid.job("1.0").run_id, ending=Ending.OUT_OF_DISK, **fields))
    return grid.job("1.0")


@pytest.mark.parametrize(("lines", "requests"), [
    param("", [], id="no sizes"),
    param("retry_request_disk = 40M, 102400", [40, 100], id="a list"),
    param("retry_request_disk = 12M, 40M", [40], id="a size that is known to be too little"),
    param("retry_request_disk_increase = 20M\nretry_request_disk_max = 60M", [30, 50, 60], id="steps"),
    param("retry_request_disk_increase = RequestDisk * 4\nretry_request_disk_max = 160M", [40, 160],
          id="a rule"),
])  # fmt: skip
def test_it_runs_with_each_of_its_sizes_and_is_then_held(grid, lines, requests):
    grid.join()
    grid.submit(f"{SLEEPER}request_disk = 10M\nlog = job.log\nmax_retries = 0\n{lines}\nqueue")
    Cluster.objects.update(logged=True)
    given = 10
    for request in requests:
        job = fill(grid, given + 5)
        assert (job.state, grid.value("1.0", "RequestDisk")) == (State.IDLE, request * MB)
        given = request
    job = fill(grid, given + 5)
    assert (job.state, job.hold_code, job.hold_subcode) == (State.HELD, 34, 104)
    assert job.hold_reason == "It took too much. Raise request_disk, and release it."
    assert re.findall(r"^(004|012) ", whole_log(job)[1], re.M) == ["004"] * (len(requests) + 1) + ["012"]


@pytest.mark.parametrize("line", ["retry_request_disk = 4G, 2G", 'retry_request_disk = "lots"'])
def test_sizes_that_could_not_help_are_refused(grid, line):
    with pytest.raises(BadInput, match="retry_request_disk"):
        grid.submit(f"{SLEEPER}{line}\nqueue")
