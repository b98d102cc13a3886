"""Giving a session's command its input, as fast as it takes it."""

import asyncio
import os
from collections.abc import Callable

from caraway.agent.terminals.ends import Ends
from caraway.agent.terminals.scrollback import Scrollback

_CONTROL_D = b"\x04"


class CommandInput:
    """`on_taken` is called when `pending` has shrunk, and `on_end` when a pipe has had the last of it."""

    def __init__(
        self, ends: Ends, scrollback: Scrollback, on_taken: Callable[[], None], on_end: Callable[[], None]
    ) -> None:
        self.pending = bytearray()
        self._descriptor: int | None = ends.input
        self._is_pty = ends.is_pty
        self._scrollback = scrollback
        self._on_taken = on_taken
        self._on_end = on_end
        self._is_complete = False  # nothing follows what is pending
        self._is_mid_line = False
        self._loop = asyncio.get_running_loop()
        os.set_blocking(ends.input, False)

    def add(self, data: bytes) -> None:
        self.pending += data
        self._write()

    def end(self) -> None:
        self._is_complete = True
        self._write()

    def rewind(self) -> None:
        """Drop what the command has not taken. A client that has come back sends it again."""
        self.pending.clear()
        self._is_complete = False

    def _write(self) -> None:
        if self.pending:
            taken = self._offer()
            if taken:
                self._is_mid_line = self.pending[taken - 1] not in b"\r\n"
                del self.pending[:taken]
                self._scrollback.count_input(taken)
                self._on_taken()
        if self._descriptor is None:
            return
        if self.pending:
            self._loop.add_writer(self._descriptor, self._write)
        elif self._is_complete and self._is_pty:
            self._type_end(self._descriptor)
        elif self._is_complete:
            self.close()
            self._on_end()
        else:
            self._loop.remove_writer(self._descriptor)

    def _offer(self) -> int:
        """How much is dealt with. What the command no longer reads is dropped."""
        if self._descriptor is None:
            return len(self.pending)
        try:
            return os.write(self._descriptor, self.pending)
        except BlockingIOError:
            return 0
        except OSError:
            return len(self.pending)

    def _type_end(self, master: int) -> None:
        """A terminal's input has no end but Ctrl-D, of which the first only sends an unfinished line."""
        try:
            os.write(master, _CONTROL_D * (1 + self._is_mid_line))
        except BlockingIOError:
            self._loop.add_writer(master, self._write)
            return
        except OSError:
            pass
        self.close()

    def close(self) -> None:
        """A pty's master stays open, for the output."""
        if self._descriptor is not None:
            self._loop.remove_writer(self._descriptor)
            if not self._is_pty:
                os.close(self._descriptor)
            self._descriptor = None
