"""Events whose user log cannot be written. They wait in a SQLite file, so they hold up no other log."""

import contextlib
import errno
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from caraway import clock
from caraway.protocol import LogError
from caraway.transfer.bundles import printable

LARGEST_LOG = 128 << 20  # bytes that may wait
LARGEST_ACCOUNT = 512 << 20
KEPT_SECONDS = 30 * 86400  # after a log's latest event
SHOWN_SECONDS = 86400  # likewise: by then its folder was most likely deleted on purpose
MOST_SHOWN = 100

Key = tuple[str, str]
"""An account, and the path of its log."""

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS logs (account TEXT, path TEXT, facts BLOB, PRIMARY KEY (account, path));
CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, account TEXT, path TEXT, data BLOB);
CREATE INDEX IF NOT EXISTS events_of_log ON events (account, path, id);
"""


class WaitingLog(msgspec.Struct):
    """What is stored of a log that has events waiting."""

    offset: int | None  # the log's length before any of the events was written, once that is known
    error: str
    size: int = 0
    batch: tuple[int, int] | None = None  # the cursor of the last one added, which a crash may bring again
    added_at: float = 0
    events_dropped: bool = False


class Backlog:
    """The waiting events, by log. A method that cannot write the file raises OSError, and changes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._first_offset = clock.offset()
        self.logs: dict[Key, WaitingLog] = {}
        if path.exists():
            with self._transaction() as store:
                for account, log, facts in store.execute("SELECT account, path, facts FROM logs"):
                    self.logs[account, log] = msgspec.msgpack.decode(facts, type=WaitingLog)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        os.close(os.open(self.path, os.O_RDONLY | os.O_CREAT, 0o600))
        try:
            with contextlib.closing(sqlite3.connect(self.path)) as store, store:
                store.executescript(_SCHEMA)
                yield store
        except sqlite3.Error as error:
            raise OSError(errno.EIO, f"{self.path.name}: {error}") from error

    def add(self, batch: tuple[int, int], events: dict[Key, tuple[WaitingLog, bytes]]) -> None:
        """Store a batch's events. Over a limit, a log's later events are dropped, so that it has no gap."""
        room = {account: LARGEST_ACCOUNT for account, _ in events}
        for (account, _), log in self.logs.items():
            if account in room:
                room[account] -= log.size
        changed = {}
        with self._transaction() as store:
            for key, (earlier, data) in events.items():
                if earlier.batch == batch:
                    continue
                log = changed[key] = msgspec.structs.replace(earlier, batch=batch, added_at=time.time())
                if log.events_dropped or len(data) > min(LARGEST_LOG - log.size, room[key[0]]):
                    log.events_dropped = True
                else:
                    log.size += len(data)
                    room[key[0]] -= len(data)
                    store.execute("INSERT INTO events (account, path, data) VALUES (?, ?, ?)", (*key, data))
                _store(store, key, log)
        self.logs |= changed

    def note_offset(self, key: Key, offset: int) -> None:
        log = msgspec.structs.replace(self.logs[key], offset=offset)
        with self._transaction() as store:
            _store(store, key, log)
        self.logs[key] = log

    def events(self, key: Key) -> bytes:
        with self._transaction() as store:
            rows = store.execute("SELECT data FROM events WHERE account = ? AND path = ? ORDER BY id", key)
            return b"".join(data for (data,) in rows)

    def forget(self, keys: list[Key]) -> None:
        if keys:
            with self._transaction() as store:
                store.executemany("DELETE FROM events WHERE account = ? AND path = ?", keys)
                store.executemany("DELETE FROM logs WHERE account = ? AND path = ?", keys)
            for key in keys:
                del self.logs[key]

    def expired(self) -> list[Key]:
        set_forward = max(clock.offset() - self._first_offset, 0)
        before = time.time() - set_forward - KEPT_SECONDS
        return [key for key, log in self.logs.items() if log.added_at < before]

    def errors(self) -> list[LogError]:
        """The errors to report. Each account's first log comes before any account's second."""
        by_account: dict[str, list[LogError]] = {}
        for (account, path), log in sorted(self.logs.items()):
            if log.added_at > time.time() - SHOWN_SECONDS:
                error = LogError(
                    account=account,
                    path=printable(path),
                    error=printable(log.error),
                    events_dropped=log.events_dropped,
                )
                by_account.setdefault(account, []).append(error)
        ranked = [(rank, it) for each in by_account.values() for rank, it in enumerate(each)]
        return [error for _, error in sorted(ranked, key=lambda pair: pair[0])[:MOST_SHOWN]]


def _store(store: sqlite3.Connection, key: Key, log: WaitingLog) -> None:
    store.execute("INSERT OR REPLACE INTO logs VALUES (?, ?, ?)", (*key, msgspec.msgpack.encode(log)))
