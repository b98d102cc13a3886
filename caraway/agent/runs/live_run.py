"""What the agent knows of one run, from when it takes its slot until it is reported."""

import threading
from dataclasses import dataclass, field

from caraway.agent import scratch
from caraway.agent.accounts import Account
from caraway.agent.files.run_files import RunFiles
from caraway.agent.runs.slot_uids import Loan
from caraway.agent.supervisor.client import Exit
from caraway.protocol import Ending, RunSpec

LEAST_SENDING_SECONDS = 60.0


@dataclass(slots=True)
class Run:
    spec: RunSpec
    account: Account | None = None
    loan: Loan | None = None  # of a reserved uid
    folder: str | None = None
    directory: str = ""
    streams: dict[str, str] = field(default_factory=dict)
    files: RunFiles | None = None
    started_at: float | None = None
    outcome: Exit | None = None
    cut_short: Ending | None = None
    out_of_grace: bool = False
    discarded: bool = False  # the server wants no result
    suspended: bool = False
    stopped: threading.Event = field(default_factory=threading.Event)  # its transfers are to end

    @property
    def finished(self) -> bool:
        """Its program ended by itself. No order to stop can change that, so its result is worth sending."""
        return self.outcome is not None and not self.outcome.interrupted

    @property
    def sending_seconds(self) -> float:
        """How long a time limit, or an agent that is stopping, waits for a finished job's outputs."""
        return max(self.spec.grace_seconds, LEAST_SENDING_SECONDS)

    def end_grace(self) -> None:
        self.out_of_grace = True
        self.stop_transfers_if_due()

    def stop_transfers_if_due(self) -> None:
        """A finished job's files are given up only if it was removed; a stopped job's, after its grace."""
        if self.outcome is None:  # the supervisor has yet to say which of the two it is
            return
        is_due = self.discarded if self.finished else self.out_of_grace
        if is_due:
            self.stopped.set()

    def shut_folder(self) -> bool:
        """False if the next job under the run's uid could still read what it left."""
        if self.folder and self.account and self.account.credentials:
            return scratch.take_back(self.folder)
        return True
