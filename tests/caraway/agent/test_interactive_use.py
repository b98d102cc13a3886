"""What keeps an interactive job from being ended as idle or abandoned."""

import asyncio
from types import SimpleNamespace

import pytest

from caraway.agent.runs import interactive
from caraway.agent.runs.live_run import Run
from caraway.protocol import Usage
from caraway.protocol.interactive import Interactive


@pytest.mark.parametrize(
    "busy_cpus, cpu_seconds, outcome", [(0.1, 30, "used"), (0.1, 1, "stopped"), (None, 60, "stopped")]
)
def test_computing_in_the_last_minute_counts_as_use(busy_cpus, cpu_seconds, outcome):
    plan = Interactive(use_seconds=0.001, abandon_seconds=1e-9, busy_cpus=busy_cpus)
    run = Run(SimpleNamespace(id=1), started_at=0)
    interactive.note_usage(run, plan, Usage(wall_seconds=600, user_cpu=600))
    interactive.note_usage(run, plan, Usage(wall_seconds=660, user_cpu=600, system_cpu=cpu_seconds))

    async def first_two_events():
        events = asyncio.Queue()
        outbox = SimpleNamespace(connected=True, used=lambda _: events.put_nowait("used"))
        watch = interactive.watch(run, plan, outbox, lambda: 0, lambda: events.put_nowait("stopped"))
        task = asyncio.create_task(watch)
        async with asyncio.timeout(30):
            found = [await events.get(), await events.get()]
        task.cancel()
        return found

    assert asyncio.run(first_two_events()) == [outcome, outcome]
