"""What the kernel does for a supervisor that has been stopped or killed, with no help from any process."""

import ctypes
import fcntl
import os
import signal
import socket
import time
from typing import ClassVar

_TIMER_ABSTIME = 1
_librt = ctypes.CDLL("librt.so.1")


class _SignalEvent(ctypes.Structure):
    """sigevent(3type). All zeros but for the number means: send that signal."""

    _fields_ = (("value", ctypes.c_void_p), ("number", ctypes.c_int), ("rest", ctypes.c_byte * 52))


class AlarmClock:
    """Sends this process SIGCONT, so that not even SIGSTOP keeps it from ending its jobs with the lease."""

    def __init__(self) -> None:
        self._timer = ctypes.c_void_p()
        self._set_for = 0.0
        event = _SignalEvent(number=signal.SIGCONT)
        _librt.timer_create(time.CLOCK_BOOTTIME, ctypes.byref(event), ctypes.byref(self._timer))

    def set(self, steady_time: float) -> None:
        """Ring at that time, and then each second."""
        steady_time = max(steady_time, 1)  # zero would turn it off
        if steady_time == self._set_for:
            return
        self._set_for = steady_time
        setting = (ctypes.c_long * 4)(1, 0, int(steady_time), int(steady_time % 1 * 1e9))
        _librt.timer_settime(self._timer, _TIMER_ABSTIME, setting, None)


class Tripwire:
    """Kills a process group when this process dies.

    Both ends of a socket pair are set to send the group SIGKILL when they become readable. The kernel closes
    them as the process dies, and closing either makes the other readable.
    """

    _spare: ClassVar[list[tuple[socket.socket, socket.socket]]] = []  # aiming one costs less than making it

    def __init__(self, group: int) -> None:
        self._ends = self._spare.pop() if self._spare else _armed_pair()
        self._aim_at(-group)

    def _aim_at(self, owner: int) -> None:
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, owner)

    def close(self) -> None:
        self._aim_at(0)
        self._spare.append(self._ends)


def _armed_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair()
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    return ends
