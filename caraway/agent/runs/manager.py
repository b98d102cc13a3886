"""The machine's runs: obeying orders about them, and seeing each through to its result."""

import asyncio
import logging
import math
import signal
import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import msgspec

from caraway.agent import scratch
from caraway.agent.accounts import AccountFinder
from caraway.agent.failures import RunFailure
from caraway.agent.files.input_cache import InputCache
from caraway.agent.files.transfer_client import GivenUp, TransferClient
from caraway.agent.outbox import Outbox
from caraway.agent.runs import interactive, outputs, takeover
from caraway.agent.runs.blame import SelfCheck
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.prefetch import PrefetchQueues
from caraway.agent.runs.preparation import RunPreparer
from caraway.agent.runs.programs import Programs
from caraway.agent.runs.results import result_of
from caraway.agent.runs.slot_uids import SlotUids
from caraway.agent.runs.sweeping import Sweeper
from caraway.agent.software.cache import SoftwareCache
from caraway.agent.supervisor.client import VISIT_IDS, Exit, Inherited, SupervisorClient
from caraway.clock import steady_time
from caraway.protocol import Ended, Ending, MachineSettings, Orders, RunSpec, Started
from caraway.protocol.hold_codes import HoldCode

if TYPE_CHECKING:
    from caraway.agent.terminals.sessions import Terminals

logger = logging.getLogger(__name__)

REMEMBERED_RUNS = 4096  # so that a repeated order to start one does nothing
SHORT_QUEUE = 3  # prefetched runs. So few would run out before the server had sent more


class Runs:
    """The machine's runs. Call its methods on the event loop.

    A run is in `queues` while it is prefetched, in `live` from when it has its slot, and then in the outbox.
    """

    def __init__(
        self,
        supervisor: SupervisorClient,
        accounts: AccountFinder,
        space: scratch.ScratchSpace,
        outbox: Outbox,
        transfer_client: TransferClient,
    ) -> None:
        self.supervisor = supervisor
        self.accounts = accounts
        self.space = space
        self.outbox = outbox
        self.transfer_client = transfer_client
        self.cache = InputCache(space)
        self.software = SoftwareCache(space.link.parent, space.parent)
        self.software.most_bytes = sys.maxsize  # an inherited run may end before the bound is known
        slot_uids = SlotUids(accounts.first_slot_uid)
        self.preparer = RunPreparer(
            accounts, slot_uids, space, self.cache, transfer_client, supervisor, outbox, self.software
        )
        self.programs = Programs(self.preparer, lambda: self.terminals)
        self.sweeper = Sweeper(space)
        self.self_check = SelfCheck(space)
        self.disk_watch = self.preparer.disk_watch
        self.machine = ""  # its name in the pool, once known
        self.settings = MachineSettings()
        self.on_configured: list[Callable[[], None]] = []
        self.live: dict[int, Run] = {}
        self.queues = PrefetchQueues(
            self._begin, lambda run: outbox.ended(Ended(run=run, ending=Ending.STOPPED))
        )
        self.seen = dict.fromkeys(outbox.journal.entries)
        self.tasks: set[asyncio.Task[None]] = set()
        self.leaving = False
        self.lease_shortened = asyncio.Event()

    @cached_property
    def terminals(self) -> "Terminals":
        """Imported only on a machine where someone opens one."""
        from caraway.agent.terminals.sessions import Terminals

        return Terminals(self.supervisor, self.live, self.seen)

    def configure(self, settings: MachineSettings) -> None:
        """Take the machine's settings, on joining and whenever they change."""
        self.settings = settings
        megabytes = settings.software_cache_mb
        self.software.most_bytes = None if megabytes is None else megabytes << 20
        self.preparer.plugins.configure(settings.transfer_plugins)
        for callback in self.on_configured:
            callback()
        self.supervisor.configure_memory(settings.offered_memory_mb, settings.memory_limit_is_hard)

    def take_over(self) -> None:
        """Carry on with the runs that an earlier agent left. Call it once, before joining the pool."""
        for run_id in [run_id for run_id in self.supervisor.inherited if run_id > 0]:
            inherited = self.supervisor.inherited.pop(run_id)
            if run_id in self.seen:  # its result is in the journal
                self._discard(run_id, inherited)
                continue
            try:
                run = takeover.restore(inherited, self.preparer)
            except (msgspec.ValidationError, OSError) as error:
                logger.error("Run %d cannot be taken over, and its job will run again: %s", run_id, error)
                self._discard(run_id, inherited)
                self.outbox.ended(Ended(run=run_id, ending=Ending.LOST, note="Its agent restarted"))
                continue
            self.seen[run_id] = None
            self.queues.occupy(run.spec)
            self._add(run, inherited)
            if run.stop_reason:
                self._stop(run, run.stop_reason, run.spec.soft_signal, run.spec.grace_seconds)
        for visit_id in [each for each in self.supervisor.inherited if each in VISIT_IDS]:
            self.terminals.take_over(visit_id)
        if self.live:
            logger.info("Took over %d of the last agent's jobs.", len(self.live))

    def _discard(self, run_id: int, inherited: Inherited) -> None:
        self.supervisor.discard(run_id, inherited)
        self.space.discard(inherited.record.get("folder") or "")

    def obey(self, orders: Orders) -> None:
        if orders.settings:
            self.configure(orders.settings)
        for spec in orders.start:
            if not any(spec.id in known for known in (self.seen, self.live, self.queues.waiting)):
                self.seen[spec.id] = None
                if len(self.seen) > REMEMBERED_RUNS:
                    del self.seen[next(iter(self.seen))]
                self.queues.admit(spec)
        self.queues.recall([*orders.recall, *orders.stop, *orders.kill])
        for run in self._known(orders.suspend):
            run.suspended = True
            self.supervisor.suspend(run.spec.id)
        for run in self._known(orders.resume):
            run.suspended = False
            self.supervisor.resume(run.spec.id)
        for run in self._known(orders.stop):
            run.may_run_again = run.spec.id in orders.resumable
            soft_signal = orders.signals.get(run.spec.id, run.spec.soft_signal)
            self._stop(run, Ending.STOPPED, soft_signal, run.spec.grace_seconds)
        for run in self._known(orders.kill):
            self._stop(run, Ending.STOPPED, signal.SIGKILL, 0)
        for run in self._known(orders.discard):
            run.discarded = True
            run.stop_transfers_if_due()
        for run_id, warning in orders.warnings.items():
            self.terminals.notify(run_id, warning)
        for run in self._known(orders.check):
            # A finished job is judged by its result, unless its outputs take very long to send
            delay = run.sending_seconds if run.outcome else 0
            asyncio.get_running_loop().call_later(delay, self._answer_check, run)

    def _answer_check(self, run: Run) -> None:
        if run.spec.id in self.live:
            self.outbox.still_running(run.spec.id)

    def give_up(self, ids: list[int]) -> None:
        """Kill runs that the server has given up. Their jobs may run elsewhere, so they send no files."""
        self.queues.recall(ids)
        for run in self._known(ids):
            self._stop(run, Ending.STOPPED, signal.SIGKILL, 0)
            run.stopped.set()
            run.revoke_folder()  # its slot is free already, and a transfer may be slow to notice

    def leave(self, most_seconds: float = math.inf) -> None:
        """Stop every run, each with its own grace time. A later call may shorten that."""
        self.leaving = True
        loop = asyncio.get_running_loop()
        for run in self.live.values():
            self._stop(run, Ending.LOST, run.spec.soft_signal, min(run.spec.grace_seconds, most_seconds))
            loop.call_later(min(run.sending_seconds, most_seconds), run.stopped.set)

    def forgo_streams(self) -> None:
        """Stop sending interrupted jobs' streams. Only saved work is worth waiting for an absent server."""
        for run in self.live.values():
            was_interrupted = run.outcome is not None and run.outcome.interrupted
            saves_work = run.files is not None and run.files.plan.saves_for_next_run
            if was_interrupted and not saves_work:
                run.stopped.set()

    def awaited(self) -> list[str]:
        """For each live run, words for what an agent that is shutting down waits for."""
        return [
            f"job {run.spec.job} to send its files (up to {run.sending_seconds:g} s)"
            if run.outcome
            else f"job {run.spec.job} to stop (up to {run.spec.grace_seconds:g} s)"
            for run in self.live.values()
        ]

    def still_sending(self) -> list[Started]:
        """A Started for each finished run that has yet to send its files."""
        now = steady_time()
        finished = [run for run in self.live.values() if run.finished]
        return [Started(run=run.spec.id, age=now - (run.started_at or now)) for run in finished]

    def repeat_starts(self) -> None:
        for run in self.live.values():
            if run.started_at is not None:
                self.outbox.started(run.spec.id, run.started_at, run.inputs)
            if run.spec.app and run.app_is_ready:
                self.outbox.app_is_ready(run.spec.id, run.spec.app.port)

    async def expire_cached_inputs(self) -> None:
        if self.cache.parts:
            running = {run.spec.transfer.shared_by for run in self.live.values() if run.spec.transfer}
            await asyncio.to_thread(self.cache.expire, running)

    def _known(self, ids: list[int]) -> list[Run]:
        return [self.live[run] for run in ids if run in self.live]

    def _stop(self, run: Run, ending: Ending, soft_signal: int, grace_seconds: float) -> None:
        """Stop a run, and give back those prefetched behind it. The grace time covers saving its work."""
        run.stop_reason = run.stop_reason or ending
        self.supervisor.amend(run.spec.id, stop_reason=run.stop_reason)
        self.queues.recall(self.queues.queued_behind(run.spec))
        valid = soft_signal in signal.valid_signals()
        self.supervisor.stop(run.spec.id, soft_signal if valid else signal.SIGTERM, grace_seconds)
        # The supervisor may not have reported the start yet
        begun = run.started_at is not None or run.spec.id in self.supervisor.watches
        if begun:
            asyncio.get_running_loop().call_later(grace_seconds, run.end_grace)
        else:
            run.stopped.set()

    def _begin(self, spec: RunSpec) -> None:
        self._add(Run(spec, self.settings))

    def _add(self, run: Run, inherited: Inherited | None = None) -> None:
        spec = run.spec
        self.live[spec.id] = run
        self.disk_watch.begin(run)
        if spec.lease_seconds:
            self.supervisor.leases.own[spec.id] = spec.lease_seconds
            if spec.lease_seconds < self.supervisor.leases.seconds:
                self.lease_shortened.set()
        if self.leaving:
            self._stop(run, Ending.LOST, signal.SIGKILL, 0)
        task = asyncio.create_task(self._run_to_end(run, inherited))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        if spec.interactive:
            stop = partial(self._stop, run, Ending.STOPPED, spec.soft_signal, spec.grace_seconds)
            attached = partial(self.terminals.attached, spec.id)
            watching = asyncio.create_task(
                interactive.watch(run, spec.interactive, self.outbox, attached, stop)
            )
            task.add_done_callback(lambda _: watching.cancel())

    async def _run_to_end(self, run: Run, inherited: Inherited | None) -> None:
        """Take a run that has its slot through to its result, whatever fails on the way."""
        failure = None
        completed = False
        try:
            status = run.spec.earlier_status
            if inherited or status is None:
                run.outcome = await self.programs.run(run, inherited, self.machine)
                if run.spec.interactive:
                    interactive.count_as_exit(run, run.outcome)
                await self.disk_watch.settle(run, run.outcome)
            else:
                retries = self.preparer.retries(run, "a job's outputs")
                if outputs.is_sent_from_here(run.spec):
                    await asyncio.to_thread(self.preparer.prepare_to_send, run, self.machine)
                    await asyncio.to_thread(outputs.take_back, run, self.transfer_client, retries)
                else:
                    await asyncio.to_thread(outputs.redeliver, run, self.transfer_client, retries)
                run.outcome = Exit(status)
            run.stop_transfers_if_due()
            if run.files:
                await asyncio.to_thread(outputs.send_files, run, run.files, run.outcome)
            completed = not run.outcome.interrupted
        except GivenUp:
            pass
        except RunFailure as error:
            failure = error
        except Exception as error:  # a bug in the agent must not leave the slot claimed for ever
            logger.exception("Run %d of job %s failed", run.spec.id, run.spec.job)
            failure = RunFailure(f"The agent failed: {error!r}", HoldCode.FailedToCreateProcess)
        await self.preparer.private_folders.release(run)  # if its program was never started
        run.stopped.set()
        is_revoked = run.revoke_folder()
        # The result frees the slot, and with it the uid and the room on the disk
        if run.folder and (failure or run.disk.overfilled or not is_revoked):
            self.supervisor.amend(run.spec.id, folder=None)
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
        if run.stop_reason:
            self.queues.recall(self.queues.queued_behind(run.spec))
        can_wait = len(self.queues.queued_behind(run.spec)) > SHORT_QUEUE
        self.outbox.ended(result_of(run, completed, failure), can_wait)
        self.supervisor.forget(run.spec.id)
        self.queues.vacate(run.spec)
        if run.software:
            await asyncio.to_thread(self.software.release, run.software)
        if run.folder:
            await self.sweeper.remove(run.folder, run.disk.tally)
        self.disk_watch.end(run)
