"""Everything that can happen to a job, with one function for each.

A function takes an open ledger and a job that the ledger loaded. It changes the job, orders the job's run to
match and records the event; or it raises Conflict, if the job's state does not allow the change, and changes
nothing. None of them checks who asks: `scheduler.operations` does that.

No other code may import `scheduler.jobs.writes`, so a new kind of change is a new function here.
"""

from scheduler.jobs.lifecycle.admission import admit_cluster, admit_throttled
from scheduler.jobs.lifecycle.attributes import annotate, clear_grid_attributes, set_grid_attributes
from scheduler.jobs.lifecycle.blame import clear_doubt, doubt, excuse
from scheduler.jobs.lifecycle.controllers import complete_controller, show_dag_status, start_controller
from scheduler.jobs.lifecycle.edits import edit
from scheduler.jobs.lifecycle.entries import record_entry
from scheduler.jobs.lifecycle.evidence import Evidence
from scheduler.jobs.lifecycle.exits import (
    backdate_completion,
    complete,
    credit_earlier_run,
    hold_failed,
    record_exit,
    retry,
)
from scheduler.jobs.lifecycle.grid import (
    close_launch,
    open_launch,
    record_grid_usage,
    record_launched,
    start_on_grid,
)
from scheduler.jobs.lifecycle.history import dismiss, leave_queue_if_done
from scheduler.jobs.lifecycle.holds import (
    hold,
    hold_after_restore,
    release,
    take_over_hold,
    undo_hold_after_restore,
)
from scheduler.jobs.lifecycle.interactive import record_ending, warn
from scheduler.jobs.lifecycle.interruptions import evict, remove, resume, suspend
from scheduler.jobs.lifecycle.mirrored import (
    MIRRORED_MOVES,
    MirroredColumns,
    complete_mirrored,
    count_mirrored,
    find_again,
    lose_track,
    move_mirrored,
    record_gone,
    record_mirrored_edit,
    record_mirrored_submit,
    refresh_mirrored,
)
from scheduler.jobs.lifecycle.orders import clear_check, kill_run, request_check, stop_run
from scheduler.jobs.lifecycle.prefetched import (
    as_if_started,
    prefetch,
    recall_prefetched,
    start_prefetched,
    withdraw_prefetched,
)
from scheduler.jobs.lifecycle.runs import (
    close_run,
    record_start,
    reopen_run,
    show_setup_step,
    show_transfer_error,
    start,
)
from scheduler.jobs.lifecycle.usage import (
    add_run_time,
    add_wall_time,
    commit_time,
    record_inputs,
    record_outputs,
    record_progress,
    record_usage,
)

__all__ = [
    "MIRRORED_MOVES",
    "Evidence",
    "MirroredColumns",
    "add_run_time",
    "add_wall_time",
    "admit_cluster",
    "admit_throttled",
    "annotate",
    "as_if_started",
    "backdate_completion",
    "clear_check",
    "clear_doubt",
    "clear_grid_attributes",
    "close_launch",
    "close_run",
    "commit_time",
    "complete",
    "complete_controller",
    "complete_mirrored",
    "count_mirrored",
    "credit_earlier_run",
    "dismiss",
    "doubt",
    "edit",
    "evict",
    "excuse",
    "find_again",
    "hold",
    "hold_after_restore",
    "hold_failed",
    "kill_run",
    "leave_queue_if_done",
    "lose_track",
    "move_mirrored",
    "open_launch",
    "prefetch",
    "recall_prefetched",
    "record_ending",
    "record_entry",
    "record_exit",
    "record_gone",
    "record_grid_usage",
    "record_inputs",
    "record_launched",
    "record_mirrored_edit",
    "record_mirrored_submit",
    "record_outputs",
    "record_progress",
    "record_start",
    "record_usage",
    "refresh_mirrored",
    "release",
    "remove",
    "reopen_run",
    "request_check",
    "resume",
    "retry",
    "set_grid_attributes",
    "show_dag_status",
    "show_setup_step",
    "show_transfer_error",
    "start",
    "start_controller",
    "start_on_grid",
    "start_prefetched",
    "stop_run",
    "suspend",
    "take_over_hold",
    "undo_hold_after_restore",
    "warn",
    "withdraw_prefetched",
]
