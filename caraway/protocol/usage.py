"""What a run has used. Agents' journals store these, so their keys must stay readable."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct, structs

from caraway.protocol.basics import Amount, Seconds

CEDAR = "cedar"
"""HTCondor's name for the method that moves a file which has no URL. Any other method is a URL's scheme."""
Method = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9+.-]*$", max_length=100)]


class Moved(Struct, array_like=True, frozen=True):
    files: Amount = 0
    bytes: Amount = 0


class TransferStats(Struct, kw_only=True, omit_defaults=True):
    """What has been moved in one direction, and how long that took."""

    seconds: Seconds = 0
    methods: dict[Method, Moved] = {}

    def add(self, method: str, size: int, files: int = 1) -> None:
        """Count files that have arrived whole. Another thread may be encoding the earlier counts."""
        before = self.methods.get(method, Moved())
        self.methods = self.methods | {method: Moved(before.files + files, before.bytes + size)}

    @property
    def bytes(self) -> int:
        return sum(moved.bytes for moved in self.methods.values())


class Checkpoints(Struct, kw_only=True, omit_defaults=True):
    """A run's latest checkpoint, and the latest that will outlast it. Seconds count from the run's start."""

    taken_seconds: Seconds = 0
    kept_seconds: Seconds = 0
    kept_number: Amount | None = None  # among all the job's, from 0
    are_spooled: bool = False  # or else they are where the job runs, in its submit folder


class Usage(Struct, kw_only=True, omit_defaults=True):
    """Totals of a whole run so far. The supervisor measures all but the transfers, which the agent adds."""

    wall_seconds: Seconds = 0  # for which its program had run when the rest was measured
    user_cpu: Seconds = 0
    system_cpu: Seconds = 0
    peak_memory_kb: Amount = 0
    peak_disk_kb: Amount = 0
    scratch_files: Amount = 0  # and folders, at the latest count
    process_limit_reached: Amount = 0  # its limit, if it has been refused a process or a thread
    inputs: TransferStats | None = None  # None: the run has no such transfer, or it has yet to begin
    outputs: TransferStats | None = None
    checkpoints: Checkpoints | None = None

    def followed_by(self, later: Usage) -> Usage:
        """The totals of two programs that ran one after the other."""
        return structs.replace(
            later,
            wall_seconds=self.wall_seconds + later.wall_seconds,
            user_cpu=self.user_cpu + later.user_cpu,
            system_cpu=self.system_cpu + later.system_cpu,
            peak_memory_kb=max(self.peak_memory_kb, later.peak_memory_kb),
            peak_disk_kb=max(self.peak_disk_kb, later.peak_disk_kb),
        )
