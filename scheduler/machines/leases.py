"""How long a silent machine keeps its runs. Time in which no server could hear it does not count."""

from __future__ import annotations

import time
from operator import or_
from typing import NamedTuple

from django.db.models import F, Q

from scheduler import database, signals
from scheduler.configuration import knobs
from scheduler.jobs.ledger import ledger
from scheduler.machines.reports import abandon
from scheduler.models import Machine, PoolState, Run
from scheduler.prepared import Prepared

PULSE_SECONDS = 3
_LONGEST_HEARTBEAT = 15
_MISSED_HEARTBEATS = 3  # after which a machine is given no new runs


class Terms(NamedTuple):
    lease_seconds: float
    heartbeat_seconds: float


def terms() -> Terms:
    lease = knobs().number("JOB_DEFAULT_LEASE_DURATION")
    return Terms(lease, min(lease / 4, _LONGEST_HEARTBEAT))


def pulse() -> None:
    """Called by each web process while it can hear agents. Any gap since the last call is given back."""
    with database.writing():
        state, now = PoolState.load(), time.time()
        if (gap := now - state.listening_at) > 1.5 * PULSE_SECONDS:
            Machine.objects.update(lease_ends_at=F("lease_ends_at") + gap)
        PoolState.objects.update(listening_at=now)


def drop_connections() -> None:
    """For a server that knows itself to be the only one, as it starts."""
    with database.writing():
        Machine.objects.update(connection="")


def _silent(heard_until: float, quiet_since: float) -> tuple[Q, Q]:
    """Machines that have gone quiet, and those whose lease has ended."""
    return ~Q(connection="") & Q(last_contact__lt=quiet_since), Q(lease_ends_at__lt=heard_until)


_listening_at = Prepared(lambda: PoolState.objects.values_list("listening_at"))
_overdue = Prepared(lambda *times: Machine.objects.filter(or_(*_silent(*times))).values_list("id", "name"))


def expire() -> None:
    """Stop counting on machines that have gone quiet, and requeue the jobs of those whose lease has ended."""
    (heard_until,) = max(_listening_at(), default=(0.0,))
    times = heard_until, heard_until - _MISSED_HEARTBEATS * _LONGEST_HEARTBEAT
    for key, name in _overdue(*times):
        quiet, ended = _silent(*times)
        with ledger("lease") as book:
            machine = Machine.objects.filter(id=key)
            machine.filter(quiet).update(connection="")
            if machine.filter(ended).update(connection="", lease_ends_at=None, lost=True):
                why = f"{name} was out of touch until its lease ended."
                abandon(book, book.load_runs(Run.objects.unended().filter(machine=key)), why)
            signals.announce(signals.MACHINES, signals.orders_for(key))
