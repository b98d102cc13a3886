"""Telling the server of a transfer that keeps failing, and deciding when that is this machine's fault."""

import errno
from collections.abc import Callable
from dataclasses import dataclass

from caraway.agent.failures import RunFailure
from caraway.clock import steady_time
from caraway.protocol import Blame
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import printable

SHOWN_AFTER_SECONDS = 3.0  # so that one broken connection is no news. It is said again as often
PATIENCE_SECONDS = 300.0
LEAST_FAILURES = 3  # since one try at a large transfer may outlast that patience


@dataclass
class Setbacks:
    """The failures and waits of one transfer. Its methods are called on the transfer's thread."""

    what: str
    """Such as "a job's inputs"."""
    tell: Callable[[str, bool], None]
    """Takes the reason (empty once the transfer moves again), and whether this machine is to be set aside."""
    in_touch: Callable[[], bool]
    """Whether the agent is connected. Failures while it is not are no fault of this machine's."""
    is_input: bool = False
    """Inputs may be given up, since no work is lost with them."""
    _told_at: float | None = None
    _is_shown: bool = False
    _failing_since: float = 0
    _failures: int = 0

    def wait(self, cause: str) -> None:
        """The server or the access point is in the way, which no other machine would escape."""
        self._failures = 0
        self._show(f"Cannot transfer {self.what}: {cause}", stuck=False)

    def fail(self, cause: str) -> None:
        """Raises RunFailure to give up."""
        if not (self._failures and self.in_touch()):
            self._failing_since, self._failures = steady_time(), 0
        self._failures += 1
        stuck = self._failures >= LEAST_FAILURES and steady_time() - self._failing_since >= PATIENCE_SECONDS
        reason = f"Cannot transfer {self.what} between the machine and the server: {cause}"
        if stuck and self.is_input:
            raise RunFailure(reason, HoldCode.TransferInputError, errno.EIO, Blame.OWNER_HERE)
        self._show(reason, stuck)

    def close(self) -> None:
        if self._is_shown:
            self.tell("", False)

    def _show(self, reason: str, stuck: bool) -> None:
        now = steady_time()
        if self._told_at is None:
            self._told_at = now
        elif now - self._told_at >= SHOWN_AFTER_SECONDS:
            self._told_at, self._is_shown = now, True
            self.tell(printable(reason), stuck)
