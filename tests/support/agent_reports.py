"""Reports for a fake agent to send, and a way to age machines' leases."""

import time

from django.db.models import F

from caraway import protocol
from scheduler.models import Machine, PoolState


def exits(runs):
    return [protocol.Ended(run=run, ending=protocol.Ending.EXITED, duration=0, exit_code=0) for run in runs]


def let_time_pass(seconds, heard):
    """Age every lease. `heard` says whether the server was listening for agents all that time."""
    columns = ("lease_ends_at", "last_contact", "renewed_at")
    Machine.objects.update(**{column: F(column) - seconds for column in columns})
    PoolState.objects.update(listening_at=time.time() - (0 if heard else seconds))
