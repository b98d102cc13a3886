"""What the agent has yet to tell the server about its runs."""

import asyncio
import math
from itertools import chain, islice

from caraway.agent.files.counting import if_begun
from caraway.agent.journal import Journal
from caraway.clock import steady_time
from caraway.protocol import Ended, Progress, Report, Started, TransferStats, Usage

LARGEST_BATCH = 500
SYNC_AFTER_SECONDS = 0.2
# A run that ends sooner is reported once, which halves the server's work for trivial jobs.
STARTED_AFTER_SECONDS = 0.02
GATHERING_SECONDS = 0.1  # most of the server's work for a small batch is the same as for a large one


class Outbox:
    """Gathers reports into batches. Call its methods on the event loop."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.starts: dict[int, tuple[float, TransferStats | None]] = {}  # when each started, and its inputs
        self._start_timers: dict[int, asyncio.TimerHandle] = {}
        self.progress: dict[int, Progress] = {}
        self.changed = asyncio.Event()
        self.loop = asyncio.get_running_loop()
        self.sync_planned = False
        self.send_at = math.inf  # for results that can wait
        self.must_send = False
        self.connected = False

    def send_now(self) -> None:
        """Send a batch even if it is empty, since a batch also says whether the agent is leaving."""
        self.must_send = True
        self.changed.set()

    def started(self, run: int, at: float, inputs: TransferStats) -> None:
        self.starts[run] = at, if_begun(inputs)
        self._start_timers[run] = self.loop.call_later(STARTED_AFTER_SECONDS + 0.002, self._start_is_due, run)

    def _start_is_due(self, run: int) -> None:
        self._start_timers.pop(run, None)
        self.changed.set()

    def progressed(self, run: int, usage: Usage) -> None:
        self._progress_of(run).usage = usage

    def transferring(self, run: int, error: str, stuck: bool) -> None:
        progress = self._progress_of(run)
        progress.transfer_error = error
        progress.stuck = stuck

    def setting_up(self, run: int, step: str) -> None:
        self._progress_of(run).setup_step = step

    def used(self, run: int) -> None:
        self._progress_of(run).was_used = True

    def app_is_ready(self, run: int, port: int) -> None:
        self._progress_of(run).app_port = port

    def still_running(self, run: int) -> None:
        """Answer an order to check the run."""
        self._progress_of(run).unasked = False

    def _progress_of(self, run: int) -> Progress:
        """The run's Progress in the next batch, which is added if it has none."""
        self.changed.set()
        return self.progress.setdefault(run, Progress(run=run, usage=Usage(), unasked=True))

    def ended(self, result: Ended, can_wait: bool = False) -> None:
        """Journal a result, and have it sent.

        `can_wait` says that the slot has enough prefetched runs, so that more results may be gathered first.
        """
        self.starts.pop(result.run, None)
        if timer := self._start_timers.pop(result.run, None):
            timer.cancel()
        self.progress.pop(result.run, None)
        self.journal.add(result)
        if not can_wait:
            self.send_at = 0
            self.changed.set()
        elif self.send_at == math.inf:
            self.send_at = steady_time() + GATHERING_SECONDS
            self.loop.call_later(GATHERING_SECONDS + 0.002, self.changed.set)
        if not self.sync_planned:
            self.sync_planned = True
            self.loop.call_later(SYNC_AFTER_SECONDS, self._sync, result.run)

    def _sync(self, awaited_run: int) -> None:
        """Put the journal on disk, unless the server is keeping up."""
        self.sync_planned = False
        if awaited_run in self.journal.entries:
            self.loop.run_in_executor(None, self.journal.sync)
        elif self.journal.entries:
            self.sync_planned = True
            self.loop.call_later(SYNC_AFTER_SECONDS, self._sync, next(iter(self.journal.entries)))

    async def next_batch(self) -> list[Report]:
        """Wait for something to send. Results stay until acknowledged, and other reports are taken once."""
        batch = self._take()
        while not (batch or self.must_send):
            self.changed.clear()
            await self.changed.wait()
            batch = self._take()
        self.must_send = False
        return batch

    def _take(self) -> list[Report]:
        now = steady_time()
        if now < self.send_at < math.inf:
            return []
        self.send_at = math.inf
        due = [run for run, (at, _) in self.starts.items() if now - at >= STARTED_AFTER_SECONDS]
        reports = chain[Report](
            self.journal.unacknowledged(),
            (self._take_start(run, now) for run in due),
            (self.progress.pop(run) for run in list(self.progress)),
        )
        return list(islice(reports, LARGEST_BATCH))

    def _take_start(self, run: int, now: float) -> Started:
        at, inputs = self.starts.pop(run)
        return Started(run=run, age=now - at, inputs=inputs)

    def acknowledge(self, batch: list[Report]) -> None:
        self.journal.acknowledge(report.run for report in batch if isinstance(report, Ended))
