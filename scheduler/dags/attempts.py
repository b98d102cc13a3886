"""What a node records of its latest attempt: a tally of its jobs, and the exit code of each of its parts."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from scheduler.models import Node

# What DAGMan gives as $RETURN for a job that has no exit code. Signals are negative too.
NOT_SUBMITTED = -1001
REMOVED = -1002
SKIPPED = -1004  # the PRE script failed, so the job was not run


class Tally(Struct, omit_defaults=True):
    """Counts of one cluster's jobs, named as the controller's DAG_Jobs* attributes are."""

    cluster: int = 0
    submitted: int = 0
    idle: int = 0
    running: int = 0
    held: int = 0
    completed: int = 0
    """The jobs that have ended in any way, including the removed."""
    removed: int = 0
    exit_codes: dict[int, int] = {}
    failure: int | None = None
    """The exit code of the first job to fail."""
    failed_job: int | None = None

    @property
    def failed(self) -> int:
        return self.removed + sum(jobs for code, jobs in self.exit_codes.items() if code)


class Outcome(Struct, omit_defaults=True):
    """The exit codes of a node's PRE script, job and POST script. None for a part that has not ended."""

    pre: int | None = None
    job: int | None = None
    post: int | None = None
    reason: str = ""
    output: str = ""
    """The end of what a failed script printed."""
    script_job: int | None = None
    """The id of the job that a failed script ran as. Only the scripts of an uploaded DAG run as jobs."""

    @property
    def code(self) -> int | None:
        """The exit code of the last part that ran, which decides whether the node succeeded."""
        return next((code for code in (self.post, self.job, self.pre) if code is not None), None)


def tally_of(node: Node) -> Tally:
    return msgspec.convert(node.tally or {}, Tally, str_keys=True)


def outcome_of(node: Node) -> Outcome:
    return msgspec.convert(node.outcome or {}, Outcome)


def as_column(value: object) -> object:
    """A Tally or an Outcome in the form that a JSON column stores."""
    return msgspec.to_builtins(value, str_keys=True)


def describe_exit(code: int) -> str:
    if code == REMOVED:
        return "was removed"
    return f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
