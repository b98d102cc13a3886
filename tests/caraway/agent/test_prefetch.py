"""The agent's prefetch queues."""

import asyncio

from caraway.agent.runs.prefetch import PrefetchQueues
from caraway.protocol import RunSpec


def spec(run, patience=600, slot_index=1):
    return RunSpec(id=run, job=f"1.{run}", slot_index=slot_index, patience_seconds=patience)


def with_queues(steps):
    """What was begun, and what was given back."""
    begun, returned = [], []
    asyncio.run(steps(PrefetchQueues(lambda it: begun.append(it.id), returned.append)))
    return begun, returned


def test_a_slots_runs_begin_in_order_and_only_those_that_wait_can_be_recalled():
    async def steps(queues):
        for each in (spec(1, 0), spec(2), spec(3), spec(4), spec(5, slot_index=2), spec(6)):
            queues.admit(each)
        queues.vacate(spec(1))
        queues.recall([2, 3, 5])
        queues.vacate(spec(2))

    assert with_queues(steps) == ([1, 5, 2, 4], [3])


def test_a_run_that_waits_too_long_is_given_back():
    async def steps(queues):
        queues.admit(spec(1, 0))
        queues.admit(spec(2, 0.01))
        async with asyncio.timeout(30):
            while queues.waiting:
                await asyncio.sleep(0.01)
        queues.vacate(spec(1))

    assert with_queues(steps) == ([1], [2])


def test_the_end_of_a_run_that_was_given_up_does_not_free_the_slot():
    async def steps(queues):
        for each in (spec(1, 0), spec(2, 0), spec(3)):
            queues.admit(each)
        queues.vacate(spec(1))

    assert with_queues(steps) == ([1, 2], [])
