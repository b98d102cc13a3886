"""The columns that the lifecycle may change, typed so that mypy checks every write.

tests/scheduler/jobs/test_columns.py keeps them in step with the models.
"""

from __future__ import annotations

from typing import TypedDict

from caraway.language.values import Ad
from scheduler.models.transfers import Stored


class JobColumns(TypedDict, total=False):
    """`state` and `last_state` are absent, since only a move in the transition table sets them."""

    auto_cluster_id: int | None
    attributes: Ad
    in_queue: bool
    priority: int
    run_id: int | None
    host: str
    away: bool
    mirror_digest: int | None
    due_at: float
    deadline: float | None
    has_policy: bool
    looping: bool

    queued_at: float
    entered_state_at: float
    first_started_at: float | None
    started_at: float | None
    completed_at: float | None
    left_at: float | None

    hold_reason: str
    hold_code: int | None
    hold_subcode: int | None
    last_hold_reason: str
    last_hold_code: int | None
    last_hold_subcode: int | None
    release_reason: str
    last_release_reason: str
    remove_reason: str

    matches: int
    starts: int
    completions: int
    holds: int
    holds_by_code: dict[str, int] | None
    system_holds: int
    suspensions: int

    cpus: int | None
    memory_mb: int | None
    disk_kb: int | None
    exit_code: int | None
    exit_signal: int | None
    failed: bool
    wall_seconds: float
    suspended_seconds: float
    user_cpu: float
    system_cpu: float
    peak_memory_kb: int | None

    measured: bool
    image_size_kb: int
    peak_disk_kb: int
    scratch_files: int | None
    cpus_usage: float | None
    total_user_cpu: float
    total_system_cpu: float
    last_wall_seconds: float | None
    slot_seconds: float
    committed_seconds: float
    committed_slot_seconds: float
    committed_suspended_seconds: float
    inputs: Stored | None
    outputs: Stored | None


class RunColumns(TypedDict, total=False):
    """A run's job, slot and claim are absent, since they are fixed when it is created."""

    position: int
    order: str
    discarded: bool
    checked_at: float | None

    created_at: float
    started_at: float | None
    ended_at: float | None
    ending: str
    exit_code: int | None
    exit_signal: int | None
    user_cpu: float
    system_cpu: float
    peak_memory_kb: int
    peak_disk_kb: int
    wall_seconds: float
    committed_seconds: float
    uncommitted_suspended_seconds: float
    inputs: Stored | None
    outputs: Stored | None
    left_behind: str
    landed: str
    transfer_error: str

    doubted: bool
    excused: bool
    failure: str | None  # already encoded, by db.as_json
