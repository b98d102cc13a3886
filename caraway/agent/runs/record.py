"""What the next agent needs to take a started run over. The supervisor keeps it."""

from typing import Any

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.containers.runtime import Image
from caraway.agent.files.new_files import Snapshot
from caraway.agent.runs.live_run import Run
from caraway.clock import steady_time
from caraway.protocol import Checkpoints, Ending, MachineSettings, RunSpec, TransferStats, Usage


class RunRecord(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An agent of a later release reads it, so a new field, here or within, needs a default."""

    spec: RunSpec
    settings: MachineSettings
    account: Account | None
    uid_holder: str = ""  # under which its reserved uid was lent, if it has one
    folder: str | None  # None once it is being deleted
    directory: str
    streams: dict[str, str]
    machine: str = ""
    before: Snapshot = {}
    sent: dict[str, int] = {}  # of each stream, at least
    software: list[str] = []  # the folders of the cache that it has pinned
    image: Image | None = None
    inputs: TransferStats
    outputs: TransferStats
    disk_kb: int = 0  # that its folder took, as last reported
    started_at: float
    checkpoints: Checkpoints | None = None
    earlier_usage: Usage = msgspec.field(default_factory=Usage)
    stop_reason: Ending | None = None


def record_of(run: Run) -> dict[str, Any]:
    """The record of a run whose program is about to start, as plain values."""
    record = RunRecord(
        spec=run.spec,
        settings=run.settings,
        account=run.account,
        folder=run.folder,
        directory=run.directory,
        streams=run.streams,
        software=[entry.path for entry in run.software],
        image=run.image,
        inputs=run.inputs,
        outputs=run.outputs,
        started_at=run.started_at or steady_time(),
    )
    if run.checkpoints:
        record.checkpoints = run.checkpoints
        record.earlier_usage = run.earlier_usage
    if run.loan:
        record.uid_holder = run.loan.holder
    if run.files:
        record.machine = run.files.machine
        record.before = run.files.before
        record.sent = run.files.sent
    plain: dict[str, Any] = msgspec.to_builtins(record)
    return plain
