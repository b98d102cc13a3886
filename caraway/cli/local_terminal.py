"""This process's own streams and terminal, for a command that runs elsewhere.

A stream may be a file, which no event loop can wait for, or be shared with a process that needs it to stay
blocking. So threads read and write them.
"""

from __future__ import annotations

import asyncio
import os
import queue
import re
import select
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from caraway.protocol.terminals import MOST_DATA

STDIN, STDOUT, STDERR = 0, 1, 2
# Turns off what an editor that was cut short leaves on: mouse, focus and paste reports, and a hidden cursor
PLAIN_MODES = b"\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?25h\x1b[0m\r\n"


def fill_closed_streams() -> None:
    """Put /dev/null in place of any that is closed, or the next file to be opened would pass for it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        pass
    os.close(descriptor)


def terminal_type() -> str:
    term = os.environ.get("TERM", "")
    return term if re.fullmatch(r"[\w.+-]{1,64}", term, re.ASCII) else "xterm"


def window_size() -> tuple[int, int]:
    """Rows and columns."""
    for descriptor in (STDIN, STDOUT, STDERR):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            if rows and columns:
                return rows, columns
    return 24, 80


@contextmanager
def raw_mode() -> Iterator[None]:
    """Have every key passed on as it is typed, Ctrl-C too."""
    modes = termios.tcgetattr(STDIN)
    tty.setraw(STDIN, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):  # its window has been closed
            termios.tcsetattr(STDIN, termios.TCSADRAIN, modes)


def reset_modes() -> None:
    with suppress(OSError):
        if os.isatty(STDOUT):
            os.write(STDOUT, PLAIN_MODES)


class Escape:
    """As in ssh, `~.` at the start of a line leaves, and `~~` there is one tilde."""

    def __init__(self) -> None:
        self._is_line_start = True
        self._has_tilde = False

    def filter(self, typed: bytes) -> bytes | None:
        """What to pass on. None: the user wants to leave."""
        passed = bytearray()
        for key in typed:
            if self._has_tilde:
                if key == ord("."):
                    return None
                passed += b"~" if key == ord("~") else b"~%c" % key
                self._has_tilde = False
            elif self._is_line_start and key == ord("~"):
                self._has_tilde = True
            else:
                passed.append(key)
            self._is_line_start = key in b"\r\n"
        return bytes(passed)


def _in_thread(work: Callable[[], None]) -> None:
    def run() -> None:
        with suppress(RuntimeError):  # the loop has closed
            work()

    threading.Thread(target=run, daemon=True).start()


class InputReader:
    """Gives standard input to `on_data`, on the loop, and then b"". It reads on after each `allow`."""

    def __init__(self, on_data: Callable[[bytes], None], on_error: Callable[[OSError], None]) -> None:
        self._on_data = on_data
        self._on_error = on_error
        self._loop = asyncio.get_running_loop()
        self._is_allowed = threading.Event()
        self._is_stopped = False
        _in_thread(self._read)

    def allow(self) -> None:
        self._is_allowed.set()

    def stop(self) -> None:
        """Leave what comes from here on to the next reader."""
        self._is_stopped = True
        self.allow()

    def _read(self) -> None:
        while self._is_allowed.wait():
            try:
                select.select([STDIN], [], [])
                if self._is_stopped:
                    return
                data = os.read(STDIN, MOST_DATA)
            except BlockingIOError:
                continue
            except OSError as error:
                self._loop.call_soon_threadsafe(self._on_error, error)
                return
            self._is_allowed.clear()
            self._loop.call_soon_threadsafe(self._on_data, data)
            if not data:
                return


class OutputWriter:
    """Writes in order, however slow the reader, and tells `on_written` the mark of each piece."""

    def __init__(self, on_written: Callable[[int], None], on_error: Callable[[OSError], None]) -> None:
        self._on_written = on_written
        self._on_error = on_error
        self._loop = asyncio.get_running_loop()
        self._pieces = queue.SimpleQueue[tuple[int, bytes, int] | None]()
        self._is_done = asyncio.Event()
        _in_thread(self._write)

    def put(self, descriptor: int, data: bytes, mark: int) -> None:
        self._pieces.put((descriptor, data, mark))

    async def finish(self) -> None:
        self._pieces.put(None)
        await self._is_done.wait()

    def _write(self) -> None:
        try:
            while piece := self._pieces.get():
                descriptor, data, mark = piece
                _write_all(descriptor, data)
                self._loop.call_soon_threadsafe(self._on_written, mark)
        except OSError as error:
            self._loop.call_soon_threadsafe(self._on_error, error)
        self._loop.call_soon_threadsafe(self._is_done.set)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # as rsync leaves it
            select.select([], [descriptor], [])
