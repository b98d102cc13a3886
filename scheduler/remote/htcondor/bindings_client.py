"""The server's end of the processes that run `bindings.py`.

A process is slow to start, so each thread keeps the clients that it has used. A thread that is about to end
calls `release_clients`, which leaves them for the next.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from scheduler.remote.errors import OutOfCapacity, PermanentError, TransientError, Unauthorized

TIMEOUT_SECONDS = 20
_START_SECONDS = 40
_IDLE_SECONDS = 100  # a little less than the process waits before it exits
_MOST_CLIENTS = 8  # for each thread, and as many that no thread has
_NOBODY = 65534
_ENVIRONMENT = {
    "CONDOR_CONFIG": "ONLY_ENV",
    # Any other method would speak for the server's own account
    "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
    "_CONDOR_SEC_CLIENT_AUTHENTICATION": "REQUIRED",
}

_Key = tuple[str, str]
"""A collector's address, and a token."""

_this_thread = threading.local()
_spare: list[BindingsClient] = []
_spare_lock = threading.Lock()


class BindingsClient:
    """Calls one HTCondor pool with one token. Only one thread at a time may use it."""

    def __init__(self, collector: str, token: str) -> None:
        self.key = collector, token
        self._collector = collector
        self._token = token
        self._process: subprocess.Popen[bytes] | None = None
        self._used_at = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self._used_at > _IDLE_SECONDS

    def _running_process(self) -> subprocess.Popen[bytes]:
        if self._process and self._process.poll() is not None:
            self.close()
        if self._process is None:
            self._process = self._start()
            if not _next_line(self._process, _START_SECONDS):
                self.close()
                raise TransientError("HTCondor's bindings did not start: see the server's log.")
        return self._process

    def _start(self) -> subprocess.Popen[bytes]:
        self._folder = Path(tempfile.mkdtemp(prefix="caraway-condor-"))
        tokens = self._folder / "tokens"
        tokens.mkdir(0o700)
        (tokens / "token").touch(0o600)
        (tokens / "token").write_text(f"{self._token}\n")
        grant_access(self._folder)
        environment = _ENVIRONMENT | {
            "_CONDOR_COLLECTOR_HOST": self._collector,
            "_CONDOR_SEC_TOKEN_DIRECTORY": str(tokens),
            "_CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY": str(tokens),
        }
        command = [sys.executable, "-P", str(Path(__file__).with_name("bindings.py"))]
        return subprocess.Popen(
            command, cwd=self._folder, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def call(self, name: str, seconds: float = TIMEOUT_SECONDS, /, **arguments: Any) -> Any:
        """Call a method of `bindings.Session`, or raise RemoteError. A time-out kills the process."""
        process = self._running_process()
        assert process.stdin
        line = b""
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps([name, arguments]).encode() + b"\n")
            process.stdin.flush()
            line = _next_line(process, seconds)
        self._used_at = time.monotonic()
        if not line:
            self.close()
            schedd = arguments.get("schedd")
            daemon = f"The schedd {schedd}" if schedd else f"HTCondor at {self._collector}"
            raise TransientError(f"{daemon} did not answer in time.", in_doubt=True)
        answer = json.loads(line)
        if "error" in answer:
            raise _error_in(answer)
        return answer["result"]

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder for a job's files. Call `grant_access` once they are in it."""
        self._running_process()
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()
            shutil.rmtree(self._folder, ignore_errors=True)


def _next_line(process: subprocess.Popen[bytes], seconds: float) -> bytes:
    """A whole line of the process's output. Empty if none comes in time, or the process has ended."""
    assert process.stdout
    waiter = select.poll()
    waiter.register(process.stdout, select.POLLIN)
    line = process.stdout.readline() if waiter.poll(seconds * 1000) else b""
    return line if line.endswith(b"\n") else b""


def _error_in(answer: dict[str, str]) -> Exception:
    match answer["cause"]:
        case "request":
            return PermanentError(answer["error"])
        case "quota":
            return OutOfCapacity(answer["error"])
        case "token":
            return Unauthorized(answer["error"], in_doubt=True)
    return TransientError(answer["error"], in_doubt=True)


def grant_access(folder: Path) -> None:
    """Let the process use a folder.

    Under root it runs as nobody, because a job's ad tells the bindings which files to open.
    """
    if os.getuid() == 0:
        for path in (*folder.rglob("*"), folder):
            os.chown(path, _NOBODY, _NOBODY, follow_symlinks=False)


def _thread_clients() -> dict[_Key, BindingsClient]:
    """This thread's clients, the least recently used first."""
    clients: dict[_Key, BindingsClient] = vars(_this_thread).setdefault("clients", {})
    return clients


def client_for(collector: str, token: str) -> BindingsClient:
    close_idle_clients()
    clients = _thread_clients()
    key = collector, token
    client = clients.pop(key, None) or _take_spare(key) or BindingsClient(collector, token)
    clients[key] = client
    if len(clients) > _MOST_CLIENTS:
        least_recent = next(iter(clients))
        clients.pop(least_recent).close()
    return client


def _take_spare(key: _Key) -> BindingsClient | None:
    with _spare_lock:
        for client in _spare:
            if client.key == key:
                _spare.remove(client)
                return client
    return None


def release_clients() -> None:
    """Leave this thread's clients for other threads."""
    clients = _thread_clients()
    with _spare_lock:
        _spare.extend(clients.values())
    clients.clear()
    close_idle_clients()


def close_idle_clients(every: bool = False) -> None:
    """End the processes of this thread's idle clients and of idle spares; with `every`, of all of those."""
    clients = _thread_clients()
    for key, client in list(clients.items()):
        if every or client.is_idle:
            clients.pop(key).close()
    with _spare_lock:
        kept = [] if every else [client for client in _spare if not client.is_idle][-_MOST_CLIENTS:]
        unwanted = [client for client in _spare if client not in kept]
        _spare[:] = kept
    for client in unwanted:
        client.close()
