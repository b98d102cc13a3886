"""Room for interactive jobs holds against cycles, handovers, reservations and preemption."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from scheduler.negotiation.planner.plan import Cause
from tests.scheduler.negotiation.planner.model import Model
from tests.scheduler.negotiation.planner.test_properties import fields, free, one_of

RESOURCES = ("cpus", "memory", "gpus")


def machine(pool, cpus, room, **terms):
    key = pool.machine(cpus, **terms)
    slot = pool.slots[key]
    kept = {name: min(amount, slot.total[name]) for name, amount in room.items() if name in slot.total}
    pool.slots[key] = replace(slot, room=kept if slot.partitionable or not kept else slot.total)


def queue(pool, name, jobs, interactive=False, **terms):
    marks = {"interactivejob": "true"} if interactive else {}
    return pool.queue(name, jobs, **{"requestgpus": "0", "owner": f'"{name}"'} | marks | terms)


def admitted(pool):
    """Each user's oldest interactive runs on slots with room, worked out without the planner."""
    runs = sorted((run for it in pool.slots.values() if it.room for run in it.runs), key=lambda run: run.id)
    counts, found = Counter(), []
    for run in runs:
        if "interactivejob" in pool.auto_clusters[run.auto_cluster].ad:
            counts[run.submitter] += 1
            if counts[run.submitter] <= pool.policy.room_jobs_per_owner:
                found.append(run)
    return found


def unused_room(pool, slot):
    inside = [run for run in admitted(pool) if run in slot.runs]
    return {
        name: max(0, slot.room.get(name, 0) - sum(run.resources.get(name, 0) for run in inside))
        for name in RESOURCES
    }


def check_room_stands_empty(pool):
    for slot in pool.slots.values():
        assert all(free(slot).get(name, 0) >= unused for name, unused in unused_room(pool, slot).items())


def check_no_job_that_fits_waits(pool):
    """A reservation may keep a job from the rest of a slot, but not from its room."""
    reserved = {it.slot for it in pool.planned.reservations}
    in_room = Counter(run.submitter for run in admitted(pool))
    for jobs in (it for it in pool.auto_clusters.values() if it.idle):
        may_enter = "interactivejob" in jobs.ad and in_room[jobs.submitter] < pool.policy.room_jobs_per_owner
        for slot in pool.slots.values():
            unused = unused_room(pool, slot)
            spare = {name: free(slot).get(name, 0) - (0 if may_enter else unused[name]) for name in RESOURCES}
            if slot.id in reserved:
                spare = unused if may_enter else dict.fromkeys(RESOURCES, 0)
            assert any(int(jobs.ad[f"request{name}"]) > spare[name] for name in RESOURCES)


MACHINES = fields(
    cpus=one_of(2, 4, 8),
    room=one_of({"cpus": 1, "memory": 1024}, {"cpus": 2, "memory": 1000, "gpus": 1}, {}),
    memory=one_of(4096, 65536),
    static=one_of(False, False, False, True),
    resources=one_of({}, {"gpus": 2}),
    rank=one_of("0", "TARGET.Colour"),
)
JOBS = fields(
    name=one_of("ann", "ben", "cy"),
    jobs=one_of(1, 3, 30),
    interactive=st.booleans(),
    cpus=one_of(1, 1, 1, 2, 4, 7),
    requestmemory=one_of("100", "1024", "3000"),
    requestgpus=one_of("0", "0", "1"),
    colour=one_of("1", "2"),
)
POLICIES = fields(
    room_jobs_per_owner=one_of(1, 2), preemption_requirements=one_of("", "true"), reserve_after=one_of(0, 600)
)


def test_on_any_pool_the_room_is_kept_and_no_job_waits_that_fits_what_it_may_use():
    reached = set()

    @seed(1)
    @settings(max_examples=60)
    @given(POLICIES, st.lists(MACHINES, min_size=1, max_size=3), st.data())
    def walk(policy, machines, data):
        pool = Model(**policy)
        for terms in machines:
            machine(pool, **terms)
        for _ in range(5):
            for jobs in data.draw(st.lists(JOBS, max_size=3), label="submissions"):
                queue(pool, **jobs)
            plan = pool.cycle()
            assert plan.refusals.keys() == {key for key, it in pool.auto_clusters.items() if it.idle}
            check_room_stands_empty(pool)
            check_no_job_that_fits_waits(pool)
            reached.update(refusal.cause for refusal in plan.refusals.values())
            pool.wait(400)
            if pool.runs:
                ended = data.draw(st.lists(one_of(*(run.id for run in pool.runs))), label="runs that end")
                pool.end(lambda run, ended=ended: run.id in ended)
                check_room_stands_empty(pool)

    walk()
    assert reached >= {Cause.INTERACTIVE_ROOM, Cause.OVER_ROOM, Cause.ROOM_LIMIT, Cause.PREEMPTING}


@pytest.fixture
def pool():
    pool = Model(reserve_after=0)
    machine(pool, 8, {"cpus": 2}, rank="TARGET.Favoured =?= true")
    return pool


def test_marking_a_whole_sweep_interactive_wins_one_place_in_the_room(pool):
    queue(pool, "ann", 100, interactive=True)
    pool.cycle()
    queue(pool, "ben", 1, interactive=True)
    pool.cycle()
    assert pool.usage == {"ann": 7, "ben": 1}


def test_a_reservation_for_a_wide_job_leaves_the_room_alone(pool):
    queue(pool, "stream", 100)
    pool.cycle()
    queue(pool, "wide", 1, cpus=6)
    assert pool.cycle().reservations
    queue(pool, "ann", 1, interactive=True, cpus=2)
    pool.cycle()
    assert pool.usage == {"stream": 6, "ann": 2}


def test_no_job_is_evicted_from_the_room_for_one_that_may_not_use_it(pool):
    queue(pool, "bulk", 6)
    pool.cycle()
    pool.wait(60)
    queue(pool, "ann", 1, interactive=True)
    pool.cycle()
    queue(pool, "urgent", 1, cpus=6, favoured="true")
    pool.cycle()
    pool.cycle()
    assert pool.usage == {"ann": 1, "urgent": 6}


def test_a_job_that_asks_for_all_that_is_free_gets_what_the_room_leaves(pool):
    queue(pool, "ann", 1, requestcpus="TARGET.Cpus")
    pool.cycle()
    assert pool.usage == {"ann": 6}
