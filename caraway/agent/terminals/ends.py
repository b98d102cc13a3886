"""The pty or the pipes between the agent and a session's command.

Make them while acting as the job's account, so that the command may open them again by name.
"""

import contextlib
import fcntl
import os
import stat
import struct
import termios
from typing import NamedTuple

from caraway.protocol.terminals import MOST_DATA

# Python's termios lacks these
_TIOCSPTLCK = 0x80045431 if os.uname().machine.startswith("ppc") else 0x40045431
_TIOCGPTPEER = 0x20005441 if os.uname().machine.startswith("ppc") else 0x5441
_IUTF8 = 0o40000
_PTMX = os.makedev(5, 2)
_TERMINAL = os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC


class Ends(NamedTuple):
    """The agent's descriptors. A pty's master is both `input` and `output`."""

    input: int
    output: int
    errors: int | None = None

    @property
    def is_pty(self) -> bool:
        return self.input == self.output

    def close(self) -> None:
        for descriptor in set(self):
            if descriptor is not None:
                os.close(descriptor)


def open_pipes() -> tuple[Ends, list[int]]:
    """The agent's ends, and the command's three streams."""
    pipes: list[tuple[int, int]] = []
    with contextlib.ExitStack() as undo:
        for _ in range(3):
            pipes.append(os.pipe())
            for end in pipes[-1]:
                undo.callback(os.close, end)
        undo.pop_all()
    stdin, stdout, stderr = pipes
    for end in (stdin[1], stdout[0]):
        with contextlib.suppress(OSError):  # the account has used up its allowance
            fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 2 * MOST_DATA)
    return Ends(stdin[1], stdout[0], stderr[0]), [stdin[0], stdout[1], stderr[1]]


def open_pty(rows: int, columns: int, root: str = "") -> tuple[Ends, list[int]]:
    """Like `open_pipes`. In a container's `root` if that can be, since tmux looks for its terminal there."""
    with contextlib.ExitStack() as undo:
        master = _open_master(root)
        undo.callback(os.close, master)
        fcntl.ioctl(master, _TIOCSPTLCK, struct.pack("i", 0))
        resize(master, rows, columns)
        modes = termios.tcgetattr(master)
        modes[0] |= _IUTF8  # so that Backspace takes back a whole character
        termios.tcsetattr(master, termios.TCSANOW, modes)
        streams = []
        for _ in range(3):
            streams.append(fcntl.ioctl(master, _TIOCGPTPEER, _TERMINAL))
            undo.callback(os.close, streams[-1])
        undo.pop_all()
    return Ends(master, master), streams


def _open_master(root: str) -> int:
    if root:
        with contextlib.suppress(OSError):
            master = os.open(f"{root}/dev/pts/ptmx", _TERMINAL | os.O_NONBLOCK | os.O_NOFOLLOW)
            status = os.fstat(master)
            if stat.S_ISCHR(status.st_mode) and status.st_rdev == _PTMX:  # the job could put anything there
                return master
            os.close(master)
    return os.open("/dev/ptmx", _TERMINAL)


def resize(master: int, rows: int, columns: int) -> None:
    if rows and columns:
        termios.tcsetwinsize(master, (rows, columns))
