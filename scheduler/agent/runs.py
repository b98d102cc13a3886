"""The life of a run on this machine: prepare, start, wait, report, clean up."""

import asyncio
import logging
import signal
from dataclasses import dataclass

from scheduler.agent import scratch
from scheduler.agent.accounts import AccountBook
from scheduler.agent.failures import HoldCode, RunFailure, failing_as
from scheduler.agent.keeper_client import Exit, KeeperClient, Launch
from scheduler.agent.launch import explain_exec_error, open_launch
from scheduler.agent.outbox import Outbox
from scheduler.agent.processes import steady_time
from scheduler.protocol import Ended, Ending, Orders, RunSpec

logger = logging.getLogger(__name__)

REMEMBERED_RUNS = 4096  # so that a repeated order to start one does nothing


@dataclass
class Run:
    spec: RunSpec
    folder: str | None = None
    started_at: float | None = None
    cut_short: Ending | None = None
    suspended: bool = False


class Runs:
    def __init__(
        self, keeper: KeeperClient, accounts: AccountBook, space: scratch.ScratchSpace, outbox: Outbox
    ) -> None:
        self.keeper, self.accounts, self.space, self.outbox = keeper, accounts, space, outbox
        self.live: dict[int, Run] = {}
        self.seen = dict.fromkeys(outbox.journal.entries)
        self.tasks: set[asyncio.Task[None]] = set()
        self.leaving = False

    def obey(self, orders: Orders) -> None:
        for spec in orders.start:
            if spec.id not in self.seen and spec.id not in self.live:
                self._begin(spec)
        for run in self._known(orders.suspend):
            run.suspended = True
            self.keeper.suspend(run.spec.id)
        for run in self._known(orders.resume):
            run.suspended = False
            self.keeper.resume(run.spec.id)
        for run in self._known(orders.stop):
            self._stop(run, Ending.STOPPED, run.spec.soft_signal, run.spec.grace_seconds)
        for run in self._known(orders.kill):
            self._stop(run, Ending.STOPPED, signal.SIGKILL, 0)

    def leave(self, grace_seconds: float) -> None:
        self.leaving = True
        for run in self.live.values():
            self._stop(run, Ending.LOST, run.spec.soft_signal, min(run.spec.grace_seconds, grace_seconds))

    def repeat_starts(self) -> None:
        for run in self.live.values():
            if run.started_at is not None:
                self.outbox.started(run.spec.id, run.started_at)

    def _known(self, ids: list[int]) -> list[Run]:
        return [self.live[run] for run in ids if run in self.live]

    def _stop(self, run: Run, ending: Ending, soft_signal: int, grace_seconds: float) -> None:
        run.cut_short = run.cut_short or ending
        valid = soft_signal in signal.valid_signals()
        self.keeper.stop(run.spec.id, soft_signal if valid else signal.SIGTERM, grace_seconds)

    def _begin(self, spec: RunSpec) -> None:
        self.seen[spec.id] = None
        if len(self.seen) > REMEMBERED_RUNS:
            del self.seen[next(iter(self.seen))]
        run = self.live[spec.id] = Run(spec, cut_short=Ending.LOST if self.leaving else None)
        task = asyncio.create_task(self._live(run))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _live(self, run: Run) -> None:
        outcome, failure = Exit(interrupted=True), None
        try:
            outcome = await self._execute(run)
        except RunFailure as error:
            failure = error
        except Exception as error:  # a fault of ours must not leave the slot claimed for ever
            logger.exception("Run %d of job %s failed", run.spec.id, run.spec.job)
            failure = RunFailure(f"The agent failed: {error!r}", HoldCode.FAILED_TO_CREATE_PROCESS)
        del self.live[run.spec.id]
        self.outbox.ended(_result(run, outcome, failure))
        await asyncio.sleep(0)  # the report goes first
        if run.folder and not scratch.remove_if_unused(run.folder):
            await asyncio.to_thread(scratch.remove_tree, run.folder)

    async def _execute(self, run: Run) -> Exit:
        launch = await asyncio.to_thread(self._prepare, run)
        try:
            if run.cut_short:
                return Exit(interrupted=True)
            exited = self.keeper.start(
                run.spec.id,
                launch,
                lambda: self._started(run),
                lambda usage: self.outbox.progressed(run.spec.id, usage),
            )
        finally:
            launch.close()
        if run.suspended:
            self.keeper.suspend(run.spec.id)
        try:
            return await exited
        except OSError as error:
            raise await asyncio.to_thread(explain_exec_error, launch, error) from error

    def _prepare(self, run: Run) -> Launch:
        spec = run.spec
        if spec.failure:
            raise RunFailure(spec.failure.reason, spec.failure.code, spec.failure.subcode)
        account = self.accounts.find(spec.account, spec.seat)
        with failing_as(HoldCode.FAILED_TO_CREATE_PROCESS, f"Cannot make a folder in '{self.space.root}'"):
            run.folder = self.space.create(spec, account)
        return open_launch(
            account,
            [spec.executable, *spec.arguments],
            scratch.scratch_environment(run.folder) | spec.environment,
            spec.directory or run.folder,
            (spec.input, spec.output, spec.error),
        )

    def _started(self, run: Run) -> None:
        run.started_at = steady_time()
        self.outbox.started(run.spec.id, run.started_at)


def _result(run: Run, outcome: Exit, error: RunFailure | None) -> Ended:
    """A job that had exited before the order to stop it came has still exited."""
    result = Ended(run=run.spec.id, ending=Ending.EXITED, duration=outcome.duration, usage=outcome.usage)
    if outcome.duration is None and run.started_at is not None:
        result.duration = steady_time() - run.started_at
    if outcome.status is not None:
        result.exit_code, result.signal = (
            (outcome.status, None) if outcome.status >= 0 else (None, -outcome.status)
        )
    if error and not run.cut_short:
        result.ending, result.failure = Ending.FAILED, error.failure
    elif error or outcome.interrupted:
        result.ending = run.cut_short or Ending.LOST
    if result.ending is Ending.LOST:
        if run.cut_short:
            result.note = "The machine's agent was shut down"
        elif outcome.keeper_died:
            result.note = "The keeper process on the machine died"
        else:
            result.note = "The machine could not reach the server before its lease ran out"
    return result
