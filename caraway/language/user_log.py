"""Writes the records of HTCondor's job event log. Each public function returns the text of one event."""

from __future__ import annotations

import re
import time
from functools import lru_cache
from typing import Literal, NamedTuple

_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")


class Head(NamedTuple):
    """What the first line of every event gives: the job's id, and the time."""

    cluster: int
    proc: int
    at: float


class Usage(NamedTuple):
    user_cpu: float = 0
    system_cpu: float = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class Resource(NamedTuple):
    label: str
    used: float | None
    requested: float | None = None
    allocated: float | None = None


def _single_line(line: str) -> str:
    """The line with its leading tabs, and a space for every other control character."""
    text = line.lstrip("\t")
    if text.isprintable():
        return line
    indent = line[: len(line) - len(text)]
    return indent + _BREAKS.sub(" ", text)


@lru_cache(maxsize=64)  # `strftime` has the C library look at the time zone's file each time
def _stamp(moment: time.struct_time) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", moment)


def _record(number: int, head: Head, *lines: str) -> str:
    """One event. Line breaks in the lines become spaces, so that a user's text cannot forge an event."""
    stamp = _stamp(time.localtime(head.at))
    body = "\n".join(map(_single_line, lines))
    return f"{number:03} ({head.cluster:03}.{head.proc:03}.000) {stamp} {body}\n...\n"


@lru_cache(maxsize=256)
def _duration(seconds: int) -> str:
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24} {hours % 24:02}:{minute:02}:{second:02}"


def _usage_lines(usage: Usage, span: str) -> list[str]:
    user, system, none = _duration(int(usage.user_cpu)), _duration(int(usage.system_cpu)), _duration(0)
    return [
        f"\t\tUsr {user}, Sys {system}  -  {span} Remote Usage",
        f"\t\tUsr {none}, Sys {none}  -  {span} Local Usage",
    ]


def _byte_lines(usage: Usage, span: str) -> list[str]:
    return [
        f"\t{usage.bytes_sent}  -  {span} Bytes Sent By Job",
        f"\t{usage.bytes_received}  -  {span} Bytes Received By Job",
    ]


def _run_lines(usage: Usage) -> list[str]:
    return [*_usage_lines(usage, "Run"), *_byte_lines(usage, "Run")]


def _exit_lines(exit_code: int | None, signal: int | None) -> list[str]:
    if signal is None:
        return [f"\t(1) Normal termination (return value {exit_code or 0})"]
    return [f"\t(0) Abnormal termination (signal {signal})", "\t(0) No core file"]


def _figure(amount: float | None) -> str:
    if amount is None:
        return ""
    return str(int(amount)) if amount == int(amount) else f"{amount:.2f}"


def _resource_lines(resources: list[Resource]) -> list[str]:
    rows = [
        f"\t   {label:20} : {_figure(used):>8} {_figure(requested):>8} {_figure(allocated):>9} "
        for label, used, requested, allocated in resources
    ]
    return ["\tPartitionable Resources :    Usage  Request Allocated ", *rows] if rows else []


def submitted(head: Head, host: str, notes: str = "", user_notes: str = "") -> str:
    # Readers tell the two notes apart by position, so the first is written even if it is empty.
    extra = [notes] if notes or user_notes else []
    if user_notes:
        extra.append(user_notes)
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


def evicted(
    head: Head, usage: Usage, reason: str, resources: list[Resource], code: int, subcode: int = 0
) -> str:
    first = f"Job was evicted. Code {code} Subcode {subcode}"
    lines = [*_run_lines(usage), f"\tReason: {reason}", *_resource_lines(resources)]
    return _record(4, head, first, "\t(0) CPU times", *lines)


def requeued(
    head: Head,
    usage: Usage,
    exit_code: int | None,
    signal: int | None,
    reason: str,
    resources: list[Resource],
) -> str:
    lines = [*_run_lines(usage), *_exit_lines(exit_code, signal), f"\t{reason}", *_resource_lines(resources)]
    return _record(4, head, "Job was evicted.", "\t(0) Job terminated and was requeued", *lines)


def image_size(head: Head, peak_kb: int) -> str:
    return _record(
        6,
        head,
        f"Image size of job updated: {peak_kb}",
        f"\t{(peak_kb + 1023) // 1024}  -  MemoryUsage of job (MB)",
        f"\t{peak_kb}  -  ResidentSetSize of job (KB)",
    )


def transfer_started(head: Head, files: Literal["input", "output"], to_host: str = "") -> str:
    destination = [f"\tTransferring to host: <{to_host}>"] if to_host else []
    return _record(40, head, f"Started transferring {files} files", *destination)


def transfer_finished(head: Head, files: Literal["input", "output"]) -> str:
    return _record(40, head, f"Finished transferring {files} files")


def terminated(
    head: Head,
    usage: Usage,
    total: Usage,
    exit_code: int | None,
    signal: int | None,
    resources: list[Resource],
) -> str:
    lines = [
        *_usage_lines(usage, "Run"),
        *_usage_lines(total, "Total"),
        *_byte_lines(usage, "Run"),
        *_byte_lines(total, "Total"),
    ]
    return _record(
        5, head, "Job terminated.", *_exit_lines(exit_code, signal), *lines, *_resource_lines(resources)
    )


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
