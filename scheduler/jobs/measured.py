"""The attributes that tell what a job's runs have used.

Until a run has been measured, the job's stored attributes of the same names stand: the estimates and zeros
that it was submitted with, or what another pool reports of it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from caraway.language.values import Expr, Value
from caraway.protocol import CEDAR
from scheduler.jobs.derived import Derived
from scheduler.models.transfers import JobTransfers, Stored


def _measured(name: str, columns: str, compute: Callable[..., Value]) -> Derived:
    """`columns` are separated by spaces, and their values are passed to `compute` in that order."""

    def once_measured(is_measured: bool, *values: Any) -> Value:
        return compute(*values) if is_measured else None

    return Derived(name, ("measured", *columns.split()), once_measured)


def _as_stored(value: int | None) -> int | None:
    return value


def _precise(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)


def _whole_real(seconds: float | None) -> float | None:
    return None if seconds is None else float(round(seconds))


def _bytes(stored: Stored | None) -> float:
    return float(JobTransfers.load(stored).total.bytes)


def _starts(stored: Stored | None) -> int | None:
    return JobTransfers.load(stored).runs or None


def _started(stored: Stored | None) -> int | None:
    return int(JobTransfers.load(stored).last.started_at or 0) or None


def _finished(stored: Stored | None) -> int | None:
    return int(JobTransfers.load(stored).last.finished_at or 0) or None


def _transfer_seconds(*directions: Stored | None) -> float:
    return round(sum((JobTransfers.load(stored).total.seconds for stored in directions), 0.0), 3)


def _stats(stored: Stored | None) -> Expr:
    """A nested ad with four counts for each method, such as CedarSizeBytesTotal and HTTPSFilesCountTotal."""
    transfers = JobTransfers.load(stored)
    fields = []
    for span, stats in (("Total", transfers.total), ("LastRun", transfers.last)):
        for method, moved in stats.methods.items():
            prefix = "Cedar" if method == CEDAR else re.sub(r"\W", "_", method.upper())
            fields.append(f"{prefix}SizeBytes{span} = {moved.bytes}")
            fields.append(f"{prefix}FilesCount{span} = {moved.files}")
    return Expr(f"[ {'; '.join(fields)} ]")


MEASURED: Mapping[str, Derived] = {
    derived.name.lower(): derived
    for derived in (
        # HTCondor rounds these up, and keeps the exact figure in the _RAW form. Here both are exact
        _measured("ResidentSetSize_RAW", "peak_memory_kb", _as_stored),
        _measured("ImageSize", "image_size_kb", _as_stored),
        _measured("ImageSize_RAW", "image_size_kb", _as_stored),
        _measured("DiskUsage", "peak_disk_kb", _as_stored),
        _measured("DiskUsage_RAW", "peak_disk_kb", _as_stored),
        _measured("ScratchDirFileCount", "scratch_files", _as_stored),
        _measured("CpusUsage", "cpus_usage", _precise),
        _measured("CumulativeRemoteUserCpu", "total_user_cpu", _precise),
        _measured("CumulativeRemoteSysCpu", "total_system_cpu", _precise),
        _measured("LastRemoteWallClockTime", "last_wall_seconds", _whole_real),
        _measured("CumulativeSlotTime", "slot_seconds", _whole_real),
        _measured("CommittedTime", "committed_seconds", round),
        _measured("CommittedSlotTime", "committed_slot_seconds", _whole_real),
        _measured("CommittedSuspensionTime", "committed_suspended_seconds", int),
        _measured("CumulativeTransferTime", "inputs outputs", _transfer_seconds),
        _measured("BytesRecvd", "inputs", _bytes),
        _measured("TransferInputStats", "inputs", _stats),
        _measured("NumInputTransferStarts", "inputs", _starts),
        _measured("TransferInStarted", "inputs", _started),
        _measured("TransferInFinished", "inputs", _finished),
        _measured("JobCurrentStartTransferInputDate", "inputs", _started),
        _measured("JobCurrentFinishTransferInputDate", "inputs", _finished),
        _measured("BytesSent", "outputs", _bytes),
        _measured("TransferOutputStats", "outputs", _stats),
        _measured("NumOutputTransferStarts", "outputs", _starts),
        _measured("TransferOutStarted", "outputs", _started),
        _measured("TransferOutFinished", "outputs", _finished),
        _measured("JobCurrentStartTransferOutputDate", "outputs", _started),
        _measured("JobCurrentFinishTransferOutputDate", "outputs", _finished),
    )
}
