"""Reading a session's output into its scrollback, no faster than its client takes it."""

import asyncio
import os
from collections import deque
from collections.abc import Callable

from caraway.agent.terminals.ends import Ends
from caraway.agent.terminals.scrollback import Scrollback
from caraway.protocol.terminals import MOST_DATA, Kind

MOST_SWITCHES = 1024  # between output and error output, that the client has yet to see
UNWATCHED_PAUSE = 0.01  # so that a `yes` which nobody sees does not keep the agent busy
LAST_BYTES = 256 << 10  # more than a pty holds. What follows is from the background, after the command


class CommandOutput:
    """With no client, a pty is read on and the oldest output is lost. Pipes wait, and lose nothing."""

    def __init__(self, ends: Ends, scrollback: Scrollback, on_change: Callable[[], None]) -> None:
        self.scrollback = scrollback
        self._on_change = on_change
        self._is_pty = ends.is_pty
        self._open = {ends.output: Kind.OUTPUT}
        if ends.errors is not None:
            self._open[ends.errors] = Kind.ERROR_OUTPUT
        self._switches = deque([(0, Kind.OUTPUT)])  # where each stretch of one kind begins
        self._limit: int | None = None if ends.is_pty else scrollback.capacity  # offset not to be read past
        self._ends_by: int | None = None  # an offset, once a pty's command has exited
        self._is_reading = False
        self._loop = asyncio.get_running_loop()
        for descriptor in self._open:
            os.set_blocking(descriptor, False)
        self._update()

    @property
    def start(self) -> int:
        return max(self.scrollback.start, self._switches[0][0])

    @property
    def is_complete(self) -> bool:
        return not self._open or (self._ends_by is not None and self.scrollback.end >= self._ends_by)

    def piece(self, offset: int, most: int) -> tuple[Kind, bytes]:
        """The output at an offset from `start` on, up to where its kind changes."""
        for begins, kind in reversed(self._switches):
            if begins <= offset:
                return kind, self.scrollback.read(offset, most)
            most = min(most, begins - offset)
        raise IndexError(offset)

    def allow(self, seen: int, window: int) -> None:
        """Read on, to a window beyond what the client has seen."""
        self._limit = seen + min(window, self.scrollback.capacity)
        while len(self._switches) > 1 and self._switches[1][0] <= seen:
            self._switches.popleft()
        self._update()

    def unwatch(self) -> None:
        if self._is_pty:
            self._limit = None
            self._update()

    def command_exited(self) -> None:
        """As with ssh, pipes are read to their end, and a pty only until it is empty."""
        if self._is_pty:
            self._ends_by = self.scrollback.end + LAST_BYTES
            self._update()

    def _room(self) -> int:
        if len(self._switches) > MOST_SWITCHES or self.is_complete:
            return 0
        return MOST_DATA if self._limit is None else min(self._limit - self.scrollback.end, MOST_DATA)

    def _update(self) -> None:
        self._set_reading(self._room() > 0)
        if self._is_reading and self._ends_by is not None:  # an empty pty never becomes readable
            self._loop.call_soon(self._read, next(iter(self._open)))

    def _set_reading(self, is_wanted: bool) -> None:
        if is_wanted != self._is_reading:
            self._is_reading = is_wanted
            for descriptor in self._open:
                if is_wanted:
                    self._loop.add_reader(descriptor, self._read, descriptor)
                else:
                    self._loop.remove_reader(descriptor)

    def _read(self, descriptor: int) -> None:
        if descriptor not in self._open or self._room() <= 0:
            return
        try:
            data = os.read(descriptor, self._room())
        except BlockingIOError:
            if self._ends_by is None:
                return
            self._ends_by = self.scrollback.end
        except OSError:  # a pty that no process has open
            self._end(descriptor)
        else:
            self._keep(descriptor, data)
        if self._limit is None and self._ends_by is None:
            self._set_reading(False)
            self._loop.call_later(UNWATCHED_PAUSE, self._update)
        else:
            self._update()
        self._on_change()

    def _keep(self, descriptor: int, data: bytes) -> None:
        if not data:
            self._end(descriptor)
            return
        if self._switches[-1][1] != self._open[descriptor]:
            self._switches.append((self.scrollback.end, self._open[descriptor]))
        self.scrollback.append(data)

    def _end(self, descriptor: int) -> None:
        """A pty's master stays open, since to close it would hang up on a command that is still exiting."""
        self._loop.remove_reader(descriptor)
        del self._open[descriptor]
        if not self._is_pty:
            os.close(descriptor)

    def close(self) -> None:
        for descriptor in list(self._open):
            self._end(descriptor)
