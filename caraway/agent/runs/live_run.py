"""What the agent knows of one run, from when it takes its slot until it is reported."""

import threading
from dataclasses import dataclass, field

import msgspec

from caraway.agent import scratch
from caraway.agent.accounts import Account
from caraway.agent.containers.runtime import Image
from caraway.agent.disk.use import DiskUse
from caraway.agent.files.counting import if_begun
from caraway.agent.files.run_files import RunFiles
from caraway.agent.runs.slot_uids import Loan
from caraway.agent.software.cache import Entry
from caraway.agent.supervisor.client import Exit
from caraway.protocol import Checkpoints, Ending, MachineSettings, RunSpec, TransferStats, Usage

LEAST_SENDING_SECONDS = 60.0


@dataclass(slots=True)
class Run:
    spec: RunSpec
    settings: MachineSettings = field(default_factory=MachineSettings)  # as they were when it took its slot
    account: Account | None = None
    loan: Loan | None = None  # of a reserved uid
    folder: str | None = None  # its scratch folder
    directory: str = ""  # where its program runs
    streams: dict[str, str] = field(default_factory=dict)
    files: RunFiles | None = None
    software: list[Entry] = field(default_factory=list)  # what it has pinned in the cache
    image: Image | None = None  # once it is fetched
    inputs: TransferStats = field(default_factory=TransferStats)  # whatever moves its files counts them here
    outputs: TransferStats = field(default_factory=TransferStats)
    disk: DiskUse = field(default_factory=DiskUse)
    started_at: float | None = None
    checkpoints: Checkpoints | None = None
    earlier_usage: Usage = field(default_factory=Usage)  # of its program, up to its last checkpoint
    outcome: Exit | None = None
    stop_reason: Ending | None = None  # set once it is told to stop: STOPPED by the server, or LOST
    was_used: bool = False  # since that was last reported
    is_computing: bool = False  # an interactive job kept cores busy between its last two measurements
    measured: Usage = field(default_factory=Usage)  # the later of those
    end_reason: str = ""  # why it was stopped, if not by the server
    may_run_again: bool = False
    out_of_grace: bool = False
    discarded: bool = False  # the server wants no result
    suspended: bool = False
    app_is_ready: bool = False
    stopped: threading.Event = field(default_factory=threading.Event)  # its transfers are to end

    @property
    def finished(self) -> bool:
        """Whether its program ended by itself. No order to stop undoes that, so its result is sent."""
        return self.outcome is not None and not self.outcome.interrupted

    @property
    def sending_seconds(self) -> float:
        """How long a time limit, or an agent that is stopping, waits for a finished job's outputs."""
        return max(self.spec.grace_seconds, LEAST_SENDING_SECONDS)

    def with_transfers(self, usage: Usage) -> Usage:
        """What the supervisor measured, with the run's disk space and its transfers."""
        if self.checkpoints:
            usage = self.earlier_usage.followed_by(usage)
        return msgspec.structs.replace(
            usage,
            peak_disk_kb=self.disk.peak_kb,
            scratch_files=self.disk.tally.files,
            inputs=if_begun(self.inputs),
            outputs=if_begun(self.outputs),
            checkpoints=self.checkpoints,
        )

    def note_use(self) -> None:
        """Call it for each input or request, which keeps an interactive job from its idle limit."""
        self.was_used = True

    def end_grace(self) -> None:
        self.out_of_grace = True
        self.stop_transfers_if_due()

    def stop_transfers_if_due(self) -> None:
        """End a finished job's transfers only if it was removed, and a stopped job's after its grace."""
        if self.outcome is None:  # the supervisor has yet to say which of the two it is
            return
        is_due = self.discarded if self.finished else self.out_of_grace
        if is_due:
            self.stopped.set()

    def revoke_folder(self) -> bool:
        """Take the scratch folder from its account. False if the next job under that uid could read it."""
        if self.folder and self.account and self.account.credentials:
            return scratch.revoke_access(self.folder)
        return True
