"""Every action on a job in every situation, against the model in tests/support/action_model.py."""

import pytest
from django.db import transaction

from scheduler.maintenance.invariants import violations
from tests.support import action_model
from tests.support.fake_pool import SLEEPER

# For each situation, the job's submit commands, and what then happens to it while it runs
WAYS_THERE = {
    "running": ("", None),
    "idle": ("", "vacate"),
    "suspended": ("", "suspend"),
    "held by its user": ("", "hold"),
    "removed": ("", "remove"),
    "held": ("on_exit_hold = true", "exit"),
    "completed": ("leave_in_queue = true", "exit"),
    "in history": ("", "exit"),
}


@pytest.mark.parametrize("situation", WAYS_THERE)
def test_an_action_is_done_with_its_event_or_is_refused_and_changes_nothing(grid, situation):
    commands, step = WAYS_THERE[situation]
    grid.join()
    grid.submit(f"{SLEEPER}{commands}\nqueue")
    grid.negotiate()
    if step == "exit":
        grid.finish("1.0")
    elif step:
        grid.act(step, "1.0")
    job = grid.job("1.0")
    assert action_model.situation(job) == situation
    for action in action_model.ACTIONS:
        with transaction.atomic():
            if action_model.check_action(action, job):
                assert violations() == [], action
            transaction.set_rollback(True)
