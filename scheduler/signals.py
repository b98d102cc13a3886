"""Messages that say "look now". They carry no facts, follow the commit, and may be lost: a beat looks anyway.

`announce` reaches sockets over the channel layer, and `wake` queues a Celery task. Both are coalesced, and
both hand the sending to another thread, so that a slow or absent Redis never holds up a change.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial

from celery import current_app
from channels.layers import get_channel_layer
from django.core.cache import cache
from django.db import transaction

log = logging.getLogger(__name__)

JOBS = "jobs"
"""The topic for any change to a job, a run or a submission."""
MACHINES = "machines"
"""The topic for machines that join, leave or change."""
TOKENS = "tokens"
"""The topic for tokens that have been revoked."""
_PAUSES = {JOBS: 0.04, MACHINES: 0.04}  # seconds between two messages on a busy topic


def orders_for(machine_id: int) -> str:
    """The topic that a machine's connection listens to."""
    return f"machine.{machine_id}"


def logs_for(machine_id: int) -> str:
    """The topic for events that an access point has to write to user logs."""
    return f"logs.{machine_id}"


class _Sender:
    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._again: dict[str, bool] = {}  # topics being sent, and whether they changed again meanwhile

    def send(self, topic: str) -> None:
        with self._lock:
            if self.loop is None or self.loop.is_closed():  # a worker or a command: no server's loop to use
                self.loop, self._again = asyncio.new_event_loop(), {}
                threading.Thread(target=self.loop.run_forever, name="announce", daemon=True).start()
            under_way = topic in self._again
            self._again[topic] = True
        if not under_way:
            asyncio.run_coroutine_threadsafe(self._drain(topic), self.loop)

    def _take(self, topic: str) -> bool:
        with self._lock:
            if again := self._again.pop(topic, False):
                self._again[topic] = False
            return again

    async def _drain(self, topic: str) -> None:
        while self._take(topic):
            try:
                await get_channel_layer().group_send(topic, {"type": "look"})
            except Exception as error:
                log.warning("Could not announce %s: %s", topic, error)
                await asyncio.sleep(1)
            await asyncio.sleep(_PAUSES.get(topic, 0))


_sender = _Sender()


def send_from_this_loop() -> None:
    """The in-memory layer is not thread-safe, so the server has every message sent from its own loop."""
    _sender.loop = asyncio.get_running_loop()


def announce(*topics: str) -> None:
    for topic in topics:
        transaction.on_commit(partial(_sender.send, topic))


_listeners: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
_relays: dict[str, asyncio.Task[None]] = {}


async def _relay(topic: str) -> None:
    """One subscription serves all of this process's listeners."""
    layer = get_channel_layer()
    while True:
        channel = None
        try:
            channel = await layer.new_channel()
            await layer.group_add(topic, channel)
            while True:  # the first round covers whatever happened before the subscription held
                for listener in _listeners[topic]:
                    listener.set()
                await layer.receive(channel)
        except Exception as error:
            log.warning("Could not listen to %s: %s", topic, error)
            await asyncio.sleep(1)
        finally:
            with suppress(Exception):
                await layer.group_discard(topic, channel)


@asynccontextmanager
async def listening(*topics: str) -> AsyncIterator[asyncio.Event]:
    """An event that is set whenever one of the topics is announced. Wait for it with `next_look`."""
    changed = asyncio.Event()
    for topic in topics:
        _listeners[topic].add(changed)
        if topic not in _relays:
            _relays[topic] = asyncio.create_task(_relay(topic))
    try:
        yield changed
    finally:
        for topic in topics:
            _listeners[topic].discard(changed)
            if not _listeners[topic]:
                _relays.pop(topic).cancel()


async def next_look(changed: asyncio.Event, seconds: float) -> None:
    """Wait for an announcement, or for so long in case one was lost."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await changed.wait()
    changed.clear()


NEGOTIATE = "scheduler.tasks.negotiate"
APPLY_POLICY = "scheduler.tasks.apply_policy"
ADVANCE_DAGS = "scheduler.tasks.advance_dags"
TEND_GRID = "scheduler.tasks.tend_grid"
SEND_NOTICES = "scheduler.tasks.send_notices"
MIRROR = "scheduler.tasks.mirror_pools"
_waker = ThreadPoolExecutor(1, "wake")
_waking: set[str] = set()
_alarms: dict[str, threading.Timer] = {}


def _queue(task: str) -> None:
    _waking.discard(task)
    try:
        if task in current_app.tasks and cache.add(f"queued:{task}", True, timeout=5):
            current_app.tasks[task].apply_async()
    except Exception as error:
        log.warning("Could not wake %s: %s", task, error)


def _wake_now(task: str) -> None:
    if task not in _waking:
        _waking.add(task)
        _waker.submit(_queue, task)


def wake(task: str) -> None:
    """Have the named task of scheduler/tasks.py run soon, unless it is already waiting to."""
    transaction.on_commit(partial(_wake_now, task))


def wake_in(task: str, seconds: float) -> None:
    """For a pace that is quicker than the beat's. It replaces this process's earlier alarm for the task."""
    if earlier := _alarms.get(task):
        earlier.cancel()
    alarm = _alarms[task] = threading.Timer(seconds, _wake_now, [task])
    alarm.daemon = True
    alarm.start()


def woken(task: str) -> None:
    """Called as a task starts: any later change needs another run."""
    cache.delete(f"queued:{task}")


def is_due(name: str, seconds: float) -> bool:
    """True about once in so many seconds, among all the processes that ask."""
    return cache.add(f"due:{name}", True, timeout=max(seconds - 1, 1))
