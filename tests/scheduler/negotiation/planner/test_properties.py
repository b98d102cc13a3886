"""What holds on any pool, through several cycles with runs ending and handing their slots on."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from scheduler.negotiation.planner.cycle import negotiate
from scheduler.negotiation.planner.snapshot import ROOT, Availability, Group, Run
from tests.scheduler.negotiation.planner.model import Model

SLACK = 1e-5
LIMITS = {"": {}, "a": {"a": 1}, "a:2, b": {"a": 2, "b": 1}, "b:0.5": {"b": 0.5}}


def random_pool(rng):
    groups = []
    for name in ["a", "a.x", "a.y", "b", "a.x.z", "c"][: rng.randint(0, 6)]:
        quota = rng.choice([{"quota": rng.randint(0, 20)}, {"fraction": rng.random()}, {}])
        flags = {"accept_surplus": rng.random() < 0.4, "autoregroup": rng.random() < 0.15}
        groups.append(Group(name, name.rpartition(".")[0] or ROOT, **quota, **flags))
    pool = Model(
        *groups,
        limits={"a": rng.randint(0, 9), "b": rng.randint(1, 4)},
        allow_quota_oversubscription=rng.random() < 0.5,
        preemption_requirements=rng.choice(["", "", "true"]),
        reserve_after=rng.choice([0, 600]),
    )
    for _ in range(rng.randint(1, 6)):
        key = pool.machine(
            rng.choice([1, 2, 4, 8, 16]),
            rng.choice([1024, 4096, 65536]),
            static=rng.random() < 0.25,
            resources=rng.choice([{}, {"gpus": 2}]),
            rack=rng.choice("12"),
            start=rng.choice(["true", "true", "TARGET.Colour == 1"]),
            rank=rng.choice(["0", "0", "TARGET.Colour"]),
        )
        if rng.random() < 0.1:
            pool.slots[key] = replace(pool.slots[key], availability=Availability.DRAINING)
    for number in range(rng.randint(1, 6)):
        pool.user(
            rng.choice(["", *(f"{group.name}." for group in groups)]) + f"user{number}",
            factor=rng.choice([1, 1000, 5000]),
            floor=rng.choice([0, 0, 3]),
            ceiling=rng.choice([None, None, 6]),
        )
    return pool


def add_jobs(pool, rng):
    pool.queue(
        rng.choice(list(pool.submitters)),
        rng.randint(1, 30),
        cpus=rng.choice([1, 1, 1, 2, 4, 16]),
        priority=rng.randint(0, 1),
        requestmemory=rng.choice(["128", "1024", "8192"]),
        requestgpus=rng.choice("0001"),
        requirements=rng.choice(["true", "true", "TARGET.Rack == 1"]),
        colour=rng.choice("12"),
        concurrencylimits=f'"{rng.choice(["", "", *LIMITS])}"',
    )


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


@pytest.mark.parametrize("seed", range(10))
def test_any_pools_plans_repeat_keep_every_bound_and_waste_nothing(seed):
    rng = random.Random(seed)
    for _ in range(15):
        pool = random_pool(rng)
        for _ in range(6):
            for _ in range(rng.randint(0, 3)):
                add_jobs(pool, rng)
            plan = pool.cycle()
            assert plan == negotiate(pool.planned)
            assert plan.refusals.keys() == {
                key for key, auto_cluster in pool.auto_clusters.items() if auto_cluster.idle
            }
            check_bounds(pool)
            check_nothing_is_wasted(pool)
            pool.wait(400)
            pool.end(lambda run: rng.random() < 0.3)
            check_bounds(pool)
