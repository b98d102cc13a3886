"""The checker must be able to fail."""

import pytest
from django.db import transaction
from django.db.models import F

from scheduler.maintenance.invariants import violations
from scheduler.models import Event, Job, Run, State, Submission
from tests.support.fake_pool import SLEEPER


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda: Submission.objects.update(running=F("running") + 1), "counts 2 running, and has 1"),
        (lambda: Job.objects.update(run=None), "is running with no run"),
        (lambda: Job.objects.update(run=None), "its job does not know of it"),
        (lambda: Job.objects.filter(state=State.RUNNING).update(state=State.IDLE), "not told to stop"),
        (lambda: Run.objects.update(cpus=99), "too much"),
        (lambda: Event.objects.filter(kind="held").delete(), "changed state with no event"),
        (lambda: Job.objects.update(hold_reason=""), "lost the reason"),
        (lambda: Job.objects.update(submission=10**6), "not in its cluster's submission"),
        (lambda: Job.objects.update(owner=10**6), "does not belong to its cluster's owner"),
        (
            lambda: Job.objects.filter(run=None).update(state=State.IDLE, hold_code=None, auto_cluster=10**6),
            "an auto-cluster that",
        ),
        (lambda: Event.objects.filter(kind="matched").update(job=7), "a job that does not exist"),
        (lambda: Event.objects.update(cluster=7), "a cluster that does not exist"),
    ],
)
def test_damage_is_found(grid, damage, complaint):
    grid.join()
    grid.submit(f"{SLEEPER}queue 2")
    grid.act("hold", "1.1")
    grid.negotiate()
    with transaction.atomic():
        damage()
        assert complaint in "\n".join(violations())
        transaction.set_rollback(True)
