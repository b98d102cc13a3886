"""The life of a run on this machine: prepare, start, wait, send its files, report, clean up."""

import asyncio
import contextlib
import logging
import math
import signal

from caraway.agent import scratch
from caraway.agent.accounts import AccountBook
from caraway.agent.failures import RunFailure
from caraway.agent.files.input_cache import InputCache
from caraway.agent.files.transfer_client import GivenUp, TransferClient
from caraway.agent.outbox import Outbox
from caraway.agent.runs import outputs
from caraway.agent.runs.blame import SelfCheck
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.prefetch import Seats
from caraway.agent.runs.preparation import Preparer
from caraway.agent.runs.slot_uids import SlotUids
from caraway.agent.supervisor.client import Exit, SupervisorClient
from caraway.agent.supervisor.launch import explain_exec_error
from caraway.clock import steady_time
from caraway.protocol import Ended, Ending, Orders, RunSpec, Started
from caraway.protocol.hold_codes import HoldCode

logger = logging.getLogger(__name__)

REMEMBERED_RUNS = 4096  # so that a repeated order to start one does nothing
SHORT_LINE = 3  # which would run out before the server had filled it


class Runs:
    def __init__(
        self,
        supervisor: SupervisorClient,
        accounts: AccountBook,
        space: scratch.ScratchSpace,
        outbox: Outbox,
        transfer_client: TransferClient,
    ) -> None:
        self.supervisor, self.accounts, self.space = supervisor, accounts, space
        self.outbox, self.transfer_client, self.cache = outbox, transfer_client, InputCache(space)
        slot_uids = SlotUids(accounts.first_seat_uid)
        self.preparer = Preparer(
            accounts, slot_uids, space, self.cache, transfer_client, supervisor.leases, outbox
        )
        self.self_check = SelfCheck(space)
        self.machine = ""  # its name in the pool, once known
        self.live: dict[int, Run] = {}
        self.seats = Seats(self._begin, lambda run: outbox.ended(Ended(run=run, ending=Ending.STOPPED)))
        self.seen = dict.fromkeys(outbox.journal.entries)
        self.tasks: set[asyncio.Task[None]] = set()
        self.leaving = False
        self.lease_shortened = asyncio.Event()

    def obey(self, orders: Orders) -> None:
        for spec in orders.start:
            if not any(spec.id in known for known in (self.seen, self.live, self.seats.waiting)):
                self.seen[spec.id] = None
                if len(self.seen) > REMEMBERED_RUNS:
                    del self.seen[next(iter(self.seen))]
                self.seats.admit(spec)
        self.seats.recall([*orders.recall, *orders.stop, *orders.kill])
        for run in self._known(orders.suspend):
            run.suspended = True
            self.supervisor.suspend(run.spec.id)
        for run in self._known(orders.resume):
            run.suspended = False
            self.supervisor.resume(run.spec.id)
        for run in self._known(orders.stop):
            soft_signal = orders.signals.get(run.spec.id, run.spec.soft_signal)
            self._stop(run, Ending.STOPPED, soft_signal, run.spec.grace_seconds)
        for run in self._known(orders.kill):
            self._stop(run, Ending.STOPPED, signal.SIGKILL, 0)
        for run in self._known(orders.discard):
            run.discarded = True
            run.stop_transfers_if_due()
        for run in self._known(orders.check):
            # A finished job is judged by its result, unless its files are very long in landing
            delay = run.sending_seconds if run.outcome else 0
            asyncio.get_running_loop().call_later(delay, self._answer_check, run)

    def _answer_check(self, run: Run) -> None:
        if run.spec.id in self.live:
            self.outbox.still_running(run.spec.id)

    def give_up(self, ids: list[int]) -> None:
        """Their jobs may be running elsewhere by now, so they must not touch another file."""
        self.seats.recall(ids)
        for run in self._known(ids):
            self._stop(run, Ending.STOPPED, signal.SIGKILL, 0)
            run.stopped.set()
            run.shut_folder()  # its seat is free already, and a transfer may be slow to notice

    def leave(self, most_seconds: float = math.inf) -> None:
        """Stop every run, each with its own grace time. A later call may shorten that."""
        self.leaving = True
        loop = asyncio.get_running_loop()
        for run in self.live.values():
            self._stop(run, Ending.LOST, run.spec.soft_signal, min(run.spec.grace_seconds, most_seconds))
            loop.call_later(min(run.sending_seconds, most_seconds), run.stopped.set)

    def forgo_streams(self) -> None:
        """What a stopped job printed is not worth waiting for a server that is away. Saved work is."""
        for run in self.live.values():
            was_interrupted = run.outcome is not None and run.outcome.interrupted
            saves_work = run.files is not None and run.files.plan.carries_on
            if was_interrupted and not saves_work:
                run.stopped.set()

    def awaited(self) -> list[str]:
        """For each live run, what an agent that is leaving waits for."""
        return [
            f"job {run.spec.job} to send its files (up to {run.sending_seconds:g} s)"
            if run.outcome
            else f"job {run.spec.job} to stop (up to {run.spec.grace_seconds:g} s)"
            for run in self.live.values()
        ]

    def still_sending(self) -> list[Started]:
        """The starts of the finished runs whose files have yet to land."""
        now = steady_time()
        finished = [run for run in self.live.values() if run.finished]
        return [Started(run=run.spec.id, age=now - (run.started_at or now)) for run in finished]

    def repeat_starts(self) -> None:
        for run in self.live.values():
            if run.started_at is not None:
                self.outbox.started(run.spec.id, run.started_at)

    async def expire_cached_inputs(self) -> None:
        if self.cache.parts:
            running = {run.spec.transfer.shared_by for run in self.live.values() if run.spec.transfer}
            await asyncio.to_thread(self.cache.expire, running)

    def _known(self, ids: list[int]) -> list[Run]:
        return [self.live[run] for run in ids if run in self.live]

    def _stop(self, run: Run, ending: Ending, soft_signal: int, grace_seconds: float) -> None:
        """The grace time also covers saving its work."""
        run.cut_short = run.cut_short or ending
        self.seats.recall(self.seats.line_behind(run.spec))
        valid = soft_signal in signal.valid_signals()
        self.supervisor.stop(run.spec.id, soft_signal if valid else signal.SIGTERM, grace_seconds)
        begun = run.started_at is not None or run.spec.id in self.supervisor.watches  # which may yet say so
        if begun:
            asyncio.get_running_loop().call_later(grace_seconds, run.end_grace)
        else:
            run.stopped.set()

    def _begin(self, spec: RunSpec) -> None:
        run = self.live[spec.id] = Run(spec)
        if spec.lease_seconds:
            self.supervisor.leases.own[spec.id] = spec.lease_seconds
            if spec.lease_seconds < self.supervisor.leases.seconds:
                self.lease_shortened.set()
        if self.leaving:
            self._stop(run, Ending.LOST, signal.SIGKILL, 0)
        task = asyncio.create_task(self._live(run))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _live(self, run: Run) -> None:
        failure, whole = None, False
        try:
            if (status := run.spec.earlier_status) is None:
                run.outcome = await self._execute(run)
            else:
                setbacks = self.preparer.setbacks(run, "a job's outputs")
                await asyncio.to_thread(outputs.redeliver, run, self.transfer_client, setbacks)
                run.outcome = Exit(status)
            run.stop_transfers_if_due()
            if run.files:
                await asyncio.to_thread(outputs.send_files, run, run.files, run.outcome)
            whole = not run.outcome.interrupted
        except GivenUp:
            pass
        except RunFailure as error:
            failure = error
        except Exception as error:  # a fault of ours must not leave the slot claimed for ever
            logger.exception("Run %d of job %s failed", run.spec.id, run.spec.job)
            failure = RunFailure(f"The agent failed: {error!r}", HoldCode.FailedToCreateProcess)
        run.stopped.set()
        is_shut = run.shut_folder()
        if run.folder and (failure or not is_shut):  # the result frees the seat, and with it the uid
            await asyncio.to_thread(self.space.remove_folder, run.folder)
            run.folder = None
        if failure:
            started = run.started_at is not None
            failure = await asyncio.to_thread(
                self.self_check.blame, failure, run.spec, run.account, started, self.cache.size
            )
        if run.loan:
            run.loan.close()
        del self.live[run.spec.id]
        self.supervisor.leases.own.pop(run.spec.id, None)
        if run.cut_short:
            self.seats.recall(self.seats.line_behind(run.spec))
        can_wait = len(self.seats.line_behind(run.spec)) > SHORT_LINE
        self.outbox.ended(_result(run, whole, failure), can_wait)
        self.seats.vacate(run.spec)
        if run.folder:
            await asyncio.to_thread(self.space.remove_folder, run.folder)

    async def _execute(self, run: Run) -> Exit:
        launch = await asyncio.to_thread(self.preparer.prepare, run, self.machine)
        with contextlib.closing(launch):
            if run.cut_short:
                raise GivenUp
            exited = self.supervisor.start(
                run.spec.id,
                launch,
                lambda: self._started(run),
                lambda usage: self.outbox.progressed(run.spec.id, usage),
            )
        launch.environment.clear()  # like the ads, it is of no more use, and a job may run for weeks
        run.spec.environment, run.spec.job_ad, run.spec.machine_ad = {}, "", ""
        if run.suspended:
            self.supervisor.suspend(run.spec.id)
        streaming = run.files and run.files.plan.streamed and asyncio.create_task(outputs.stream(run.files))
        try:
            return await exited
        except OSError as error:
            raise await asyncio.to_thread(explain_exec_error, launch, error) from error
        finally:
            if streaming:
                streaming.cancel()

    def _started(self, run: Run) -> None:
        run.started_at = steady_time()
        self.outbox.started(run.spec.id, run.started_at)


def _result(run: Run, whole: bool, error: RunFailure | None) -> Ended:
    """`whole`: it exited by itself and its files have landed, even if an order to stop it came just after."""
    outcome = run.outcome or Exit()
    result = Ended(run=run.spec.id, ending=Ending.EXITED, duration=outcome.duration, usage=outcome.usage)
    if outcome.duration is None and run.started_at is not None:
        result.duration = steady_time() - run.started_at
    if run.files:
        result.left_behind = run.files.left_behind
    if run.finished:
        result.transfer_seconds = steady_time() - outcome.at
    if (status := outcome.status) is not None:
        result.exit_code, result.signal = (status, None) if status >= 0 else (None, -status)
    if error and not run.cut_short:
        result.ending, result.failure = Ending.FAILED, error.failure
    elif not whole:
        result.ending = run.cut_short or Ending.LOST
    if result.ending is Ending.LOST:
        if run.cut_short:
            result.note = "The machine's agent was shut down"
        elif outcome.supervisor_died:
            result.note = "The supervisor process on the machine died"
        else:
            result.note = "The machine could not reach the server before its lease ran out"
    return result
