"""What holds on any pool, through several cycles with runs ending and handing their slots on."""

from collections import Counter
from dataclasses import replace

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from scheduler.negotiation.planner.cycle import negotiate
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.planner.snapshot import ROOT, Availability, Group, Run
from tests.scheduler.negotiation.planner.model import Model

SLACK = 1e-5
LIMITS = {"": {}, "a": {"a": 1}, "a:2, b": {"a": 2, "b": 1}, "b:0.5": {"b": 0.5}}

GROUP_NAMES = ["a", "a.x", "a.y", "b", "a.x.z", "c"]  # each after its parent


def one_of(*values):
    """A value that is repeated is drawn more often, and a failure shrinks towards the first."""
    return st.sampled_from(values)


def fields(**strategies):
    return st.fixed_dictionaries(strategies)


QUOTAS = st.one_of(
    fields(), fields(quota=st.integers(0, 20)), fields(fraction=one_of(0, 0.1, 1 / 3, 0.5, 0.85, 1))
)
GROUP_FLAGS = fields(accept_surplus=st.booleans(), autoregroup=one_of(False, False, False, False, True))
POLICIES = fields(
    limits=fields(a=st.integers(0, 9), b=st.integers(1, 4)),
    allow_quota_oversubscription=st.booleans(),
    preemption_requirements=one_of("", "", "true"),
    reserve_after=one_of(0, 600),
)
MACHINES = fields(
    cpus=one_of(1, 2, 4, 8, 16),
    memory=one_of(1024, 4096, 65536),
    static=one_of(False, False, False, True),
    resources=one_of({}, {"gpus": 2}),
    rack=one_of("1", "2"),
    start=one_of("true", "true", "TARGET.Colour == 1"),
    rank=one_of("0", "0", "TARGET.Colour"),
)
AVAILABILITIES = one_of(*[Availability.OPEN] * 9, Availability.DRAINING)
USERS = fields(factor=one_of(1, 1000, 5000), floor=one_of(0, 0, 3), ceiling=one_of(None, None, 6))
JOBS = fields(
    jobs=st.integers(1, 30),
    cpus=one_of(1, 1, 1, 2, 4, 16),
    priority=st.integers(0, 1),
    requestmemory=one_of("128", "1024", "8192"),
    requestgpus=one_of("0", "0", "0", "1"),
    requirements=one_of("true", "true", "TARGET.Rack == 1"),
    colour=one_of("1", "2"),
    concurrencylimits=one_of('""', '""', *(f'"{text}"' for text in LIMITS)),
)


def draw_pool(data):
    groups = []
    for name in GROUP_NAMES[: data.draw(st.integers(0, len(GROUP_NAMES)), label="groups")]:
        terms = data.draw(QUOTAS, label=f"quota of {name}") | data.draw(GROUP_FLAGS, label=f"flags of {name}")
        groups.append(Group(name, name.rpartition(".")[0] or ROOT, **terms))
    pool = Model(*groups, **data.draw(POLICIES, label="policy"))
    machines = st.lists(st.tuples(MACHINES, AVAILABILITIES), min_size=1, max_size=6)
    for machine, availability in data.draw(machines, label="machines"):
        key = pool.machine(**machine)
        pool.slots[key] = replace(pool.slots[key], availability=availability)
    prefixes = one_of("", *(f"{group.name}." for group in groups))
    users = st.lists(st.tuples(prefixes, USERS), min_size=1, max_size=6)
    for number, (prefix, terms) in enumerate(data.draw(users, label="users")):
        pool.user(f"{prefix}user{number}", **terms)
    return pool


def free(slot):
    if slot.runs and not slot.partitionable:
        return dict.fromkeys(slot.total, 0)
    return {
        name: it - sum(run.resources.get(name, 0) for run in slot.runs) for name, it in slot.total.items()
    }


def suits(auto_cluster, slot, amounts):
    """Worked out here without the planner's matching."""
    return (
        (auto_cluster.ad["requirements"] == "true" or slot.ad["rack"] == "1")
        and (slot.ad["start"] == "true" or auto_cluster.ad["colour"] == "1")
        and all(
            int(auto_cluster.ad[f"request{name}"]) <= amounts.get(name, 0)
            for name in ("cpus", "memory", "gpus")
        )
    )


def limits_held(pool):
    held = Counter()
    for run in pool.runs:
        held.update(run.limits)
    return held


def held_under(pool, group, counted):
    inside = (it for it in pool.groups if f"{it.name}.".startswith(f"{group.name}.") and counted(it))
    names = {it.name for it in inside}
    return sum(used for name, used in pool.usage.items() if pool.submitters[name].group in names)


def may_take(pool, auto_cluster, weight):
    submitter, held = pool.submitters[auto_cluster.submitter], limits_held(pool)
    wanted = LIMITS[auto_cluster.ad["concurrencylimits"].strip('"')]
    above = [it for it in pool.groups if auto_cluster.submitter.startswith(f"{it.name}.")]
    regroups = any(it.autoregroup and it.name == submitter.group for it in above)
    within_quotas = all(
        it.accept_surplus or held_under(pool, it, bool) + weight <= pool.plan.shares[it.name].quota
        for it in above
    )
    return (
        all(held[name] + amount <= pool.policy.limits[name] for name, amount in wanted.items())
        and (submitter.ceiling is None or pool.usage[submitter.name] + weight <= submitter.ceiling)
        and (regroups or within_quotas)
    )


def check_bounds(pool):
    for slot in pool.slots.values():
        assert min(free(slot).values()) >= 0
        assert slot.partitionable or len(slot.runs) <= 1
        assert slot.availability == Availability.OPEN or not slot.runs
        assert all(suits(pool.auto_clusters[run.auto_cluster], slot, run.resources) for run in slot.runs)
    assert all(held <= pool.policy.limits[name] for name, held in limits_held(pool).items())
    assert all(it.ceiling is None or pool.usage[name] <= it.ceiling for name, it in pool.submitters.items())
    for group in pool.groups:
        held = held_under(pool, group, lambda it: not it.autoregroup)
        assert group.accept_surplus or held <= pool.plan.shares[group.name].quota + SLACK


def check_nothing_is_wasted(pool):
    """A reservation keeps room in its slot, and a large job's part of each quota and limit."""
    reservations, slots = pool.planned.reservations, dict(pool.slots)
    for it in reservations:
        if not it.preempting:
            auto_cluster, slot = pool.auto_clusters[it.auto_cluster], pool.slots[it.slot]
            limits = LIMITS[auto_cluster.ad["concurrencylimits"].strip('"')]
            promised = Run(
                0, auto_cluster.id, auto_cluster.submitter, {}, int(auto_cluster.ad["requestcpus"]), limits
            )
            pool.slots[it.slot] = replace(slot, runs=[*slot.runs, promised])
    reserved = {it.slot for it in reservations}
    for slot in pool.slots.values():
        if slot.availability == Availability.OPEN and slot.id not in reserved:
            for auto_cluster in pool.auto_clusters.values():
                weight = int(auto_cluster.ad["requestcpus"]) if slot.partitionable else slot.total["cpus"]
                assert not (
                    auto_cluster.idle
                    and suits(auto_cluster, slot, free(slot))
                    and may_take(pool, auto_cluster, weight)
                )
    pool.slots = slots


def cycle_and_check(pool):
    plan = pool.cycle()
    assert plan == negotiate(pool.planned)
    assert plan.refusals.keys() == {key for key, it in pool.auto_clusters.items() if it.idle}
    check_bounds(pool)
    check_nothing_is_wasted(pool)
    return plan


def test_any_pools_plans_repeat_keep_every_bound_and_waste_nothing():
    reached = set()

    @seed(1)
    @settings(max_examples=80)
    @given(st.data())
    def walk(data):
        pool = draw_pool(data)
        submissions = st.lists(st.tuples(one_of(*pool.submitters), JOBS), max_size=3)
        for _ in range(6):
            for submitter, jobs in data.draw(submissions, label="submissions"):
                pool.queue(submitter, **jobs)
            plan = cycle_and_check(pool)
            reached.update(refusal.cause for refusal in plan.refusals.values())
            reached.update(part for part in ("matches", "evictions", "reservations") if getattr(plan, part))
            pool.wait(400)
            if pool.runs:
                ended = data.draw(st.lists(one_of(*(run.id for run in pool.runs))), label="runs that end")
                pool.end(lambda run, ended=ended: run.id in ended)
                check_bounds(pool)

    walk()
    assert reached >= {"matches", "evictions", "reservations", Cause.LIMIT, Cause.QUOTA, Cause.CEILING}
