"""Putting runs and their builds under the disk guard, and what its findings mean for their results."""

import asyncio
import contextlib
import errno
import functools
import itertools
import math
import os
import signal
from collections.abc import Callable, Iterator
from functools import partial

from caraway.agent.accounts import Account
from caraway.agent.disk import tally
from caraway.agent.disk.guard import DiskGuard
from caraway.agent.disk.tally import Tally
from caraway.agent.disk.use import DiskUse
from caraway.agent.failures import RunFailure
from caraway.agent.runs.live_run import Run
from caraway.agent.scratch import ScratchSpace
from caraway.agent.software.cache import SoftwareCache
from caraway.agent.supervisor import processes
from caraway.agent.supervisor.client import Exit, SupervisorClient
from caraway.clock import steady_time
from caraway.protocol import Blame, Ending
from caraway.protocol.hold_codes import HoldCode

LAST_COUNT_SECONDS = 5.0
INPUTS_GRACE_SECONDS = 1.0  # inputs that fill the disk sooner fail by themselves, and name the file
LISTING_SECONDS = 0.1  # for which a list of the supervisor's children serves
CROWDED_OUT = "It failed while another job had filled the machine's scratch disk."
SPOILT_CHECKPOINT = "It took a checkpoint while the machine's scratch disk was full."

Build = Callable[[str, Account], None]


class DiskWatch:
    """Call its public methods on the event loop, except `guarding`."""

    def __init__(self, space: ScratchSpace, supervisor: SupervisorClient, cache: SoftwareCache) -> None:
        self._space = space
        self._supervisor = supervisor
        self._cache = cache
        self._guard = DiskGuard(lambda: space.root, lambda: self._cache_shares_disk() and cache.make_room())
        self._cache_guard = DiskGuard(lambda: str(cache.root.path), cache.make_room)  # if it has its own disk

    def _cache_shares_disk(self) -> bool:
        with contextlib.suppress(OSError):
            return os.stat(self._cache.root.path or "").st_dev == os.stat(self._space.root).st_dev
        return False

    @contextlib.contextmanager
    def guarding(self, run: Run, build: Build) -> Iterator[Build]:
        """Yield a `build` that raises RunFailure if it runs the cache's disk out of room.

        Leave the block once a failed build's folder is gone, or a job could be blamed for its files.
        """
        use = DiskUse(is_promised=False, stop=run.stopped.set, can_stop=lambda: True)

        def guarded(folder: str, account: Account) -> None:
            use.count = partial(tally.count, folder)
            if self._cache_shares_disk():
                use.given_kb = run.spec.resources.disk_kb  # the room that is kept for its job
                self._guard.watch(use)
            else:
                self._cache_guard.watch(use)
            try:
                build(folder, account)
            finally:
                use.has_ended = True
                if use.overfilled:  # which is the cause of whatever else it raised
                    raise _too_large(use.stopped_with)

        try:
            yield guarded
        finally:
            self._guard.forget(use)
            self._cache_guard.forget(use)

    def begin(self, run: Run) -> None:
        use = run.disk
        use.given_kb = run.spec.resources.disk_kb
        use.count = partial(self._count, run)
        use.stop = partial(self._stop_from_thread, run)
        use.can_stop = lambda: (
            run.started_at is not None or steady_time() > use.began_at + INPUTS_GRACE_SECONDS
        )
        self._guard.watch(use)

    def end(self, run: Run) -> None:
        """Call it once the run's folder is gone."""
        self._guard.forget(run.disk)
        run.disk = DiskUse()  # the two held each other

    async def settle(self, run: Run, outcome: Exit) -> None:
        """Take the last count of a run that has no process left.

        Its outcome is no result if it filled the disk, or failed when another had: see `verdict`.
        """
        use = run.disk
        use.has_ended = True
        totals = tally.count(run.folder or "")
        first = next(totals)  # most folders are counted in one step, which is not worth a thread
        if first.files < tally.FILES_A_STEP:
            use.note(first, is_whole=True)
        else:
            use.note(*await asyncio.to_thread(_last, itertools.chain([first], totals)))
        has_failed = bool(outcome.status) and not outcome.interrupted
        if has_failed and not use.overfilled and self._guard.is_full():
            await asyncio.to_thread(self._guard.find_who_filled, use)
        if outcome.status == 0 and not outcome.interrupted:  # it finished before it could be stopped
            use.overfilled = None
        elif use.overfilled:
            outcome.interrupted = True
        elif has_failed and self._guard.was_filled_during(use):
            outcome.interrupted = True
            use.crowded_out = CROWDED_OUT

    async def spoils_checkpoint(self, run: Run) -> bool:
        """Whether a full disk may have cut short the checkpoint that a run has just written."""
        use = run.disk
        if run.directory != run.folder:
            return False
        is_full = self._guard.is_full()
        if is_full and not use.overfilled:
            await asyncio.to_thread(self._guard.find_who_filled, use)
        if is_full or self._guard.was_filled_during(use):
            use.crowded_out = SPOILT_CHECKPOINT
        return bool(use.crowded_out)

    def _count(self, run: Run) -> Iterator[Tally]:
        folder = run.folder
        if not (folder and run.account):
            return iter(())
        children = _children_by_serial(self._supervisor.connection.pid, steady_time() // LISTING_SECONDS)
        pids = processes.with_descendants(children.get(run.spec.id % 2**processes.SERIAL_BITS, ()))
        return tally.count(folder, tally.deleted_but_open(pids, run.account, folder))

    def _stop_from_thread(self, run: Run) -> None:
        self._supervisor.loop.call_soon_threadsafe(self._stop, run)

    def _stop(self, run: Run) -> None:
        """Kill it with no grace time, in which it would go on writing."""
        if run.outcome is None:
            self._supervisor.stop(run.spec.id, signal.SIGKILL, 0)
            if run.spec.id not in self._supervisor.watches:  # its program has yet to start
                run.stopped.set()


def verdict(run: Run) -> tuple[Ending, str] | None:
    """How the run ended and why, if the scratch disk decided that."""
    use = run.disk
    room = use.overfilled
    if room is None:
        return (Ending.STOPPED, use.crowded_out) if use.crowded_out else None
    taken = _mb(room.taken_by(use.stopped_with))
    if room.kb_per_file:
        facts = (
            f"The job had made {use.stopped_with.files:,} files, and the scratch disk was running out of "
            f"inodes. They count as {taken} of it"
        )
    else:
        facts = f"The job had taken {taken} of the scratch disk, which was running out of room"
    return Ending.OUT_OF_DISK, f"{facts}, and {_mb(use.given_kb)} was set aside for it."


def _too_large(taken: Tally) -> RunFailure:
    """Another machine may have the room."""
    reason = (
        f"The job's image or environment had taken {_mb(taken.kb)} in {taken.files:,} files, and the disk of "
        "this machine's software cache was running out of room."
    )
    return RunFailure(reason, HoldCode.FailedToCreateProcess, errno.ENOSPC, Blame.UNSURE)


def _mb(size_kb: float) -> str:
    return f"{math.ceil(size_kb / 1024):,} MB"


def _last(totals: Iterator[Tally]) -> tuple[Tally, bool]:
    """The last of a count's totals, and whether it is the whole. A count of very many files is cut short."""
    deadline = steady_time() + LAST_COUNT_SECONDS
    total = Tally()
    for total in totals:
        if steady_time() > deadline:
            return total, False
    return total, True


@functools.lru_cache(maxsize=1)
def _children_by_serial(supervisor: int, _period: float) -> dict[int, list[int]]:
    return processes.children_by_serial(supervisor)
