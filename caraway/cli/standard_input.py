"""Sends this command's standard input to a job as it comes. The job does not wait for it to end."""

from __future__ import annotations

import os
import select
import sys
import threading
import time
from contextlib import suppress

from caraway.cli.commands.tail import AWAY_SECONDS
from caraway.client import light_json
from caraway.client.rest import connect
from caraway.client.transport import ServerAway
from caraway.errors import CarawayError, Conflict

LARGEST_PIECE = 4 << 20
GATHERING_SECONDS = 0.2
WAITING_SECONDS = 0.5


def is_given() -> bool:
    """A terminal is left alone: reading it would stop a command that is run in the background."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    return not os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(os.devnull))


class Sender(threading.Thread):
    """If the input cannot be sent whole, it removes the job, whose RemoveReason then gives the cause."""

    def __init__(self, job: str) -> None:
        super().__init__(daemon=True)
        self._job, self._client = job, connect()
        self._sent = 0
        self.is_done = False
        self._sending = threading.Lock()

    def run(self) -> None:
        try:
            last = False
            while not last:
                data, last = _next_piece(sys.stdin.fileno())
                has_room = self._send(data, last)
                while not (has_room or last):
                    time.sleep(WAITING_SECONDS)
                    has_room = self._send(b"", False)
            self.is_done = True
        except Conflict:  # the job has ended without needing the rest
            pass
        except (CarawayError, OSError) as error:
            reason = f"Its standard input could not be sent: {error}"
            with suppress(ServerAway):  # following the job's output then fails too, and says so
                self._client.post("/jobs/actions/remove", {"ids": [self._job], "reason": reason})

    def _send(self, data: bytes, last: bool) -> bool:
        path = f"/jobs/{self._job}/stdin?offset={self._sent}&last={last}"
        give_up_at = time.monotonic() + AWAY_SECONDS
        while True:
            try:
                with self._sending:
                    answer = self._client.open("PUT", path, [data], len(data)).read()
                    self._sent += len(data)
                return bool(light_json.loads(answer)["has_room"])
            except ServerAway:
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(WAITING_SECONDS)

    def discard(self) -> None:
        """Once the job has ended, the spool need not keep its input. Failing to say so harms no result."""
        with self._sending, suppress(CarawayError):
            if self._sent:
                self._client.open("DELETE", f"/jobs/{self._job}/stdin").read()


def _next_piece(source: int) -> tuple[bytes, bool]:
    """Waits for some bytes, adds those that follow soon, and says whether they are the last."""
    select.select([source], [], [])
    data, ends = bytearray(), time.monotonic() + GATHERING_SECONDS
    while len(data) < LARGEST_PIECE and select.select([source], [], [], max(ends - time.monotonic(), 0))[0]:
        if not (more := os.read(source, LARGEST_PIECE - len(data))):
            return bytes(data), True
        data += more
    return bytes(data), False
