"""A job's ClassAd: its cluster's attributes, overlaid by its own, and by those derived from its columns."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from caraway.language import classads
from caraway.language.interactive import END_REASON
from caraway.language.values import Ad, Expr, Value, literal, lowered
from caraway.protocol.hold_codes import name_of
from scheduler.jobs.derived import Derived
from scheduler.jobs.measured import MEASURED
from scheduler.models import Job, State
from scheduler.models.jobs import ACTIVE, PROCS_PER_CLUSTER, job_label

APP_READY = "AppReady"  # the run whose app takes connections, and its port
CHECKPOINT_NUMBER = "CheckpointNumber"
CHECKPOINT_TIME = "JobLastCheckpointTime"
CHECKPOINT_IS_SPOOLED = "CheckpointIsSpooled"  # false if the job wrote it straight into its submit folder
RESTART_TIME = "JobLastRestartTime"  # when its program last exited to checkpoint, even if that was not saved
PROCESS_LIMIT_ERROR = "ProcessLimitError"  # the attribute that says that its last run was refused a process
SETUP_STEP = "SetupStep"  # the attribute that says what a matched job waits for, such as a build
TRANSFER_ERROR = "TransferError"  # the attribute that says why a running job's files are not moving
LEFT_BY_RUNS = (
    CHECKPOINT_NUMBER, CHECKPOINT_TIME, CHECKPOINT_IS_SPOOLED, RESTART_TIME,
    APP_READY, PROCESS_LIMIT_ERROR, SETUP_STEP, TRANSFER_ERROR, END_REASON,
)  # fmt: skip


def _as_stored(value: Any) -> Any:
    return value


def _int_or_none(value: float | None) -> int | None:
    return None if value is None else int(value)


def _unless_empty(value: str) -> str | None:
    return value or None


def _unless_zero(value: int) -> int | None:
    return value or None


def _holds_by_reason(counts: dict[str, int] | None) -> Value:
    fields = "; ".join(f"{name_of(int(code))} = {count}" for code, count in (counts or {}).items())
    return Expr(f"[ {fields} ]") if fields else None


def _remote_host(state: int, host: str) -> str | None:
    return host if host and state in ACTIVE else None


def _last_remote_host(state: int, host: str) -> str | None:
    return host if host and state not in ACTIVE else None


def _active_since(state: int, started_at: float | None) -> int | None:
    return _int_or_none(started_at) if state in ACTIVE else None


def _suspended_since(state: int, entered_state_at: float) -> int:
    return int(entered_state_at) if state == State.SUSPENDED else 0


def _derive(name: str, columns: str, compute: Callable[..., Value] = _as_stored) -> Derived:
    """`columns` are separated by spaces, and their values are passed to `compute` in that order."""
    return Derived(name, tuple(columns.split()), compute)


DERIVED: Mapping[str, Derived] = {
    derived.name.lower(): derived
    for derived in (
        _derive("ClusterId", "id", lambda key: key // PROCS_PER_CLUSTER),
        _derive("ProcId", "id", lambda key: key % PROCS_PER_CLUSTER),
        _derive("GlobalJobId", "id queued_at", lambda key, at: f"caraway#{job_label(key)}#{int(at)}"),
        _derive("ServerTime", "id", lambda _: int(time.time())),
        _derive("JobStatus", "state", int),
        _derive("LastJobStatus", "last_state", _int_or_none),
        _derive("JobPrio", "priority"),
        _derive("QDate", "queued_at", int),
        _derive("EnteredCurrentStatus", "entered_state_at", int),
        _derive("JobStartDate", "first_started_at", _int_or_none),
        _derive("JobCurrentStartDate", "started_at", _int_or_none),
        _derive("JobCurrentStartExecutingDate", "started_at", _int_or_none),
        _derive("ShadowBday", "state started_at", _active_since),
        _derive("CompletionDate", "completed_at", _int_or_none),
        _derive("CurrentHosts", "state", lambda state: int(state in ACTIVE)),
        _derive("RemoteHost", "state host", _remote_host),
        _derive("LastRemoteHost", "state host", _last_remote_host),
        _derive("HoldReason", "hold_reason", _unless_empty),
        _derive("HoldReasonCode", "hold_code", _int_or_none),
        _derive("HoldReasonSubCode", "hold_subcode"),
        _derive("LastHoldReason", "last_hold_reason", _unless_empty),
        _derive("LastHoldReasonCode", "last_hold_code", _int_or_none),
        _derive("LastHoldReasonSubCode", "last_hold_subcode"),
        _derive("ReleaseReason", "release_reason", _unless_empty),
        _derive("LastReleaseReason", "last_release_reason", _unless_empty),
        _derive("RemoveReason", "remove_reason", _unless_empty),
        _derive("NumJobMatches", "matches", _unless_zero),
        _derive("NumShadowStarts", "matches", _unless_zero),
        _derive("JobRunCount", "matches", _unless_zero),
        _derive("NumJobStarts", "starts"),
        _derive("NumJobCompletions", "completions"),
        _derive("NumHolds", "holds", _unless_zero),
        _derive("NumHoldsByReason", "holds_by_code", _holds_by_reason),
        _derive("NumSystemHolds", "system_holds"),
        _derive("TotalSuspensions", "suspensions"),
        _derive("CumulativeSuspensionTime", "suspended_seconds", int),
        _derive("LastSuspensionTime", "state entered_state_at", _suspended_since),
        _derive("CpusProvisioned", "cpus"),
        _derive("MemoryProvisioned", "memory_mb"),
        _derive("DiskProvisioned", "disk_kb"),
        _derive("ExitCode", "exit_code"),
        _derive("ExitStatus", "exit_code", lambda code: code or 0),
        _derive("ExitSignal", "exit_signal"),
        _derive("ExitBySignal", "exit_signal", lambda signal: signal is not None),
        _derive("RemoteWallClockTime", "wall_seconds", lambda seconds: float(round(seconds))),
        _derive("RemoteUserCpu", "user_cpu", lambda seconds: round(float(seconds), 3)),
        _derive("RemoteSysCpu", "system_cpu", lambda seconds: round(float(seconds), 3)),
        _derive("ResidentSetSize", "peak_memory_kb"),
        _derive("MemoryUsage", "peak_memory_kb", lambda kb: None if kb is None else (kb + 1023) // 1024),
    )
}
FROM_COLUMNS: Mapping[str, Derived] = {**DERIVED, **MEASURED}


class JobAd(Mapping[str, str]):
    """The source text of a job's attributes by lower-case name, which is the form that evaluation takes.

    Derived attributes follow later changes to the job's columns. Its stored attributes are read once.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._own = lowered(job.attributes) if job.attributes else {}
        self._shared = job.cluster.lowered_ad

    def get(self, name: str, default: Any = None) -> Any:
        if derived := FROM_COLUMNS.get(name):
            value = derived.of(self._job)
            if value is not None:
                return literal(value)
            if name not in MEASURED:
                return default
        return self._own.get(name) or self._shared.get(name, default)

    def __getitem__(self, name: str) -> str:
        text: str | None = self.get(name)
        if text is None:
            raise KeyError(name)
        return text

    def __iter__(self) -> Iterator[str]:
        yield from self._shared | self._own | lowered(_measured_part(self._job))
        yield from (name for name, derived in DERIVED.items() if derived.of(self._job) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def stores_any(self, names: frozenset[str]) -> bool:
        """Whether the job or its cluster has any of these lower-case names. Derived ones do not count."""
        return not (self._shared.keys().isdisjoint(names) and self._own.keys().isdisjoint(names))

    def value(self, name: str) -> Value:
        """The attribute, named in any letter case, evaluated."""
        return classads.attribute(name, self)

    def text(self, name: str) -> str | None:
        value = self.value(name)
        return value if isinstance(value, str) else None

    def number(self, name: str) -> float | None:
        value = self.value(name)
        return value if isinstance(value, int | float) and math.isfinite(value) else None

    @property
    def success_code(self) -> float:
        """The exit code that counts as success."""
        return self.number("JobSuccessExitCode") or 0


def overlaid(ad: Ad, changes: Ad) -> Ad:
    """A copy of the ad with the changes, which replace attributes of the same name in any letter case."""
    replaced = {name.lower() for name in changes}
    return {name: text for name, text in ad.items() if name.lower() not in replaced} | changes


def _measured_part(job: Job) -> Ad:
    if not job.measured:
        return {}
    values = ((derived.name, derived.of(job)) for derived in MEASURED.values())
    return {name: literal(value) for name, value in values if value is not None}


def whole_ad(job: Job) -> Ad:
    """Every attribute of the job, with names in the letter case that they were written in."""
    ad = overlaid(job.cluster.ad, job.attributes) if job.attributes else dict(job.cluster.ad)
    for name, text in job.attributes.items():
        if text == "undefined":  # marks an attribute that the cluster has and this job lacks
            del ad[name]
    for derived in DERIVED.values():
        if (value := derived.of(job)) is not None:
            ad[derived.name] = literal(value)
    return overlaid(ad, _measured_part(job)) if job.measured else ad


def stored_part(ad: Ad, dropped: Iterable[str] = ()) -> Ad:
    """The attributes that are not kept in columns, and whose names in lower case are not `dropped`."""
    return {
        name: text for name, text in ad.items() if name.lower() not in DERIVED and name.lower() not in dropped
    }
