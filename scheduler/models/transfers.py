"""What runs and jobs store, as JSON, of the files that were moved in one direction."""

from __future__ import annotations

from typing import Any

import msgspec

from caraway.protocol import Moved, TransferStats

Stored = dict[str, Any]


class RunTransfer(TransferStats, kw_only=True, omit_defaults=True):
    """One run's inputs or outputs. Outputs may be streamed, so they have no dates until the run ends."""

    started_at: float | None = None
    finished_at: float | None = None

    @classmethod
    def load(cls, stored: Stored | None) -> RunTransfer:
        return msgspec.convert(stored or {}, cls)


class JobTransfers(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A job's inputs or outputs, over all its runs."""

    runs: int = 0  # that had such a transfer
    last: RunTransfer = msgspec.field(default_factory=RunTransfer)
    total: TransferStats = msgspec.field(default_factory=TransferStats)

    @classmethod
    def load(cls, stored: Stored | None) -> JobTransfers:
        return msgspec.convert(stored or {}, cls)

    def update(self, before: RunTransfer | None, now: RunTransfer) -> None:
        """Take in a run's latest counts. `before` has those that were last taken in for the same run."""
        if before is None:
            self.runs += 1
            before = RunTransfer()
        self.last = now
        self.total.seconds += max(now.seconds - before.seconds, 0)
        for method, moved in now.methods.items():
            earlier = before.methods.get(method, Moved())
            self.total.add(method, max(moved.bytes - earlier.bytes, 0), max(moved.files - earlier.files, 0))
