"""A job's whole ad: its cluster's, overlaid by its own attributes, and by those that its columns hold."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from caraway.language import classads
from caraway.language.values import Ad, Expr, Value, literal, lowered
from caraway.protocol.hold_codes import name_of
from scheduler.models import Job, State
from scheduler.models.jobs import ACTIVE, PROCS_PER_CLUSTER, job_label

TRANSFER_ERROR = "TransferError"  # the attribute that says why a running job's files are not moving


class Derived(NamedTuple):
    """An attribute made from columns. It is absent where `compute` gives None."""

    name: str
    columns: tuple[str, ...]
    compute: Callable[..., Value]

    def of(self, job: Job) -> Value:
        return self.compute(*[getattr(job, column) for column in self.columns])


def _same(value: Any) -> Any:
    return value


def _number(value: int | None) -> int | None:
    return None if value is None else int(value)


def _text(value: str) -> str | None:
    return value or None


def _unless_zero(value: int) -> int | None:
    return value or None


def _while_active(state: int, value: Any) -> Any:
    return value if state in ACTIVE else None


def _holds_by_reason(counts: dict[str, int] | None) -> Value:
    fields = "; ".join(f"{name_of(int(code))} = {count}" for code, count in (counts or {}).items())
    return Expr(f"[ {fields} ]") if fields else None


def _from(name: str, columns: str, compute: Callable[..., Value] = _same) -> Derived:
    return Derived(name, tuple(columns.split()), compute)


DERIVED: Mapping[str, Derived] = {
    derived.name.lower(): derived
    for derived in (
        _from("ClusterId", "id", lambda key: key // PROCS_PER_CLUSTER),
        _from("ProcId", "id", lambda key: key % PROCS_PER_CLUSTER),
        _from("GlobalJobId", "id queued_at", lambda key, at: f"caraway#{job_label(key)}#{int(at)}"),
        _from("ServerTime", "id", lambda _: int(time.time())),
        _from("JobStatus", "state", int),
        _from("LastJobStatus", "last_state", _number),
        _from("JobPrio", "priority"),
        _from("QDate", "queued_at", int),
        _from("EnteredCurrentStatus", "entered_state_at", int),
        _from("JobStartDate", "first_started_at", _number),
        _from("JobCurrentStartDate", "started_at", _number),
        _from("JobCurrentStartExecutingDate", "started_at", _number),
        _from("ShadowBday", "state started_at", lambda state, at: _while_active(state, _number(at))),
        _from("CompletionDate", "completed_at", _number),
        _from("CurrentHosts", "state", lambda state: int(state in ACTIVE)),
        _from("RemoteHost", "state host", lambda state, host: _while_active(state, host or None)),
        _from("LastRemoteHost", "state host", lambda state, host: None if state in ACTIVE else host or None),
        _from("HoldReason", "hold_reason", _text),
        _from("HoldReasonCode", "hold_code", _number),
        _from("HoldReasonSubCode", "hold_subcode"),
        _from("LastHoldReason", "last_hold_reason", _text),
        _from("LastHoldReasonCode", "last_hold_code", _number),
        _from("LastHoldReasonSubCode", "last_hold_subcode"),
        _from("ReleaseReason", "release_reason", _text),
        _from("LastReleaseReason", "last_release_reason", _text),
        _from("RemoveReason", "remove_reason", _text),
        _from("NumJobMatches", "matches", _unless_zero),
        _from("NumShadowStarts", "matches", _unless_zero),
        _from("JobRunCount", "matches", _unless_zero),
        _from("NumJobStarts", "starts"),
        _from("NumJobCompletions", "completions"),
        _from("NumHolds", "holds", _unless_zero),
        _from("NumHoldsByReason", "holds_by_code", _holds_by_reason),
        _from("NumSystemHolds", "system_holds"),
        _from("TotalSuspensions", "suspensions"),
        _from("CumulativeSuspensionTime", "suspended_seconds", int),
        _from("LastSuspensionTime", "state entered_state_at", lambda s, at: int(at * (s == State.SUSPENDED))),
        _from("CpusProvisioned", "cpus"),
        _from("MemoryProvisioned", "memory_mb"),
        _from("DiskProvisioned", "disk_kb"),
        _from("ExitCode", "exit_code"),
        _from("ExitStatus", "exit_code", lambda code: code or 0),
        _from("ExitSignal", "exit_signal"),
        _from("ExitBySignal", "exit_signal", lambda signal: signal is not None),
        _from("RemoteWallClockTime", "wall_seconds", lambda seconds: float(round(seconds))),
        _from("RemoteUserCpu", "user_cpu", lambda seconds: round(float(seconds), 3)),
        _from("RemoteSysCpu", "system_cpu", lambda seconds: round(float(seconds), 3)),
        _from("ResidentSetSize", "peak_memory_kb"),
        _from("MemoryUsage", "peak_memory_kb", lambda kb: None if kb is None else (kb + 1023) // 1024),
    )
}


class JobAd(Mapping[str, str]):
    """A view keyed by lower-case name, as evaluation takes it. It follows changes to the job's columns."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._own = lowered(job.attributes)
        self._shared = job.cluster.lowered_ad

    def get(self, name: str, default: Any = None) -> Any:
        if derived := DERIVED.get(name):
            value = derived.of(self._job)
            return default if value is None else literal(value)
        return self._own.get(name) or self._shared.get(name, default)

    def __getitem__(self, name: str) -> str:
        text: str | None = self.get(name)
        if text is None:
            raise KeyError(name)
        return text

    def __iter__(self) -> Iterator[str]:
        yield from self._shared | self._own
        yield from (name for name, derived in DERIVED.items() if derived.of(self._job) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def value(self, name: str) -> Value:
        """The attribute, named in any letter case, evaluated."""
        return classads.attribute(name, self)

    def text(self, name: str) -> str | None:
        value = self.value(name)
        return value if isinstance(value, str) else None

    def number(self, name: str) -> float | None:
        value = self.value(name)
        return value if isinstance(value, int | float) and math.isfinite(value) else None


def overlaid(ad: Ad, changes: Ad) -> Ad:
    """The ad with the changes, whatever their letter case."""
    replaced = {name.lower() for name in changes}
    return {name: text for name, text in ad.items() if name.lower() not in replaced} | changes


def whole_ad(job: Job) -> Ad:
    """Every attribute, spelt as it was written."""
    ad = overlaid(job.cluster.ad, job.attributes) if job.attributes else dict(job.cluster.ad)
    for name, text in job.attributes.items():
        if text == "undefined":  # how a job lacks what its cluster has
            del ad[name]
    for derived in DERIVED.values():
        if (value := derived.of(job)) is not None:
            ad[derived.name] = literal(value)
    return ad
