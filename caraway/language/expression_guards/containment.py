"""Keeps an expression that has killed a process from killing the next one.

While the ClassAd library evaluates, the expressions' fingerprint stands in a file that is mapped into memory,
which costs no system call. A process that starts finds what dead ones left there. That makes a suspect and
no more, since the process may have been killed from outside. A suspect is evaluated in a child process, with
limits on memory and time, and only an evaluation that kills the child too is refused.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import logging
import mmap
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

log = logging.getLogger(__name__)

SUSPECT_SECONDS = 3600
CHILD_BYTES = 512 << 20  # beyond what the child needs to start
CHILD_CPU_SECONDS = 2
_WIDTH, _PLACES = 8, 512
BLANK = bytes(_WIDTH)
_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from caraway.language import classads; classads.serve()"


class Fingerprint(NamedTuple):
    """Of the expressions in an evaluation, whatever constants they read."""

    digest: bytes
    place: slice
    """In the file, so that threads seldom overwrite one another's."""


def fingerprint(texts: Iterable[str]) -> Fingerprint:
    digest = hashlib.blake2b(json.dumps(sorted(texts)).encode(), digest_size=_WIDTH).digest()
    start = int.from_bytes(digest) % _PLACES * _WIDTH
    return Fingerprint(digest, slice(start, start + _WIDTH))


class Killed(Exception):
    """The evaluation killed the child process."""


class _Child:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: bytes) -> Any:
        """Raises Killed, or OSError if no child can be had, which says nothing about the request."""
        for _ in range(2):
            self._process = process = self._process or self._started()
            assert process.stdin and process.stdout
            with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                process.stdin.write(request)
                process.stdin.flush()
                return pickle.load(process.stdout)
            self._process = None
            process.communicate()
            if process.returncode not in _FROM_OUTSIDE:
                break
        raise Killed

    def _started(self) -> subprocess.Popen[bytes]:
        pipe, command = subprocess.PIPE, [sys.executable, "-c", _CHILD, *sys.path]
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        assert process.stdout
        if not process.stdout.read(1):
            process.communicate()
            raise OSError("Cannot start the process that evaluates suspect expressions.")
        return process


def serve(evaluate: Callable[..., object]) -> None:
    """The child's side. It ends when its parent closes the pipe."""
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    with suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_AS, (in_use + CHILD_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answer = b"."  # says that it is ready
    with suppress(EOFError, BrokenPipeError):
        while True:
            sys.stdout.buffer.write(answer)
            sys.stdout.buffer.flush()
            request = pickle.load(sys.stdin.buffer)
            signal.setitimer(signal.ITIMER_PROF, CHILD_CPU_SECONDS)
            answer = pickle.dumps(evaluate(*request))


class Containment:
    def __init__(self) -> None:
        self.marks: bytearray | mmap.mmap = bytearray(_WIDTH * _PLACES)
        self.suspects: dict[bytes, float] = {}
        """By digest, until when on the steady clock."""
        self._folder: Path | None = None
        self._lethal: set[bytes] = set()
        self._child, self._lock = _Child(), threading.Lock()

    def start(self, folder: Path) -> None:
        """For a server's process, before it evaluates any job. The pool's processes share the folder."""
        folder.mkdir(mode=0o700, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for path in folder.glob("marks-*"):
                _collect(path)
            # It stays open and locked for as long as this process lives
            own = os.open(folder / f"marks-{os.urandom(8).hex()}", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(own, fcntl.LOCK_EX)
            os.write(own, bytes(_WIDTH * _PLACES))
            self._folder, self.marks = folder, mmap.mmap(own, _WIDTH * _PLACES)
            for path in folder.glob("suspect-*"):
                if path.stat().st_mtime < time.time() - SUSPECT_SECONDS:
                    path.unlink()
                else:
                    self.suspects[_digest_of(path)] = time.monotonic() + SUSPECT_SECONDS
            self.suspects |= dict.fromkeys(map(_digest_of, folder.glob("lethal-*")), float("inf"))

    def evaluate_apart(self, digest: bytes, *request: object) -> Any:
        """The value of a suspect, from the child process. Raises Killed."""
        message = pickle.dumps(request)
        exactly = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()
        with self._lock:
            if exactly in self._lethal:
                raise Killed
            try:
                value = self._child.ask(message)
            except Killed:
                self._lethal.add(exactly)
                self._convict(digest)
                raise
            if self.suspects.get(digest, 0) < time.monotonic():
                self.suspects.pop(digest, None)
        return value

    def _convict(self, digest: bytes) -> None:
        log.warning("An expression killed the process that evaluated it, and counts as an error.")
        self.suspects[digest] = float("inf")
        if self._folder:
            with suppress(OSError):  # then it is found out once more, after the next start
                (self._folder / f"lethal-{digest.hex()}").touch()


def _digest_of(path: Path) -> bytes:
    return bytes.fromhex(path.name.partition("-")[2])


def _collect(path: Path) -> None:
    """Make suspects of what a process was evaluating, if it is dead."""
    with path.open("r+b") as file, suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        while digest := file.read(_WIDTH):
            if any(digest):
                path.with_name(f"suspect-{digest.hex()}").touch()
        path.unlink()


CONTAINMENT = Containment()
