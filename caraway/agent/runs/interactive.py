"""The agent's part in interactive jobs: noticing use and abandonment, and keeping the files at any ending."""

import asyncio
import math
from collections.abc import Callable

from caraway.agent.outbox import Outbox
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.results import why_lost
from caraway.agent.supervisor.client import Exit
from caraway.clock import steady_time
from caraway.language.interactive import in_words
from caraway.protocol import Ending, Usage
from caraway.protocol.interactive import Interactive

TICK_SECONDS = 1.0


async def watch(
    run: Run, plan: Interactive, outbox: Outbox, terminal_count: Callable[[], int], stop: Callable[[], None]
) -> None:
    """Report the run's use, and stop it if it is abandoned. It goes on until it is cancelled."""
    reported_at = -math.inf
    attended_at = steady_time()
    while True:
        await asyncio.sleep(min(TICK_SECONDS, plan.use_seconds))
        now = steady_time()
        if (run.was_used or run.is_computing) and now - reported_at >= plan.use_seconds:
            run.was_used = False
            reported_at = now
            outbox.used(run.spec.id)
        can_be_entered = run.started_at is not None and not (run.suspended or run.outcome)
        if not (can_be_entered and outbox.connected) or run.is_computing or terminal_count():
            attended_at = now
        elif plan.abandon_seconds and now - attended_at >= plan.abandon_seconds and not run.stop_reason:
            run.end_reason = f"No terminal was attached to it for {in_words(plan.abandon_seconds)}."
            stop()


def note_usage(run: Run, plan: Interactive, usage: Usage) -> None:
    """Judge whether the run is computing, by the CPU time that it has used since it was last measured."""
    before, run.measured = run.measured, usage
    seconds = usage.wall_seconds - before.wall_seconds
    if plan.busy_cpus and seconds > 0:
        used = usage.user_cpu + usage.system_cpu - before.user_cpu - before.system_cpu
        run.is_computing = used >= plan.busy_cpus * seconds


def count_as_exit(run: Run, outcome: Exit) -> None:
    """Turn an interruption into an exit, so that what the user saved is sent like any job's outputs."""
    has_its_files = run.files is not None or run.spec.transfer is None
    if not outcome.interrupted or run.started_at is None or run.disk.overfilled or not has_its_files:
        return
    if outcome.out_of_memory:
        run.end_reason = f"It ran out of memory. It was given {run.spec.resources.memory_mb:,} MB."
    else:
        outcome.status = 0
        if run.stop_reason is not Ending.STOPPED:
            run.end_reason = f"{why_lost(run, outcome)}."
    outcome.interrupted = False
