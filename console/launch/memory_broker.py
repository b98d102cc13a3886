"""Kombu's in-memory broker, changed so that a worker sleeps until a message comes and does not poll."""

from __future__ import annotations

import threading
from collections import defaultdict
from queue import Empty
from typing import Any

from kombu.transport import memory

_arrived: defaultdict[str, threading.Event] = defaultdict(threading.Event)


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:
        super()._put(queue, message, **kwargs)
        _arrived[queue].set()


class Transport(memory.Transport):
    """For workers that each consume one queue."""

    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        (queue,) = self._callbacks  # type: ignore[misc]
        _arrived[queue].clear()
        try:
            self.cycle.get(self._deliver)  # type: ignore[union-attr]
        except Empty:
            _arrived[queue].wait()
