"""Results that the server has not acknowledged yet, kept on disk so that they outlive the agent."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from caraway.clock import boot_id, steady_time
from caraway.private_files import write_atomically
from caraway.protocol import Ended

logger = logging.getLogger(__name__)

COMPACT_BYTES = 1 << 20


class Entry(msgspec.Struct, array_like=True):
    at: float
    result: Ended
    boot_id: str = ""
    steady_at: float = 0

    def age(self) -> float:
        """Seconds since the run ended: by the steady clock, or after a reboot by the time of day."""
        same_boot = self.boot_id == boot_id()
        seconds = steady_time() - self.steady_at if same_boot else time.time() - self.at
        return max(seconds, 0)


class Journal:
    """A file with a line for each result. Acknowledged lines stay a while: the server ignores a repeat.

    A line is written at once, which is enough if only the agent dies. An fsync is worth its cost only if the
    server is slow to acknowledge, so the caller asks for that with `sync`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[int, Entry] = {}
        lines = path.read_bytes().splitlines() if path.exists() else []
        for line in lines:
            with contextlib.suppress(msgspec.DecodeError):  # cut short by a crash
                entry = msgspec.json.decode(line, type=Entry)
                self.entries[entry.result.run] = entry
        self._rewrite()

    def _rewrite(self) -> None:
        write_atomically(self.path, b"".join(map(_line, self.entries.values())))
        self.file = self.path.open("ab", buffering=0)

    def add(self, result: Ended) -> None:
        entry = self.entries[result.run] = Entry(time.time(), result, boot_id(), steady_time())
        try:
            self.file.write(_line(entry))
        except OSError as error:
            logger.error("The result of run %d is kept in memory only: %s", result.run, error)

    def unacknowledged(self) -> Iterable[Ended]:
        for entry in self.entries.values():
            yield msgspec.structs.replace(entry.result, age=entry.age())

    def acknowledge(self, runs: Iterable[int]) -> None:
        for run in runs:
            self.entries.pop(run, None)
        if self.file.tell() > COMPACT_BYTES and len(self.entries) < 100:
            with contextlib.suppress(OSError):
                previous = self.file
                self._rewrite()
                previous.close()

    def sync(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # rewritten meanwhile, and so on disk
            os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()
        with contextlib.suppress(OSError):
            self._rewrite()
            self.file.close()


def _line(entry: Entry) -> bytes:
    return b"\n" + msgspec.json.encode(entry)  # the break comes first, to end a line that was cut short
