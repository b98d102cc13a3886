"""Appending to user logs: each entry once and in order, as its account, across crashes.

What is about to be appended is journalled first, with the length of the log at the time. After a crash,
the log shows how much of it arrived. Events that their log does not take wait in the backlog.
"""

import logging
import os
import stat
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec

from caraway.agent.accounts import AccountFinder
from caraway.agent.failures import RunFailure
from caraway.agent.user_logs.file_calls import FileCalls
from caraway.agent.user_logs.log_backlog import Backlog, Key, WaitingLog
from caraway.private_files import write_atomically
from caraway.protocol import LogEntry
from caraway.transfer.reader import open_path

logger = logging.getLogger(__name__)

OTHERS_BYTES = 16 << 20  # that other programs may have added to a log, among which ours are looked for
SMALL_BACKLOG = 1 << 20  # which is tried again with each new event, and not only from time to time
RETRIED_AT_ONCE = 200  # logs

T = TypeVar("T")


class Append(msgspec.Struct):
    """Bytes to add to a log, and the log's length before them."""

    account: str
    path: str
    offset: int | None  # None: the log was out of reach
    data: bytes


class State(msgspec.Struct):
    """The journal: the cursor of the last entry taken, and the appends that may not have been made yet."""

    cursor: tuple[int, int] = (0, 0)
    appends: list[Append] = []


class UserLogs:
    """Safe to use from several threads. `errors` lists the logs that cannot be written."""

    def __init__(self, path: Path, accounts: AccountFinder) -> None:
        self.path = path
        self.accounts = accounts
        self.state = msgspec.msgpack.decode(path.read_bytes(), type=State) if path.exists() else State()
        self.saved = self.state
        self.backlog = Backlog(path.with_name(f"{path.name}-waiting"))
        self.errors = self.backlog.errors()
        self.file_calls = FileCalls()
        self.lock = threading.Lock()

    def write(self, entries: list[LogEntry]) -> tuple[int, int]:
        """Append what is new, or with no entries try the logs that wait. Returns the cursor.

        Raises OSError if the journal cannot be written. The same entries may then be given again.
        """
        with self.lock:
            self._apply_appends()  # what a crash left over
            if new_entries := [entry for entry in entries if entry.cursor > self.state.cursor]:
                self._save(State(new_entries[-1].cursor, self._plan(new_entries)))
                self._apply_appends()
            if not entries:
                self._retry(list(islice(self.backlog.logs, RETRIED_AT_ONCE)))
                self.backlog.forget(self.backlog.expired())
                self.errors = self.backlog.errors()
            return self.state.cursor

    def rewind(self) -> None:
        """Reset the cursor, on a move to another pool, whose events are numbered afresh."""
        with self.lock:
            self._save(msgspec.structs.replace(self.state, cursor=(0, 0)))

    def _save(self, state: State) -> None:
        write_atomically(self.path, msgspec.msgpack.encode(state))
        self.state = self.saved = state

    def _plan(self, entries: list[LogEntry]) -> list[Append]:
        """One append for each log of these entries."""
        texts = defaultdict(list)
        for entry in entries:
            texts[entry.account, entry.path].append(entry.text)
        return [
            Append(*key, None if key in self.backlog.logs else self._length(key), "".join(parts).encode())
            for key, parts in texts.items()
        ]

    def _length(self, key: Key) -> int | None:
        try:
            return self._as_its_account(key, partial(_length_of, key[1]))
        except (OSError, ValueError, RunFailure):
            return None

    def _apply_appends(self) -> None:
        """Make the journalled appends. Any that fails joins the backlog, so that it holds up no other log."""
        waiting = {}
        to_retry = []
        for append in self.state.appends:
            key = append.account, append.path
            if earlier := self.backlog.logs.get(key):
                waiting[key] = earlier, append.data
                if earlier.size < SMALL_BACKLOG:
                    to_retry.append(key)
            elif error := self._try_append(append):
                account, path = key
                logger.warning(
                    "Cannot write the user log %r as %s: %s. Its events wait.", path, account, error
                )
                waiting[key] = WaitingLog(append.offset, error), append.data
        if waiting:
            self.backlog.add(self.state.cursor, waiting)
            self.errors = self.errors or self.backlog.errors()
        if self.state.appends:
            self.state = State(self.state.cursor)  # they are dealt with, even if the save fails
        if self.state != self.saved:
            self._save(self.state)
        self._retry(to_retry[:RETRIED_AT_ONCE])

    def _retry(self, keys: list[Key]) -> None:
        written = []
        for key in keys:
            log = self.backlog.logs.pop(key)
            self.backlog.logs[key] = log  # at the back of the queue
            if error := self._open_error(key):
                log.error = error
                continue
            if log.offset is None:
                length = self._length(key)
                if length is None:
                    continue
                self.backlog.note_offset(key, length)
                log = self.backlog.logs[key]
            if error := self._try_append(Append(*key, log.offset, self.backlog.events(key))):
                log.error = error
            else:
                logger.info("The user log %r is written again.", key[1])
                written.append(key)
        self.backlog.forget(written)

    def _open_error(self, key: Key) -> str:
        """Why the log cannot be opened, or "". Appending nothing shows that without reading its backlog."""
        return self._try_append(Append(*key, 0, b""))

    def _try_append(self, append: Append) -> str:
        """Make the append, and return the error, or ""."""
        try:
            self._as_its_account((append.account, append.path), partial(_append_once, append))
        except (OSError, ValueError, RunFailure) as error:
            return getattr(error, "strerror", None) or str(error)
        return ""

    def _as_its_account(self, key: Key, call: Callable[[], T]) -> T:
        def acting() -> T:
            with self.accounts.find(key[0]).acting():
                return call()

        return self.file_calls.run(*key, acting)


def _length_of(path: str) -> int:
    os.stat(os.path.dirname(path))
    return os.stat(path).st_size if os.path.exists(path) else 0


def _append_once(append: Append) -> None:
    """Write whatever part of the data is not in the log yet."""
    descriptor = open_path(append.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o664)
    try:
        status = os.fstat(descriptor)
        if not (append.data and stat.S_ISREG(status.st_mode)):
            return
        offset = status.st_size if append.offset is None else append.offset
        # Another program may share the log, and have written in between.
        grown_by = min(max(status.st_size - offset, 0), len(append.data) + OTHERS_BYTES)
        added = os.pread(descriptor, grown_by, offset)
        if append.data not in added:
            written = len(added) if append.data.startswith(added) else 0
            rest = memoryview(append.data)[written:]
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        os.fdatasync(descriptor)
    finally:
        os.close(descriptor)
