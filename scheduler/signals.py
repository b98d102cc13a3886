"""Wake-ups: messages that tell another part of the server to read the database again.

A wake-up carries no facts, is sent after the commit, and may be lost, since every receiver also polls.
`announce` reaches whoever waits for a topic (see waits.py), over the channel layer. `wake` queues a Celery
task. Both merge repeats, and send from another thread, so a slow or absent Redis never holds up a change.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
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
CONFIGURATION = "configuration"
"""Settings, shares or limits have changed."""
TOKENS = "tokens"
"""The topic for tokens that have been revoked."""
SESSIONS = "sessions"
"""The topic for browsers that sign out."""
_SECONDS_BETWEEN_MESSAGES = {JOBS: 0.04, MACHINES: 0.04}


def orders_for(machine_id: int) -> str:
    """The topic for changes to the runs that a machine's agent must be told of."""
    return f"machine.{machine_id}"


def settings_for(machine_id: int) -> str:
    """The topic for changes to the knobs that a machine's agent acts on."""
    return f"settings.{machine_id}"


def logs_for(machine_id: int) -> str:
    """The topic for events that an access point has to write to user logs."""
    return f"logs.{machine_id}"


def requests_for(machine_id: int) -> str:
    """The topic for a machine's agent requests, as they are made or given up."""
    return f"requests.{machine_id}"


def input_for(job_id: int) -> str:
    """The topic for a job's standard input in the spool, as it grows and as it is read."""
    return f"input.{job_id}"


def streams_for(machine_id: int) -> str:
    """The topic for a stream that cannot reach a machine's agent, which is then to open its link."""
    return f"streams.{machine_id}"


class _Announcer:
    """Sends announcements from an event loop. Those of one topic that pile up are sent as one."""

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._pending: dict[str, bool] = {}  # for each topic being sent, whether another message is due

    def running_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self.loop is None or self.loop.is_closed():  # a worker or a command has no loop of its own
                self.loop = asyncio.new_event_loop()
                self._pending = {}
                threading.Thread(target=self.loop.run_forever, name="announce", daemon=True).start()
            return self.loop

    def send(self, topic: str) -> None:
        loop = self.running_loop()
        with self._lock:
            is_being_sent = topic in self._pending
            self._pending[topic] = True
        if not is_being_sent:
            asyncio.run_coroutine_threadsafe(self._send_pending(topic), loop)

    def _take_pending(self, topic: str) -> bool:
        with self._lock:
            is_due = self._pending.pop(topic, False)
            if is_due:
                self._pending[topic] = False
            return is_due

    async def _send_pending(self, topic: str) -> None:
        while self._take_pending(topic):
            try:
                await get_channel_layer().group_send(topic, {"type": "wake"})
            except Exception as error:
                log.warning("Could not announce %s: %s", topic, error)
                await asyncio.sleep(1)
            await asyncio.sleep(_SECONDS_BETWEEN_MESSAGES.get(topic, 0))


_announcer = _Announcer()


def send_from_this_loop() -> None:
    """Send all announcements from the running loop, since the in-memory channel layer is not thread-safe."""
    _announcer.loop = asyncio.get_running_loop()


def event_loop() -> asyncio.AbstractEventLoop:
    """The loop of this process: a web server's own, or else one that is started on a thread."""
    return _announcer.running_loop()


def announce_now(topic: str) -> None:
    """As `announce`, for code on the event loop, which has no transaction."""
    _announcer.send(topic)


def announce(*topics: str) -> None:
    """Wake whoever waits for these topics, once the present transaction has committed."""
    for topic in topics:
        transaction.on_commit(partial(_announcer.send, topic))


# The tasks that can be woken
NEGOTIATE = "scheduler.tasks.negotiate"
APPLY_POLICY = "scheduler.tasks.apply_policy"
ADVANCE_DAGS = "scheduler.tasks.advance_dags"
TEND_GRID = "scheduler.tasks.tend_grid"
SEND_NOTIFICATIONS = "scheduler.tasks.send_notices"
MIRROR = "scheduler.tasks.mirror_pools"

_queueing_thread = ThreadPoolExecutor(1, "wake")
_about_to_queue: set[str] = set()
_timers: dict[str, threading.Timer] = {}


def _queue(task: str) -> None:
    _about_to_queue.discard(task)
    try:
        if task in current_app.tasks and cache.add(f"queued:{task}", True, timeout=5):
            current_app.tasks[task].apply_async()
    except Exception as error:
        log.warning("Could not wake %s: %s", task, error)


def _wake_now(task: str) -> None:
    if task not in _about_to_queue:
        _about_to_queue.add(task)
        _queueing_thread.submit(_queue, task)


def wake(task: str) -> None:
    """Queue a task of scheduler/tasks.py once the transaction has committed, unless it is queued already."""
    transaction.on_commit(partial(_wake_now, task))


def wake_in(task: str, seconds: float) -> None:
    """Queue a task after a delay, sooner than the sweep would. Replaces this process's last such timer."""
    if earlier := _timers.get(task):
        earlier.cancel()
    timer = _timers[task] = threading.Timer(seconds, _wake_now, [task])
    timer.daemon = True
    timer.start()


def woken(task: str) -> None:
    """Record that a task has left the queue and is starting, so that any later change queues it again."""
    cache.delete(f"queued:{task}")


def is_due(name: str, seconds: float) -> bool:
    """Return True about once in so many seconds, among all the processes that ask under this name."""
    return cache.add(f"due:{name}", True, timeout=max(seconds - 1, 1))
