"""Telling the server of a transfer that keeps failing, and deciding when that is this machine's fault."""

import errno
import math
from collections.abc import Callable
from dataclasses import dataclass

from caraway.agent.failures import RunFailure
from caraway.clock import steady_time
from caraway.protocol import Blame
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import FileError, printable

SHOWN_AFTER_SECONDS = 3.0  # so one broken connection is not reported. The report is repeated as often
PATIENCE_SECONDS = 300.0
LEAST_FAILURES = 3  # since one try at a large transfer may outlast that patience


@dataclass
class RetryTracker:
    """The failures and waits of one transfer. Its methods are called on the transfer's thread."""

    what: str
    """Such as "a job's inputs"."""
    report: Callable[[str, bool], None]
    """Takes the reason (empty once the transfer moves again), and whether this machine is to be set aside."""
    is_connected: Callable[[], bool]
    """Whether the agent is connected. Failures while it is not are no fault of this machine's."""
    is_input: bool = False
    """Inputs may be given up, since no work is lost with them."""
    deadline: float = math.inf
    """From then on, a failure or a wait raises FileError."""
    _reported_at: float | None = None
    _is_shown: bool = False
    _failing_since: float = 0
    _failures: int = 0

    def wait(self, cause: str) -> None:
        """Note that the server or the access point is not ready, which is no fault of this machine's."""
        self._failures = 0
        self._show(f"Cannot transfer {self.what}: {cause}", stuck=False)

    def fail(self, cause: str) -> None:
        """Note a failed try. Raises RunFailure once inputs have failed for too long."""
        if not (self._failures and self.is_connected()):
            self._failing_since = steady_time()
            self._failures = 0
        self._failures += 1
        stuck = self._failures >= LEAST_FAILURES and steady_time() - self._failing_since >= PATIENCE_SECONDS
        reason = f"Cannot transfer {self.what} between the machine and the server: {cause}"
        if stuck and self.is_input:
            raise RunFailure(reason, HoldCode.TransferInputError, errno.EIO, Blame.OWNER_HERE)
        self._show(reason, stuck)

    def close(self) -> None:
        if self._is_shown:
            self.report("", False)

    def _show(self, reason: str, stuck: bool) -> None:
        now = steady_time()
        if now >= self.deadline:
            raise FileError(reason, errno.ETIMEDOUT)
        if self._reported_at is None:
            self._reported_at = now
        elif now - self._reported_at >= SHOWN_AFTER_SECONDS:
            self._reported_at = now
            self._is_shown = True
            self.report(printable(reason), stuck)
