"""Expressions that would take a process down: refused on each way in, and held where one is stored."""

import pytest

from caraway.errors import BadInput
from caraway.language.values import quote
from caraway.protocol import Ending
from scheduler.execution import slot_ads
from scheduler.jobs.selection import Selection
from scheduler.models import Cluster, Job, State
from scheduler.operations import actions
from tests.support.fake_pool import SLEEPER

GROWING = {"A0": quote('"x')} | {f"A{n + 1}": f'string(split(A{n}, "|"))' for n in range(34)}
NESTED = "size(" + "string(split(" * 20 + '"\\"x"' + ', "|"))' * 20 + ") > 0"


def stored(grid, attributes):
    """A job as a release without the check would have queued it."""
    cluster = grid.submit().cluster
    Cluster.objects.filter(id=cluster.id).update(ad=cluster.ad | GROWING | attributes)
    Job.objects.filter(cluster=cluster).update(auto_cluster=None, has_policy=True)
    return f"{cluster.id}.0"


def test_a_value_that_grows_from_line_to_line_is_refused_at_submission(grid):
    lines = "".join(f"+{name} = {text}\n" for name, text in GROWING.items())
    with pytest.raises(BadInput, match="could build a value"):
        grid.submit(f"{SLEEPER}{lines}requirements = size(A34) > 0\nqueue")


@pytest.mark.parametrize("way_in", [
    lambda grid: grid.act("edit", "1.0", attributes=GROWING),
    lambda grid: actions.act(grid.owner, actions.Request(actions.Action.HOLD), Selection(constraint=NESTED)),
    lambda grid: slot_ads.query(slot_ads.slot_ads(), "", [NESTED]),
    lambda grid: grid.configure(f"START = {NESTED}"),
    lambda grid: grid.configure(f"SYSTEM_PERIODIC_HOLD = {NESTED}"),
    lambda grid: grid.submit(f"{SLEEPER}arguments = $EVAL({NESTED})\nqueue"),
], ids=["edit", "constraint", "projection", "setting", "site rule", "macro"])  # fmt: skip
def test_a_growing_value_is_refused_on_every_other_way_in(grid, way_in):
    grid.submit()
    with pytest.raises(BadInput, match="could build a value"):
        way_in(grid)


@pytest.mark.parametrize("attributes", [
    {"Requirements": "size(A34) > 0"},
    {"Rank": 'split("a b").field'},
    {"RequestMemory": "size(A34)"},
    {"PeriodicRemove": "size(A34) > 0"},
    {"OnExitRemove": "size(A34) > 0"},
    {"Args": "A34", "Arguments": "A34"},
], ids=lambda attributes: next(iter(attributes)))  # fmt: skip
def test_a_stored_job_that_is_unsafe_is_held_and_others_run(grid, attributes):
    agent = grid.join()
    unsafe, sound = stored(grid, attributes), stored(grid, {})
    grid.sweep()
    grid.negotiate()
    if run := grid.job(unsafe).run:
        failure = agent.runs[run.id].failure
        grid.finish(unsafe, **({"ending": Ending.FAILED, "failure": failure} if failure else {}))
    assert grid.job(unsafe).state == State.HELD
    assert "is not safe to evaluate" in grid.job(unsafe).hold_reason
    assert grid.job(sound).state == State.RUNNING
    assert grid.act("remove", unsafe).state == State.REMOVED


def test_a_stored_job_that_is_unsafe_runs_once_it_is_corrected(grid):
    grid.join()
    label = stored(grid, {"Requirements": "size(A34) > 0"})
    grid.negotiate()
    grid.act("release", label, attributes=dict.fromkeys(GROWING, '"x"'))
    grid.negotiate()
    assert grid.job(label).state == State.RUNNING


def test_a_site_rule_holds_only_the_job_whose_attribute_makes_it_unsafe(grid):
    grid.configure("SYSTEM_PERIODIC_REMOVE = size(Label) > 5")
    unsafe, sound = stored(grid, {"Label": "A34"}), stored(grid, {"Label": '"ok"'})
    grid.sweep()
    assert [grid.job(label).state for label in (unsafe, sound)] == [State.HELD, State.IDLE]
