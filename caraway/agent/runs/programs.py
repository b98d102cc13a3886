"""Starting a run's program or taking it over, and what goes on beside it until it has ended."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from caraway.agent.containers.enclosing import check_start
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.runs import apps, checkpoints, interactive, job_wrapper, outputs, standard_input
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.preparation import RunPreparer, has_to_fetch
from caraway.agent.runs.quick_calls import QuickCalls
from caraway.agent.runs.record import record_of
from caraway.agent.supervisor.client import Exit, Inherited, Launch
from caraway.agent.supervisor.launch import explain_exec_error
from caraway.clock import steady_time
from caraway.protocol import Usage

if TYPE_CHECKING:
    from caraway.agent.terminals.sessions import Terminals


class Programs:
    """Call its methods on the event loop."""

    def __init__(self, preparer: RunPreparer, terminals: Callable[[], "Terminals"]) -> None:
        self.terminals = terminals
        self.preparer = preparer
        self.supervisor = preparer.supervisor
        self.outbox = preparer.outbox
        self.inputs = standard_input.Inputs()
        self.quick_calls = QuickCalls()

    async def run(self, run: Run, inherited: Inherited | None, machine: str) -> Exit:
        """Start the program or take it over, and start it again after each checkpoint."""
        if inherited:
            outcome = await self._resume(run, inherited)
        else:
            prepare = partial(self.preparer.prepare, run, machine)
            if has_to_fetch(run.spec):
                launch = await asyncio.to_thread(prepare)
            else:
                launch = await self.quick_calls.run(prepare)
            outcome = await self._execute(run, launch)
        while checkpoints.was_taken(run, outcome):
            if await self.preparer.disk_watch.spoils_checkpoint(run):
                outcome.interrupted = True
                break
            taken = checkpoints.pause(run, outcome)
            await asyncio.to_thread(checkpoints.keep, run, taken, outcome.duration or 0, self.outbox)
            if run.stop_reason:
                return Exit(interrupted=True)
            self._progressed(run, Usage())
            outcome = await self._execute(run, await asyncio.to_thread(self.preparer.launch, run))
        return outcome

    async def _execute(self, run: Run, launch: Launch) -> Exit:
        """Start the run's program, and wait until all its processes are gone."""
        with contextlib.closing(launch):
            if run.stop_reason or run.disk.overfilled:
                raise GivenUp
            run.outcome = None
            launch.record = record_of(run)
            exited = self.supervisor.start(
                run.spec.id, launch, partial(self._started, run), partial(self._progressed, run)
            )
            kept, launch.kept_descriptors = launch.kept_descriptors, []
        launch.environment.clear()  # like the ads, it is of no more use, and a job may run for weeks
        launch.record = None
        if run.suspended:
            self.supervisor.suspend(run.spec.id)
        try:
            return await self._await_exit(run, exited, kept)
        except OSError as error:
            failure = await asyncio.to_thread(explain_exec_error, launch, error)
            raise job_wrapper.blame_exec_failure(run, failure) from error

    async def _resume(self, run: Run, inherited: Inherited) -> Exit:
        """Wait for a program that an earlier agent started."""
        self.supervisor.follow(run.spec.id, partial(self._progressed, run))
        if inherited.usage:
            self._progressed(run, inherited.usage)
        return await self._await_exit(run, inherited.exit, inherited.descriptors)

    async def _await_exit(self, run: Run, exited: asyncio.Future[Exit], kept: list[int]) -> Exit:
        """Do what goes on beside a run's program, until all its processes are gone."""
        if not run.spec.checkpointing:
            run.spec.environment = {}
        run.spec.job_ad = ""
        run.spec.machine_ad = ""
        if kept and not run.spec.terminal:
            self.inputs.add(run.spec.id, kept, partial(self.supervisor.close_descriptors, run.spec.id))
        streaming = None
        if run.files and run.files.plan.streamed:
            streaming = asyncio.create_task(outputs.stream(run.files, self.supervisor))
        readiness = asyncio.create_task(apps.report_when_ready(run, self.outbox)) if run.spec.app else None
        try:
            if run.spec.terminal:
                from caraway.agent.terminals import own_program

                await own_program.serve(self.terminals(), run, kept, exited)
            outcome = await exited
        finally:
            self.inputs.remove(run.spec.id)
            if readiness:
                readiness.cancel()
            if streaming:
                streaming.cancel()
        await self.preparer.private_folders.release(run)
        if run.settings.job_wrapper and not outcome.interrupted:
            await asyncio.to_thread(job_wrapper.check, run)
        if run.image and not outcome.interrupted:
            await asyncio.to_thread(check_start, run, outcome.status)
        return outcome

    def _progressed(self, run: Run, usage: Usage) -> None:
        self.outbox.progressed(run.spec.id, run.with_transfers(usage))
        if run.spec.interactive:
            interactive.note_usage(run, run.spec.interactive, usage)
        if run.disk.tally.kb:
            self.supervisor.amend(run.spec.id, disk_kb=run.disk.tally.kb)

    def _started(self, run: Run) -> None:
        if run.started_at is None:
            run.started_at = steady_time()
            self.outbox.started(run.spec.id, run.started_at, run.inputs)
