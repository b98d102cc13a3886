"""Keeps an expression that has crashed one process from crashing the next.

During each evaluation, a fingerprint of its expressions is kept in a memory-mapped file, which costs no
system call. A starting process reads the files of dead ones, and treats the fingerprints in them as suspects.
They are only suspects, because the process may have been killed from outside. A suspect is evaluated in a
child process, with limits on memory and time, and is refused only if it crashes the child too.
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
_DIGEST_BYTES = 8
_ENTRIES = 512
BLANK = bytes(_DIGEST_BYTES)
_KILLED_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
_CHILD_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; from caraway.language import classads; classads.serve()"
)


class Fingerprint(NamedTuple):
    """Identifies the expressions of an evaluation, whatever constants they read."""

    digest: bytes
    offsets: slice
    """Where the digest is written in the file. It depends on the digest, so threads seldom collide."""


def fingerprint(texts: Iterable[str]) -> Fingerprint:
    digest = hashlib.blake2b(json.dumps(sorted(texts)).encode(), digest_size=_DIGEST_BYTES).digest()
    start = int.from_bytes(digest) % _ENTRIES * _DIGEST_BYTES
    return Fingerprint(digest, slice(start, start + _DIGEST_BYTES))


class EvaluationCrashed(Exception):
    """The evaluation crashed the child process, or passed its limits."""


class _Child:
    """The child process that evaluates suspects. It is started on first use, and again after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: bytes) -> Any:
        """Send a pickled request, and return the answer. A child that is killed from outside gets one retry.

        Raises EvaluationCrashed, or OSError if no child can be started, which is not the request's fault.
        """
        for _ in range(2):
            process = self._process or self._start()
            self._process = process
            assert process.stdin and process.stdout
            with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                process.stdin.write(request)
                process.stdin.flush()
                return pickle.load(process.stdout)
            self._process = None
            process.communicate()
            if process.returncode not in _KILLED_FROM_OUTSIDE:
                break
        raise EvaluationCrashed

    def _start(self) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        command = [sys.executable, "-c", _CHILD_PROGRAM, *sys.path]
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        assert process.stdout
        if not process.stdout.read(1):
            process.communicate()
            raise OSError("Cannot start the process that evaluates suspect expressions.")
        return process


def serve(evaluate: Callable[..., object]) -> None:
    """Answer the parent's requests, in the child process, until the parent closes the pipe."""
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
    """This process's record of evaluations in progress, and the suspects that it knows of."""

    def __init__(self) -> None:
        self.in_progress: bytearray | mmap.mmap = bytearray(_DIGEST_BYTES * _ENTRIES)
        self.suspects: dict[bytes, float] = {}
        """For each suspect digest, the `time.monotonic()` at which suspicion ends."""
        self._folder: Path | None = None
        self._crashing_requests: set[bytes] = set()
        self._child = _Child()
        self._lock = threading.Lock()

    def start(self, folder: Path) -> None:
        """Create this process's file, and load the suspects. Call it before evaluating any job.

        All the pool's processes share the folder.
        """
        folder.mkdir(mode=0o700, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for path in folder.glob("marks-*"):
                _collect_suspects(path)
            # The file stays locked while this process lives, which is how others tell that it is alive
            descriptor = os.open(folder / f"marks-{os.urandom(8).hex()}", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, bytes(_DIGEST_BYTES * _ENTRIES))
            self._folder = folder
            self.in_progress = mmap.mmap(descriptor, _DIGEST_BYTES * _ENTRIES)
            for path in folder.glob("suspect-*"):
                if path.stat().st_mtime < time.time() - SUSPECT_SECONDS:
                    path.unlink()
                else:
                    self.suspects[_digest_of(path)] = time.monotonic() + SUSPECT_SECONDS
            self.suspects |= dict.fromkeys(map(_digest_of, folder.glob("lethal-*")), float("inf"))

    def evaluate_in_child(self, digest: bytes, *request: object) -> Any:
        """Evaluate a suspect in the child process. Raises EvaluationCrashed."""
        message = pickle.dumps(request)
        request_hash = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()
        with self._lock:
            if request_hash in self._crashing_requests:
                raise EvaluationCrashed
            try:
                value = self._child.ask(message)
            except EvaluationCrashed:
                self._crashing_requests.add(request_hash)
                self._record_crash(digest)
                raise
            if self.suspects.get(digest, 0) < time.monotonic():
                self.suspects.pop(digest, None)
        return value

    def _record_crash(self, digest: bytes) -> None:
        """Keep the digest a suspect for good, in this process and in later ones."""
        log.warning("An expression killed the process that evaluated it, and counts as an error.")
        self.suspects[digest] = float("inf")
        if self._folder:
            with suppress(OSError):  # without the file, the crash is found again after the next start
                (self._folder / f"lethal-{digest.hex()}").touch()


def _digest_of(path: Path) -> bytes:
    return bytes.fromhex(path.name.partition("-")[2])


def _collect_suspects(path: Path) -> None:
    """If the process that owned this file is dead, record its evaluations as suspects and delete the file."""
    with path.open("r+b") as file, suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        while digest := file.read(_DIGEST_BYTES):
            if any(digest):
                path.with_name(f"suspect-{digest.hex()}").touch()
        path.unlink()


CONTAINMENT = Containment()
