"""The server's end of the process that holds HTCondor's bindings."""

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

from scheduler.remote.backends.base import NoRoom, PermanentError, TransientError, Unauthorized

PATIENCE_SECONDS = 20
_START_SECONDS = 40
_REUSED_FOR = 100  # seconds: a little less than the process waits before it leaves
_MOST_LINKS = 8  # of one thread, and of those that no thread has
_NOBODY = 65534
_CONFIGURATION = {
    "CONDOR_CONFIG": "ONLY_ENV",
    # Any other method would speak for the server's own account
    "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
    "_CONDOR_SEC_CLIENT_AUTHENTICATION": "REQUIRED",
}
_own = threading.local()
_spare: list[tuple[tuple[str, str], Link]] = []
_spare_lock = threading.Lock()


class Link:
    """One identity's way to one pool. It belongs to one thread, until that puts it back."""

    def __init__(self, collector: str, token: str) -> None:
        self._collector, self._token = collector, token
        self._process: subprocess.Popen[bytes] | None = None
        self._used_at = time.monotonic()

    @property
    def is_spent(self) -> bool:
        return time.monotonic() - self._used_at > _REUSED_FOR

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process and self._process.poll() is not None:
            self.close()
        if self._process is None:
            self._folder = Path(tempfile.mkdtemp(prefix="caraway-condor-"))
            tokens = self._folder / "tokens"
            tokens.mkdir(0o700)
            (tokens / "token").touch(0o600)
            (tokens / "token").write_text(f"{self._token}\n")
            hand_over(self._folder)
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("bindings.py"))],
                cwd=self._folder,
                env=_CONFIGURATION
                | {"_CONDOR_COLLECTOR_HOST": self._collector, "_CONDOR_SEC_TOKEN_DIRECTORY": str(tokens)}
                | {"_CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY": str(tokens)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        return self._process

    def call(self, name: str, seconds: float = PATIENCE_SECONDS, /, **arguments: Any) -> Any:
        """Call a method of bindings.Session. Past its time, the process is killed."""
        seconds += _START_SECONDS * (self._process is None)
        process = self._started()
        assert process.stdin and process.stdout
        line = b""
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps([name, arguments]).encode() + b"\n")
            process.stdin.flush()
            waiter = select.poll()
            waiter.register(process.stdout, select.POLLIN)
            if waiter.poll(seconds * 1000):
                line = process.stdout.readline()
        self._used_at = time.monotonic()
        if not line.endswith(b"\n"):
            self.close()
            raise TransientError(f"HTCondor at {self._collector} did not answer in time.", in_doubt=True)
        answer = json.loads(line)
        if "error" in answer:
            raise _error_in(answer)
        return answer["result"]

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for files on their way. `hand_over` lets the process use what is in it."""
        self._started()
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()
            shutil.rmtree(self._folder, ignore_errors=True)


def _error_in(answer: dict[str, str]) -> Exception:
    match answer["cause"]:
        case "request":
            return PermanentError(answer["error"])
        case "quota":
            return NoRoom(answer["error"])
        case "token":
            return Unauthorized(answer["error"], in_doubt=True)
    return TransientError(answer["error"], in_doubt=True)


def hand_over(folder: Path) -> None:
    """Under root the process becomes nobody, since a job's ad tells the bindings which files to open."""
    if os.getuid() == 0:
        for path in (*folder.rglob("*"), folder):
            os.chown(path, _NOBODY, _NOBODY, follow_symlinks=False)


def _links() -> dict[tuple[str, str], Link]:
    links: dict[tuple[str, str], Link] = vars(_own).setdefault("links", {})
    return links


def link_to(collector: str, token: str) -> Link:
    links = _links()
    close_spent()
    key = collector, token
    link = links[key] = links.pop(key) if key in links else _spare_or_new(key)  # the latest used goes last
    if len(links) > _MOST_LINKS:
        links.pop(next(iter(links))).close()
    return link


def _spare_or_new(key: tuple[str, str]) -> Link:
    with _spare_lock:
        for at, (its_key, _) in enumerate(_spare):
            if its_key == key:
                return _spare.pop(at)[1]
    return Link(*key)


def put_back() -> None:
    """Leave this thread's links for the next thread, since a process is slow to start."""
    links = _links()
    with _spare_lock:
        _spare.extend(links.items())
    links.clear()
    close_spent()


def close_spent(every: bool = False) -> None:
    links = _links()
    for key in [key for key, link in links.items() if every or link.is_spent]:
        links.pop(key).close()
    with _spare_lock:
        kept = [] if every else [(key, link) for key, link in _spare if not link.is_spent][-_MOST_LINKS:]
        spent = [link for key, link in _spare if (key, link) not in kept]
        _spare[:] = kept
    for link in spent:
        link.close()
