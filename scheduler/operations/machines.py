"""Removing a machine that is gone for good."""

from __future__ import annotations

import logging
import time

from caraway.errors import Conflict
from scheduler import db, signals
from scheduler.accounts import access
from scheduler.execution.occupancy import find_machine
from scheduler.execution.slot_layout import apply_layout
from scheduler.models import Machine, User

log = logging.getLogger(__name__)


def remove(by: User, name: str) -> Machine:
    """Take a machine off the pool's lists, and its slots out of matching.

    Its silence proves nothing, so nothing is destroyed: its runs last until their leases end, the history
    still names it, and it is back in the pool if its agent connects.
    """
    access.require_operator(by)
    with db.writing():
        machine = find_machine(name)
        if machine.connected:
            raise Conflict(f"{machine.name} is connected. Drain it and stop its agent, then remove it.")
        machine.removed_at = machine.removed_at or time.time()
        machine.faults = None
        machine.log_errors = None
        machine.join_error = ""
        machine.save(update_fields=["removed_at", "faults", "log_errors", "join_error"])
        apply_layout(machine)
        signals.announce(signals.MACHINES)
        signals.wake(signals.NEGOTIATE)
    log.info("%s removed the machine %s.", by, machine.name)
    return machine
