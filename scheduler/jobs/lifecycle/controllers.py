"""A DAG's controller: the job that stands for the DAG in the queue. It has no process, slot or run."""

from __future__ import annotations

from caraway.language.values import Ad
from scheduler.jobs import writes
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.exits import move_to_completed
from scheduler.jobs.transitions import Move
from scheduler.models import Event, Job


def start_controller(ledger: Ledger, controller: Job) -> None:
    writes.move(
        ledger,
        controller,
        Move.START,
        starts=controller.starts + 1,
        started_at=ledger.now,
        first_started_at=controller.first_started_at or ledger.now,
        deadline=None,
    )
    writes.record(ledger, controller, Event.Kind.STARTED)


def show_dag_status(ledger: Ledger, controller: Job, attributes: Ad) -> None:
    """Set the attributes in which a controller shows its DAG's status. There is no event."""
    writes.update(ledger, controller, attributes=controller.attributes | attributes)


def complete_controller(ledger: Ledger, controller: Job, exit_code: int | None) -> None:
    """Complete the running controller of a DAG that has ended, and send it to history."""
    writes.update(
        ledger,
        controller,
        attributes=controller.attributes | {"LeaveJobInQueue": "false"},
        exit_code=exit_code,
        completions=1,
        wall_seconds=ledger.now - (controller.first_started_at or ledger.now),
    )
    move_to_completed(ledger, controller, Move.COMPLETE, {"exit_code": exit_code, "exit_signal": None})
