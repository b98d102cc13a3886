"""Blocking calls that are nearly always quick, made in batches on one thread.

Threads that work side by side pass the interpreter's lock around at every system call, which costs more than
the calls do. A call may still hang, as on a file server, and those behind it then get threads of their own.
"""

import asyncio
import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

PATIENCE_SECONDS = 0.02  # with one batch

T = TypeVar("T")
_Call = tuple[Callable[[], Any], asyncio.Future[Any]]


class QuickCalls:
    """Call `run` on the event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._next_batch: list[_Call] = []
        self._batch: deque[_Call] = deque()
        self._made: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._has_thread = False
        self._timer: asyncio.TimerHandle | None = None  # while the thread has a batch
        self._is_stuck = False

    async def run(self, function: Callable[[], T]) -> T:
        if not self._has_thread:
            threading.Thread(target=self._work, name="quick calls", daemon=True).start()
            self._has_thread = True
        outcome: asyncio.Future[T] = self._loop.create_future()
        if not self._next_batch:
            self._loop.call_soon(self._hand_over)
        self._next_batch.append((function, outcome))
        return await outcome

    def _hand_over(self) -> None:
        if self._timer and not self._is_stuck:
            return
        self._batch.extend(self._next_batch)
        self._next_batch.clear()
        if self._is_stuck:
            for call in _taken_from(self._batch):
                with contextlib.suppress(RuntimeError):  # no new thread: the call waits for an old one
                    self._loop.run_in_executor(None, self._make_alone, call)
        elif self._batch:
            self._timer = self._loop.call_later(PATIENCE_SECONDS, self._lose_patience)
            self._wake_ups.put(None)

    def _lose_patience(self) -> None:
        self._is_stuck = True
        self._deliver()
        self._hand_over()

    def _end_batch(self) -> None:
        assert self._timer
        self._timer.cancel()
        self._timer = None
        self._is_stuck = False
        self._deliver()
        if self._next_batch:
            self._loop.call_soon(self._hand_over)  # after the callers that were just answered

    def _deliver(self) -> None:
        for outcome, result, error in _taken_from(self._made):
            if outcome.cancelled():
                continue
            if error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    def _work(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            while True:
                self._wake_ups.get()
                self._make_batch()
                self._loop.call_soon_threadsafe(self._end_batch)

    def _make_batch(self) -> None:
        for call in _taken_from(self._batch):
            if self._is_stuck:  # the timer will not deliver again
                self._loop.call_soon_threadsafe(self._deliver)
            self._make(*call)

    def _make_alone(self, call: _Call) -> None:
        self._make(*call)
        self._loop.call_soon_threadsafe(self._deliver)

    def _make(self, function: Callable[[], T], outcome: asyncio.Future[T]) -> None:
        try:
            self._made.append((outcome, function(), None))
        except BaseException as error:
            self._made.append((outcome, None, error))


def _taken_from(items: deque[T]) -> Iterator[T]:
    """Empty a deque that another thread may be emptying too."""
    while items:
        try:
            item = items.popleft()
        except IndexError:
            return
        yield item
