"""What each `use CATEGORY : Template(arguments)` line stands for, in Caraway's own knobs."""

from __future__ import annotations

from collections.abc import Callable


def _static_slots(slot_type: str = "", count: str = "", *share: str) -> str:
    slot_type = slot_type or "1"
    return f"""
        NUM_SLOTS_TYPE_{slot_type} = {count or "$(NUM_CPUS)"}
        SLOT_TYPE_{slot_type} = {", ".join(share) or "auto"}
        SLOT_TYPE_{slot_type}_PARTITIONABLE = false
    """


def _partitionable_slot(slot_type: str = "", *share: str) -> str:
    slot_type = slot_type or "1"
    return f"""
        NUM_SLOTS_TYPE_{slot_type} = 1
        SLOT_TYPE_{slot_type} = {", ".join(share) or "100%"}
        SLOT_TYPE_{slot_type}_PARTITIONABLE = true
    """


def _hold_if_runtime_exceeds(seconds: str = "", *_: str) -> str:
    return f"""
        MAX_JOB_RUNTIME = {seconds or "24 * 3600"}
        SYSTEM_PERIODIC_HOLD_NAMES = $(SYSTEM_PERIODIC_HOLD_NAMES) Runtime
        SYSTEM_PERIODIC_HOLD_Runtime = JobStatus == 2 && JobUniverse != 7 && \\
            time() - JobCurrentStartDate > ($(MAX_JOB_RUNTIME))
        SYSTEM_PERIODIC_HOLD_Runtime_REASON = "The job ran for more than $INT(MAX_JOB_RUNTIME) seconds"
        SYSTEM_PERIODIC_HOLD_Runtime_SUBCODE = 103
    """


def _hold_if_disk_exceeded(*_: str) -> str:
    return """
        SYSTEM_PERIODIC_HOLD_NAMES = $(SYSTEM_PERIODIC_HOLD_NAMES) Disk
        SYSTEM_PERIODIC_HOLD_Disk = JobStatus == 2 && JobUniverse == 5 && DiskUsage > DiskProvisioned
        SYSTEM_PERIODIC_HOLD_Disk_REASON = strcat("The job used ", DiskUsage, " KB of disk, ", \\
            "and was given ", DiskProvisioned, " KB. Raise request_disk, and release it.")
        SYSTEM_PERIODIC_HOLD_Disk_SUBCODE = 104
    """


TEMPLATES: dict[tuple[str, str], Callable[..., str]] = {
    ("FEATURE", "STATICSLOTS"): _static_slots,
    ("FEATURE", "PARTITIONABLESLOT"): _partitionable_slot,
    ("FEATURE", "GPUS"): lambda *_: "DETECT_GPUS = true",
    ("POLICY", "ALWAYS_RUN_JOBS"): lambda *_: (
        "START = true\nNEGOTIATOR_CONSIDER_PREEMPTION = false\nMAXJOBRETIREMENTTIME = 2147483647"
    ),
    ("POLICY", "HOLD_IF_DISK_EXCEEDED"): _hold_if_disk_exceeded,
    ("POLICY", "HOLD_IF_MEMORY_EXCEEDED"): lambda *_: "HOLD_IF_MEMORY_EXCEEDED = true",
    ("POLICY", "HOLD_IF_RUNTIME_EXCEEDS"): _hold_if_runtime_exceeds,
}
