"""A machine's mode: on, draining or off. `operations.drains` changes it at an operator's request."""

from __future__ import annotations

from django.db.models import Exists, OuterRef

from scheduler import db, signals
from scheduler.jobs import lifecycle
from scheduler.models import Drain, Machine, Run


def set_mode(machine: Machine, mode: str) -> None:
    """Store the mode, and recall the runs prefetched to the machine. The caller holds the writer's lock."""
    machine.mode = mode
    machine.save(update_fields=["mode"])
    lifecycle.recall_prefetched(Run.objects.filter(machine=machine))
    signals.announce(signals.MACHINES)
    signals.wake(signals.NEGOTIATE)


def resume(machine: Machine) -> None:
    """End the machine's drain, so that it takes jobs again. The caller holds the writer's lock."""
    Drain.objects.filter(machine=machine).delete()
    set_mode(machine, Machine.Mode.ON)


def resume_emptied() -> None:
    """Resume each machine that was drained only until it was empty, and is empty."""
    busy = Run.objects.open().filter(machine=OuterRef("id"), slot__isnull=False)
    emptied = Machine.objects.filter(~Exists(busy), drain__resume=True)
    if emptied.exists():
        with db.writing():
            for machine in emptied:
                resume(machine)
