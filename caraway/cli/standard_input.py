"""Sends this command's standard input to a job as it comes. The job does not wait for it to end."""

from __future__ import annotations

import os
import select
import sys
import threading
import time
from contextlib import nullcontext, suppress

from caraway.client import light_json
from caraway.client.rest import connect
from caraway.client.transport import OUTAGE_SECONDS, PoolUnreachable
from caraway.errors import CarawayError, Conflict

MAX_PIECE_BYTES = 4 << 20
BATCH_SECONDS = 0.05  # the least between two pieces that are not full, since the server records each
RETRY_SECONDS = 0.5


def is_given() -> bool:
    """Whether there is input to send. A terminal does not count: reading it stops a background command."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    return not os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(os.devnull))


class Sender(threading.Thread):
    """Sends the input in pieces. If that fails, it removes the job, with the cause as its RemoveReason."""

    def __init__(self, job: str) -> None:
        super().__init__(daemon=True)
        self._job = job
        self._client = connect()
        self._sent = 0
        self.is_done = False
        self._sending = threading.Lock()

    def run(self) -> None:
        try:
            last = False
            sent_at = 0.0
            while not last:
                data, last = _next_piece(sys.stdin.fileno(), sent_at + BATCH_SECONDS)
                sent_at = time.monotonic()
                has_room = self._send(data, last)
                while not (has_room or last):
                    has_room = self._send(b"", False)  # it is answered once there is room
            self.is_done = True
        except Conflict:  # the job has ended without needing the rest
            pass
        except (CarawayError, OSError) as error:
            reason = f"Its standard input could not be sent: {error}"
            with suppress(PoolUnreachable):  # following the job's output then fails too, and says so
                self._client.post("/jobs/actions/remove", {"ids": [self._job], "reason": reason})

    def _send(self, data: bytes, last: bool) -> bool:
        """Send one piece, retrying through an outage. Returns whether the pool has room for more."""
        path = f"/jobs/{self._job}/stdin?offset={self._sent}&last={last}"
        give_up_at = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                with self._sending if data else nullcontext():
                    answer = self._client.open("PUT", path, [data], len(data)).read()
                    self._sent += len(data)
                return bool(light_json.loads(answer)["has_room"])
            except PoolUnreachable:
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(RETRY_SECONDS)

    def discard(self) -> None:
        """Delete the input from the spool once the job has ended. A failure here is harmless, and ignored."""
        with self._sending, suppress(CarawayError):
            if self._sent:
                self._client.open("DELETE", f"/jobs/{self._job}/stdin").read()


def _next_piece(source: int, deadline: float) -> tuple[bytes, bool]:
    """Wait for some bytes, and add those that come by the deadline. Also returns if they are the last."""
    select.select([source], [], [])
    data = bytearray()
    while len(data) < MAX_PIECE_BYTES:
        readable, _, _ = select.select([source], [], [], max(deadline - time.monotonic(), 0))
        if not readable:
            break
        more = os.read(source, MAX_PIECE_BYTES - len(data))
        if not more:
            return bytes(data), True
        data += more
    return bytes(data), False
