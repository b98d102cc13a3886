"""HTCondor's shares, from the same configuration."""

import pytest

from scheduler.negotiation.planner.snapshot import Group
from tests.scheduler.negotiation.planner.model import DAY, Model


def lending(name, parent="<none>", **quota):
    return Group(name, parent, accept_surplus=True, **quota)


def test_usage_has_a_half_life_and_a_newcomer_is_owed_the_inverse():
    pool = Model()
    pool.machine(40)
    pool.queue("old", 40)
    pool.cycle()
    pool.wait(DAY)
    assert pool.submitters["old"].priority == pytest.approx(20250)
    pool.end(lambda run: True)
    pool.wait(DAY)
    assert pool.submitters["old"].real_priority == pytest.approx(10.125)

    pool.machine(45)
    pool.queue("old")
    pool.queue("new")
    pool.cycle()
    assert pool.usage == {"old": 4, "new": 81}


@pytest.mark.parametrize(
    ("terms", "shares"),
    [
        pytest.param({}, (6, 6), id="equals"),
        pytest.param({"factor": 3000}, (3, 9), id="three times the factor, a third of the share"),
        pytest.param({"factor": 1e10}, (0, 12), id="a nice user gets nothing that another wants"),
        pytest.param({"factor": 1e10, "floor": 5}, (5, 7), id="a floor is served first"),
        pytest.param({"factor": 1, "ceiling": 2}, (2, 10), id="a ceiling caps"),
    ],
)
def test_two_users_share_twelve_cores_by_their_terms(terms, shares):
    pool = Model()
    pool.machine(12)
    pool.user("ann", **terms)
    pool.queue("ann")
    pool.queue("ben")
    pool.cycle()
    assert (pool.usage["ann"], pool.usage["ben"]) == shares


GROUP_CASES = {
    "a fraction is of the parent, and what nobody is owed stays free": (
        16,
        [
            Group("ocean", fraction=0.5),
            Group("ocean.deep", "ocean", fraction=0.75),
            Group("ocean.coast", "ocean", fraction=0.25),
            Group("ice", fraction=0.25),
        ],
        {"ocean.deep": (99, 6), "ocean.coast": (99, 2), "ice": (99, 4)},
    ),
    "surplus is split by quota": (
        12,
        [lending("ocean", quota=4), lending("ice", quota=2), lending("land", quota=6)],
        {"ocean": (99, 8), "ice": (99, 4)},
    ),
    "a parent that declines surplus caps its subgroups": (
        12,
        [
            Group("ocean", quota=6),
            lending("ocean.deep", "ocean", quota=2),
            Group("ocean.coast", "ocean", quota=4),
        ],
        {"ocean.deep": (99, 5), "ocean.coast": (1, 1)},
    ),
    "static quotas are taken before fractions": (
        20,
        [Group("ocean", quota=4), Group("ice", fraction=0.5)],
        {"ocean": (99, 4), "ice": (99, 8)},
    ),
    "fractions past 1 are scaled down": (
        12,
        [Group("ocean", fraction=1), Group("ice", fraction=0.5)],
        {"ocean": (99, 8), "ice": (99, 4)},
    ),
    "groups with no quota split evenly what the others leave": (
        12,
        [lending("ocean", quota=12), lending("ice"), lending("land")],
        {"ocean": (4, 4), "ice": (99, 4), "land": (99, 4)},
    ),
    "regrouping goes by user priority, not by quota": (
        100,
        [Group("A1", fraction=0.09, autoregroup=True), Group("A2", fraction=0.01, autoregroup=True)],
        {"A1": (999, 50), "A2": (999, 50)},
    ),
}


@pytest.mark.parametrize(("cpus", "groups", "jobs"), GROUP_CASES.values(), ids=GROUP_CASES)
def test_groups_share_a_pool_by_their_quotas(cpus, groups, jobs):
    pool = Model(*groups)
    pool.machine(cpus)
    for group, (waiting, _) in jobs.items():
        pool.queue(f"{group}.user", waiting)
    pool.cycle()
    assert pool.usage == {f"{group}.user": started for group, (_, started) in jobs.items()}


@pytest.mark.parametrize(("allowed", "shares"), [(True, [2, 10]), (False, [6, 6])])
def test_static_quotas_past_the_pool_shrink_only_if_told_to(allowed, shares):
    pool = Model(Group("ocean", quota=10), Group("ice", quota=10), allow_quota_oversubscription=allowed)
    pool.machine(12)
    pool.queue("ocean.user")
    pool.queue("ice.user")
    pool.cycle()
    assert sorted(pool.usage.values()) == shares


def test_a_regrouping_group_gets_everything_once_the_other_runs_out():
    pool = Model(Group("A1", fraction=0.09, autoregroup=True), Group("A2", fraction=0.01, autoregroup=True))
    pool.machine(100)
    pool.queue("A2.user", 100)
    pool.cycle()
    pool.queue("A1.user", 100)
    assert not pool.cycle().evictions
    assert pool.usage == {"A2.user": 100}
    pool.end(lambda run: True)
    pool.cycle()
    assert pool.usage == {"A1.user": 100}


def test_quotas_and_usage_are_in_slot_weight():
    pool = Model(Group("ocean", quota=12))
    pool.machine(16, resources={"gpus": 4}, slotweight="Cpus + 4 * GPUs")
    auto_cluster = pool.queue("ocean.user", requestgpus="1")
    plan = pool.cycle()
    assert [match.weight for match in plan.matches] == [5, 5]
    assert plan.refusals[auto_cluster].cause == "quota"


@pytest.mark.parametrize(
    ("limits", "started"),
    [
        pytest.param("Solver", 4, id="by name, in any case"),
        pytest.param("solver:1.5", 2, id="with a weight"),
        pytest.param("solver, licence.a", 3, id="all or nothing"),
        pytest.param("licence.b", 1, id="its own size beats its set's"),
        pytest.param("other", 7, id="the default"),
    ],
)
def test_no_more_jobs_start_than_their_concurrency_limits_allow(limits, started):
    pool = Model(limits={"solver": 4, "licence.b": 1}, limit_set_defaults={"licence": 3}, limit_default=7)
    pool.machine(20)
    pool.queue("ann", concurrencylimits=f'"{limits}"')
    assert len(pool.cycle().matches) == started
