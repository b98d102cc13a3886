"""What a node keeps of its latest attempt."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from scheduler.models import Node

# What DAGMan gives as $RETURN for a job that has no exit code. Signals are negative too.
NOT_SUBMITTED, REMOVED, SKIPPED = -1001, -1002, -1004


class Tally(Struct, omit_defaults=True):
    """A cluster's jobs. The counts are named as the controller's DAG_Jobs* attributes."""

    cluster: int = 0
    submitted: int = 0
    idle: int = 0
    running: int = 0
    held: int = 0
    completed: int = 0
    """Those that are over, however they ended."""
    removed: int = 0
    exit_codes: dict[int, int] = {}
    failure: int | None = None
    """The exit code of the first job to fail."""
    failed_job: int | None = None

    @property
    def failed(self) -> int:
        return self.removed + sum(jobs for code, jobs in self.exit_codes.items() if code)


class Outcome(Struct, omit_defaults=True):
    """The exit code of each step that has ended."""

    pre: int | None = None
    job: int | None = None
    post: int | None = None
    reason: str = ""
    output: str = ""
    """The end of what a failed script printed."""
    script_job: int | None = None
    """Or the failed job that the script ran as."""

    @property
    def code(self) -> int | None:
        return next((code for code in (self.post, self.job, self.pre) if code is not None), None)


def tally_of(node: Node) -> Tally:
    return msgspec.convert(node.tally or {}, Tally, str_keys=True)


def outcome_of(node: Node) -> Outcome:
    return msgspec.convert(node.outcome or {}, Outcome)


def stored(value: object) -> object:
    return msgspec.to_builtins(value, str_keys=True)


def ending(code: int) -> str:
    if code == REMOVED:
        return "was removed"
    return f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
