"""What shows only as the clock moves: long-run shares, reservations and retirement."""

import random
from collections import Counter

import pytest

from scheduler.negotiation.planner.snapshot import Group
from tests.scheduler.negotiation.planner.model import DAY, Model

HOUR, STEP = 3600, 900


def week(pool, hours):
    """Each user's mean cores over a week, with jobs of about so many hours."""
    chance, ends, used = random.Random(5), {}, Counter()
    for _ in range(7 * DAY // STEP):
        pool.cycle()
        for run in pool.runs:
            ends.setdefault(run.id, run.started + HOUR * hours[run.submitter] * chance.uniform(0.5, 1.5))
        used.update(pool.usage)
        pool.wait(STEP)
        pool.end(lambda run: ends[run.id] <= pool.now)
    return {name: cores * STEP / (7 * DAY) for name, cores in used.items()}


def test_a_week_gives_each_user_their_share_whatever_their_jobs_are_like():
    """Usage worsens priority, so four times the factor settles at half the cores, as in HTCondor."""
    pool = Model()
    for _ in range(4):
        pool.machine(28)
    pool.user("meek", factor=4000)
    for name, cpus in (("short", 1), ("long", 1), ("large", 4), ("meek", 1)):
        pool.queue(name, cpus=cpus)
    used = week(pool, {"short": 0.3, "long": 6, "large": 2, "meek": 1})
    assert used == pytest.approx({"short": 32, "long": 32, "large": 32, "meek": 16}, rel=0.05)


def test_a_week_gives_each_group_its_quota_and_its_part_of_the_surplus():
    quotas = {"ocean": 0.5, "ice": 0.25, "land": 0.25}
    pool = Model(*(Group(name, fraction=part, accept_surplus=True) for name, part in quotas.items()))
    for _ in range(3):
        pool.machine(32)
    for name, cpus in (("ocean.ann", 1), ("ocean.ben", 2), ("ice.cy", 1)):
        pool.queue(name, cpus=cpus)
    used = week(pool, {"ocean.ann": 0.3, "ocean.ben": 3, "ice.cy": 5})
    assert used == pytest.approx({"ocean.ann": 32, "ocean.ben": 32, "ice.cy": 32}, rel=0.05)


def stream(pool, minutes):
    """Two runs end each minute, oldest first. Yields each minute's plan."""
    for _ in range(minutes):
        pool.wait(60)
        oldest = sorted((run for run in pool.runs if run.weight == 1), key=lambda run: run.id)[:2]
        pool.end(oldest.__contains__)
        yield pool.cycle()


@pytest.fixture
def busy():
    pool = Model()
    pool.machine(8)
    pool.machine(8)
    pool.queue("stream")
    pool.cycle()
    pool.wait(HOUR)
    return pool


def test_a_large_job_gets_one_machine_reserved_after_ten_minutes_of_being_passed(busy):
    large = busy.queue("large", 1, cpus=8)
    plans = list(stream(busy, 25))
    reserved = [minute for minute, plan in enumerate(plans) if plan.reservations]
    assert reserved[0] == 10
    assert {(len(plans[at].reservations), plans[at].refusals[large].cause) for at in reserved} == {
        (1, "reserved")
    }
    assert busy.usage == {"large": 8, "stream": 8}


@pytest.mark.parametrize(
    ("groups", "policy", "ceiling", "large_user"),
    [
        pytest.param([Group("ice", quota=8)], {}, None, "ice.large", id="quota"),
        pytest.param([], {"limits": {"solver": 8}}, None, "ice.large", id="limit"),
        pytest.param([], {}, 8, "ice.stream", id="ceiling"),
    ],
)
def test_small_jobs_cannot_use_up_for_ever_what_a_large_job_needs(groups, policy, ceiling, large_user):
    pool = Model(*groups or [Group("ice", quota=99)], **policy)
    for _ in range(3):
        pool.machine(8)
    pool.user("ice.stream", ceiling=ceiling)
    small = pool.queue("ice.stream", concurrencylimits='"solver"')
    pool.cycle()
    pool.wait(HOUR)
    pool.queue(large_user, 1, cpus=6, priority=1, concurrencylimits='"solver:6"')
    causes = [plan.refusals[small].cause for plan in stream(pool, 16)]
    assert causes.index("yielding") == 11
    assert sorted(run.weight for run in pool.runs) == [1, 1, 6]


@pytest.mark.parametrize(
    ("job", "terms"),
    [
        pytest.param({"cpus": 9}, {}, id="no machine could hold it"),
        pytest.param({"cpus": 8, "requirements": "false"}, {}, id="no machine suits it"),
        pytest.param({"cpus": 8}, {"factor": 1e10}, id="its claim is the weaker"),
        pytest.param({"cpus": 8}, {"ceiling": 4}, id="it may not run"),
    ],
)
def test_nothing_is_reserved_for_a_job_when(busy, job, terms):
    busy.user("large", **terms)
    busy.queue("large", 1, **job)
    assert not any(plan.reservations for plan in stream(busy, 25))
    assert busy.usage == {"stream": 16}


def contested(policy=None, **machine):
    pool = Model(**policy or {})
    pool.machine(4, **machine)
    pool.user("bulk", factor=1e5)
    pool.queue("bulk", 4)
    pool.cycle()
    pool.queue("urgent", 1, cpus=2, favoured="true")
    return pool


BY_PRIORITY = {"preemption_requirements": "RemoteUserPrio > 2 * SubmitterUserPrio"}
BY_RANK = {"rank": "TARGET.Favoured =?= true"}


@pytest.mark.parametrize(
    ("policy", "machine", "evicted"),
    [
        pytest.param({}, {}, 0, id="by default"),
        pytest.param({}, BY_RANK, 2, id="by rank"),
        pytest.param(BY_PRIORITY, {}, 2, id="by priority"),
        pytest.param(BY_PRIORITY, {"rank": "TARGET.Favoured =!= true"}, 0, id="never against rank"),
        pytest.param({"preemption_requirements": "TotalJobRunTime > 60"}, {}, 0, id="condition is false"),
        pytest.param({"consider_preemption": False}, BY_RANK, 0, id="turned off"),
    ],
)
def test_as_few_runs_are_evicted_as_the_job_needs(policy, machine, evicted):
    pool = contested(policy, **machine)
    assert len(pool.cycle().evictions) == evicted
    pool.cycle()
    assert pool.usage["urgent"] == evicted


def test_a_victim_retires_until_its_time_to_vacate_begins():
    pool = contested(**BY_RANK, maxjobretirementtime="3600", machinemaxvacatetime="600")
    pool.wait(2999)
    plan = pool.cycle()
    assert (plan.evictions, [it.cause for it in plan.refusals.values()]) == ([], ["preempting"])
    pool.wait(1)
    assert len(pool.cycle().evictions) == 2
