"""Going through the jobs in batches, for a constraint that SQL cannot decide."""

import pytest

from scheduler.jobs import queries
from scheduler.jobs.selection import Selection, candidates
from scheduler.models import Job
from tests.support.fake_pool import SLEEPER


@pytest.mark.parametrize(
    ("may_grow", "quick_seconds", "sizes"),
    [(True, 60, [4, 16, 10]), (True, 0, [4] * 7 + [2]), (False, 60, [4] * 7 + [2])],
)
def test_only_a_quick_scan_takes_larger_batches(grid, monkeypatch, may_grow, quick_seconds, sizes):
    monkeypatch.setattr(queries, "BATCH", 4)
    monkeypatch.setattr(queries, "QUICK_SECONDS", quick_seconds)
    for size in range(3):
        grid.submit(f"{SLEEPER}+Size = {size}\n+Half = $(Process) % 2\nqueue 10")
    selection = Selection(constraint="Half == 1 || Size == 2")
    batches = list(queries.scan(None, selection, Job.objects.all(), ["Size"], may_grow=may_grow))
    assert [batch.scanned for batch in batches] == sizes
    assert [size for batch in batches for size in batch.values[0]] == [0] * 5 + [1] * 5 + [2] * 10


@pytest.mark.parametrize("constraint", ["Pin == {}", "HoldReasonCode == {}"])
def test_a_scan_does_not_reveal_the_hidden_attributes_of_other_users_jobs(grid, outsider, constraint):
    """A scan shows its cursor, and how many jobs it has read."""
    grid.submit(f"{SLEEPER}hold = true\n+Pin = 1$(Process)\nqueue 6")
    right, wrong = (candidates(Selection(constraint=constraint.format(it)), outsider) for it in (15, 99))
    assert list(right) == list(wrong)
