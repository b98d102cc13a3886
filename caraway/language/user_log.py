"""The text of HTCondor's job event log. Each function gives whole records, for the job and time in `head`."""

from __future__ import annotations

import re
import time
from typing import NamedTuple

_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")


class Head(NamedTuple):
    cluster: int
    proc: int
    at: float


class Usage(NamedTuple):
    user_cpu: float = 0
    system_cpu: float = 0


class Resource(NamedTuple):
    label: str
    used: float | None
    requested: float
    allocated: float


def _record(number: int, head: Head, *lines: str) -> str:
    """A line break in a user's text would forge a record, so each line is kept to one."""
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(head.at))
    kept = (
        line[: len(line) - len(rest)] + _BREAKS.sub(" ", rest)
        for line in lines
        for rest in [line.lstrip("\t")]
    )
    body = "\n".join(kept)
    return f"{number:03} ({head.cluster:03}.{head.proc:03}.000) {stamp} {body}\n...\n"


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24} {hours % 24:02}:{minute:02}:{second:02}"


def _usage(usage: Usage, span: str) -> list[str]:
    return [
        f"\t\tUsr {_clock(it.user_cpu)}, Sys {_clock(it.system_cpu)}  -  {span} {side} Usage"
        for it, side in ((usage, "Remote"), (Usage(), "Local"))
    ]


def _bytes(span: str) -> list[str]:
    return [f"\t0  -  {span} Bytes {way} By Job" for way in ("Sent", "Received")]


def _outcome(exit_code: int | None, signal: int | None) -> list[str]:
    if signal is None:
        return [f"\t(1) Normal termination (return value {exit_code or 0})"]
    return [f"\t(0) Abnormal termination (signal {signal})", "\t(0) No core file"]


def _table(resources: list[Resource]) -> list[str]:
    rows = [
        f"\t   {label:20} : {'' if used is None else round(used, 2):>8} {requested:8.0f} {allocated:9.0f} "
        for label, used, requested, allocated in resources
    ]
    return ["\tPartitionable Resources :    Usage  Request Allocated ", *rows] if rows else []


def submitted(head: Head, host: str, notes: str = "", user_notes: str = "") -> str:
    extra = [notes, user_notes] if user_notes else [notes] if notes else []
    return _record(0, head, f"Job submitted from host: <{host}>", *(f"    {line}" for line in extra))


def executing(head: Head, slot: str, cpus: int, disk_kb: int, memory_mb: int) -> str:
    first = f"Job executing on host: <{slot.rpartition('@')[2]}>"
    amounts = [f"\tCpus = {cpus}", f"\tDisk = {disk_kb}", f"\tMemory = {memory_mb}"]
    return _record(1, head, first, f"\tSlotName: {slot}", *amounts)


def submitted_to_grid(head: Head, resource: str, remote_id: str) -> str:
    lines = f"    GridResource: {resource}", f"    GridJobId: {resource} {remote_id}"
    return _record(27, head, "Job submitted to grid resource", *lines)


def executing_on_grid(head: Head, resource: str) -> str:
    return _record(1, head, f"Job executing on host: {resource}")


def evicted(head: Head, usage: Usage, code: int, subcode: int = 0) -> str:
    first = f"Job was evicted. Code {code} Subcode {subcode}"
    return _record(4, head, first, "\t(0) CPU times", *_usage(usage, "Run"), *_bytes("Run"))


def requeued(head: Head, usage: Usage, exit_code: int | None, signal: int | None, reason: str) -> str:
    lines = [*_usage(usage, "Run"), *_bytes("Run"), *_outcome(exit_code, signal), f"\t{reason}"]
    return _record(4, head, "Job was evicted.", "\t(0) Job terminated and was requeued", *lines)


def image_size(head: Head, peak_kb: int) -> str:
    return _record(
        6,
        head,
        f"Image size of job updated: {peak_kb}",
        f"\t{(peak_kb + 1023) // 1024}  -  MemoryUsage of job (MB)",
        f"\t{peak_kb}  -  ResidentSetSize of job (KB)",
    )


def terminated(
    head: Head, usage: Usage, exit_code: int | None, signal: int | None, resources: list[Resource]
) -> str:
    lines = [*_usage(usage, "Run"), *_usage(usage, "Total"), *_bytes("Run"), *_bytes("Total")]
    return _record(5, head, "Job terminated.", *_outcome(exit_code, signal), *lines, *_table(resources))


def aborted(head: Head, reason: str) -> str:
    return _record(9, head, "Job was aborted.", f"\t{reason}")


def suspended(head: Head) -> str:
    return _record(10, head, "Job was suspended.", "\tNumber of processes actually suspended: 1")


def unsuspended(head: Head) -> str:
    return _record(11, head, "Job was unsuspended.")


def held(head: Head, reason: str, code: int, subcode: int) -> str:
    return _record(12, head, "Job was held.", f"\t{reason}", f"\tCode {code} Subcode {subcode}")


def released(head: Head, reason: str) -> str:
    return _record(13, head, "Job was released.", f"\t{reason}")
