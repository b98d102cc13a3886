"""Replacing a running agent or `caraway up` with the code that is installed now, under the same pid."""

import argparse
import contextlib
import fcntl
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from caraway.errors import CarawayError

RESTART_SIGNAL = signal.SIGUSR2  # SIGHUP is what a closing terminal sends, and stops the jobs
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, RESTART_SIGNAL)
READY_SECONDS = 80  # less than systemd gives a reload
PAUSE_SECONDS = 0.05


class PidFile:
    """The lock that keeps a folder to one process, and by which others find that process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ready_file = path.with_suffix(".ready")
        self._descriptor: int | None = None

    def acquire(self) -> bool:
        """Take the lock, or keep the one from before a restart. False if another process has it."""
        descriptor = self._inherited() or os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        os.set_inheritable(descriptor, False)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        self._ready_file.unlink(missing_ok=True)
        line = f"{os.getpid()}\n".encode()
        os.pwrite(descriptor, line, 0)
        os.ftruncate(descriptor, len(line))
        return True

    def _inherited(self) -> int | None:
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                if os.get_inheritable(descriptor) and os.path.samefile(descriptor, self.path):
                    return descriptor
        return None

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def holder(self) -> int | None:
        """The pid of the process that has the lock, if one has."""
        with contextlib.suppress(FileNotFoundError, ValueError), self.path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.readline())
        return None

    @property
    def is_ready(self) -> bool:
        """Whether the holder has finished starting, and so takes signals."""
        return self._ready_file.exists() and self.holder() is not None

    def mark_ready(self) -> None:
        with contextlib.suppress(OSError):  # a full disk must not stop it
            self._ready_file.touch()

    def restart_holder(self, name: str) -> None:
        """Have the holder restart, and wait until it has. `name` is what errors call it."""
        pid = self.holder()
        if pid is None:
            raise CarawayError(f"No {name} is running in {self.path.parent}. Check --home.")
        self._wait(pid, lambda: self.is_ready, f"The {name} is starting or stopping, or is of release 0.1.0")
        self._ready_file.unlink(missing_ok=True)
        os.kill(pid, RESTART_SIGNAL)
        self._wait(pid, lambda: self.is_ready, f"The {name} has not come back")

    def _wait(self, pid: int, is_done: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + READY_SECONDS
        while not is_done():
            if self.holder() != pid or time.monotonic() > deadline:
                raise CarawayError(f"{failure}. Its log says more.")
            time.sleep(PAUSE_SECONDS)

    def restart_self(self, environment: Mapping[str, str]) -> NoReturn:
        """Run this process's command again in its place. The lock is kept, and signals wait for it."""
        block_signals()
        if self._descriptor is not None:
            os.set_inheritable(self._descriptor, True)
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def parse_with_restart(parser: argparse.ArgumentParser, argv: list[str], name: str) -> argparse.Namespace:
    """Add --restart to a parser that has --home, and parse."""
    meaning = f"have the {name} that runs in --home start again with the installed code, and keep its jobs"
    parser.add_argument("--restart", action="store_true", help=meaning)
    options = parser.parse_args(argv)
    if options.restart and options != parser.parse_args(["--restart"], argparse.Namespace(home=options.home)):
        parser.error(f"--restart takes only --home: the {name} keeps the flags that it was started with")
    return options


def block_signals() -> None:
    """Keep signals pending, for the process that this one is to become. Call it on the main thread."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # another thread may still be given one
            signal.signal(number, lambda caught, _: signal.raise_signal(caught))


def unblock_signals() -> None:
    """Take the signals that came during a restart. Call it once they have handlers."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
