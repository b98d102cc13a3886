"""Making a restored copy of a pool the pool itself."""

from __future__ import annotations

from caraway.protocol.hold_codes import HoldCode
from scheduler import standby
from scheduler.accounts import access
from scheduler.models import User


def take_over(by: User | None, release: bool) -> str:
    """End the copy's standby, and return a message for the admin. `by` is None from the server's shell.

    `release` says that the original ran no job after the copy was taken, so none needs to stay held.
    """
    if by is not None:
        access.require_admin(by)
    standby.end(by.username if by else "take-over", release)
    count = standby.held_jobs().count()
    if not count:
        return "This is the pool now."
    return (
        f"This is the pool now. Jobs that may have run since the copy was taken stay held: {count:,}. "
        f"To run them all: condor_release -constraint 'HoldReasonCode == {HoldCode.PoolRestored:d}'"
    )
