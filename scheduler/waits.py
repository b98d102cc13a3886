"""The one way to wait for a change: check, pause until a topic is announced or some time passes, check again.

An announcement (see signals.py) may be lost, so every pause has a limit, and a lost one costs only time.

Code on the event loop, such as a socket, pauses on a `Waiter` itself. Synchronous code, such as a view, is
written as a generator that yields a `Pause` wherever it would sleep, most often through `until`. `finish`
runs such steps to their end. In a web request it raises Postponed at the first pause, which frees the thread.
console/live/requests.py then runs the other steps, pausing on a Waiter between them, and calls the view
again. This time `finish` returns the result at once. So whatever a view changes before it waits must be among
the steps, and no transaction may span a pause.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Generator, Hashable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from time import sleep
from typing import Any, Generic, NamedTuple, ParamSpec, Self, TypeAlias, TypeVar

from channels.layers import get_channel_layer

from scheduler import signals

log = logging.getLogger(__name__)

T = TypeVar("T")
P = ParamSpec("P")

POLL_SECONDS = 5.0
"""The time between two checks, when a topic is expected to announce the change."""
_SHORTEST_QUICK_POLL_SECONDS = 0.003
_LONGEST_QUICK_POLL_SECONDS = 0.25


# On the event loop


class Waiter:
    """Pauses one task until a topic is announced. It listens to its topics until its `with` block ends.

    It is also woken when a subscription begins, for what it may have missed, unless `only_announcements`.
    """

    def __init__(self, *topics: str, only_announcements: bool = False) -> None:
        self.only_announcements = only_announcements
        self._topics: set[str] = set()
        self._woken = asyncio.Event()
        for topic in topics:
            self.listen(topic)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for topic in self._topics:
            _waiters[topic].remove(self)
            if not _waiters[topic]:
                del _waiters[topic]
                _subscriptions.pop(topic).cancel()

    def listen(self, topic: str) -> bool:
        """Add a topic, and return whether it is new to this waiter."""
        if topic in self._topics:
            return False
        self._topics.add(topic)
        _waiters[topic].add(self)
        if topic not in _subscriptions:
            _subscriptions[topic] = asyncio.create_task(_subscribe(topic))
        return True

    def wake(self) -> None:
        """End the present pause, or else the next one."""
        self._woken.set()

    def clear(self) -> None:
        """Drop the wake-ups so far, because the check that is about to begin covers them."""
        self._woken.clear()

    async def pause(self, seconds: float | None) -> None:
        """Return on a wake-up or after so many seconds. One that came since the last pause counts."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        self.clear()


_waiters: defaultdict[str, set[Waiter]] = defaultdict(set)
_subscriptions: dict[str, asyncio.Task[None]] = {}


async def _subscribe(topic: str) -> None:
    """Wake all of this process's waiters for a topic, from one subscription to the channel layer."""
    layer = get_channel_layer()
    while True:
        channel = None
        try:
            channel = await layer.new_channel()
            await layer.group_add(topic, channel)
            for waiter in _waiters.get(topic, ()):  # for whatever was announced before the subscription began
                if not waiter.only_announcements:
                    waiter.wake()
            while True:
                await layer.receive(channel)
                for waiter in _waiters.get(topic, ()):
                    waiter.wake()
        except Exception as error:
            log.warning("Could not listen to %s: %s", topic, error)
            await asyncio.sleep(1)
        finally:
            with suppress(Exception):
                await layer.group_discard(topic, channel)


# In synchronous code


class Pause(NamedTuple):
    """A pause between two steps. It lasts `seconds`, or less if the topic is announced.

    A request that pauses for a topic must only read from then on: many clients may be waiting for one topic,
    so such requests share a few threads, and their steps are spaced out.
    """

    seconds: float
    topic: str | None = None
    work: Future[Any] | None = None  # if given, the pause lasts until this is done: see `on_loop`


Steps: TypeAlias = Generator[Pause, None, T]


def until(check: Callable[[], T], seconds: float, topic: str | None = None) -> Steps[T]:
    """Pause and check in turn. Returns the first result that is true, or the last one when the time is up.

    Give a topic for a change that may be long in coming. Without one the checks begin a few milliseconds
    apart and slow down, which notices an agent's answer sooner than subscribing to a topic would.
    """
    began = time.monotonic()
    while True:
        waited = time.monotonic() - began
        if topic is None:
            yield Pause(min(_SHORTEST_QUICK_POLL_SECONDS + waited / 10, _LONGEST_QUICK_POLL_SECONDS))
        else:
            yield Pause(min(POLL_SECONDS, max(seconds - waited, 0)), topic)
        result = check()
        if result or time.monotonic() - began >= seconds:
            return result


def on_loop(work: Callable[[], Coroutine[Any, Any, T]]) -> Steps[T]:
    """Run a coroutine on the event loop, such as one that reads a stream. It is cancelled with the wait."""
    running = asyncio.run_coroutine_threadsafe(work(), signals.event_loop())
    try:
        yield Pause(0, work=running)
        return running.result()
    finally:
        running.cancel()


def finish(steps: Steps[T], key: Hashable) -> T:
    """Return the result of the steps. In a request, `key` finds them again when the view is called anew."""
    request_waits = of_request.get()
    if request_waits is None:
        return _sleep_through(Wait(steps))
    request_waits.uses[key] += 1
    use = (key, request_waits.uses[key])
    wait: Wait[T] = request_waits.begun.setdefault(use, Wait(steps))
    if not wait.outcome.done() and wait.advance():
        raise Postponed(wait)
    return wait.outcome.result()


def resumable(function: Callable[P, Steps[T]]) -> Callable[P, T]:
    """Turn a function that returns Steps into one that returns their result, by way of `finish`."""

    @wraps(function)
    def finished(*args: P.args, **kwargs: P.kwargs) -> T:
        return finish(function(*args, **kwargs), key=function)

    return finished


def before_answering(steps: Steps[object]) -> None:
    """Hold back the request's response until the steps have ended. The view is not called again."""
    wait = Wait(steps)
    request_waits = of_request.get()
    if request_waits is None:
        _sleep_through(wait)
    elif wait.advance():
        request_waits.before_answer.append(wait)
    else:
        wait.outcome.result()


def _sleep_through(wait: Wait[T]) -> T:
    """Wait on this thread, as a task or a command may. It hears no topic, so it polls quickly instead."""
    while wait.advance():
        seconds, topic, _ = wait.pause
        sleep(seconds if topic is None else min(seconds, _LONGEST_QUICK_POLL_SECONDS))
    return wait.outcome.result()


# Shared with console/live/requests.py


class Wait(Generic[T]):
    """Steps that are under way, and in the end their result or their error."""

    def __init__(self, steps: Steps[T]) -> None:
        self.steps = steps
        self.outcome = Future[T]()
        self.pause = Pause(0)

    def advance(self) -> bool:
        """Run the next step, and return whether another follows after `self.pause`."""
        outer = of_request.set(None)  # a Postponed raised inside the generator would end it
        try:
            self.pause = next(self.steps)
        except StopIteration as end:
            self.outcome.set_result(end.value)
        except Exception as error:
            self.outcome.set_exception(error)
        finally:
            of_request.reset(outer)
        return not self.outcome.done()


class Postponed(BaseException):
    """Unwinds a view that has to wait. It is not an Exception, which Django would answer with a 500."""

    def __init__(self, wait: Wait[Any]) -> None:
        self.wait = wait


@dataclass
class RequestWaits:
    """The waits of one web request, which outlast each call of its view."""

    begun: dict[Hashable, Wait[Any]] = field(default_factory=dict)
    uses: Counter[Hashable] = field(default_factory=Counter)
    """How often the present call of the view has given each key to `finish`."""
    before_answer: list[Wait[Any]] = field(default_factory=list)
    """The waits that must end before the response is sent."""

    def forget_results(self) -> None:
        """Call once the code that waited has returned, and so will not be called again."""
        self.begun.clear()
        self.uses.clear()


of_request: ContextVar[RequestWaits | None] = ContextVar("waits", default=None)
