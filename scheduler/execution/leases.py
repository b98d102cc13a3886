"""How long a silent machine keeps its runs. Time in which no server could hear it does not count.

A heartbeat renews the machine's lease, and with it each job's own, which may be shorter or longer.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from django.db.models import F, Q, QuerySet

from scheduler import db, signals
from scheduler.config import knobs
from scheduler.execution.reports import abandon
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Machine, PoolState, Run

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
    with db.writing():
        state, now = PoolState.load(), time.time()
        if (gap := now - state.listening_at) > 1.5 * PULSE_SECONDS:
            Machine.objects.update(lease_ends_at=F("lease_ends_at") + gap, renewed_at=F("renewed_at") + gap)
        PoolState.objects.update(listening_at=now)


def drop_connections() -> None:
    """For a server that knows itself to be the only one, as it starts."""
    with db.writing():
        Machine.objects.update(connection="")


def _silent(heard_until: float, quiet_since: float) -> tuple[Q, Q]:
    """Machines that have gone quiet, and those whose lease has ended."""
    return ~Q(connection="") & Q(last_contact__lt=quiet_since), Q(lease_ends_at__lt=heard_until)


def _lapsed(heard_until: float) -> QuerySet[Run]:
    """Until the agent has confirmed a job's own lease, the longer of the two holds."""
    machines_ended = Q(machine__lease_ends_at=None) | Q(machine__lease_ends_at__lt=heard_until)
    own_ends_at = F("machine__renewed_at") + F("lease_seconds")
    runs = Run.objects.unended().alias(own_ends_at=own_ends_at)
    own_ended = Q(own_ends_at__lt=heard_until) & (Q(lease_confirmed=True) | machines_ended)
    return runs.filter(own_ended | (Q(lease_seconds=None) & machines_ended))


def _times() -> tuple[float, float]:
    heard_until = max(PoolState.objects.values_list("listening_at", flat=True), default=0.0)
    return heard_until, heard_until - _MISSED_HEARTBEATS * _LONGEST_HEARTBEAT


def expire() -> None:
    """Stop counting on machines that have gone quiet, and requeue the jobs whose leases have ended."""
    heard_until, quiet_since = _times()
    quiet, ended = _silent(heard_until, quiet_since)
    overdue = Machine.objects.filter(quiet | ended).values_list("id", "name")
    with_lapsed_runs = _lapsed(heard_until).values_list("machine", "machine__name").distinct()
    for key, name in sorted({*overdue, *with_lapsed_runs}):
        with open_ledger("lease") as ledger:
            heard_until, quiet_since = _times()  # the clock may have been set since
            quiet, ended = _silent(heard_until, quiet_since)
            machine = Machine.objects.filter(id=key)
            machine.filter(quiet).update(connection="")
            machine.filter(ended).update(connection="", lease_ends_at=None, lost=True)
            if runs := ledger.load_runs(_lapsed(heard_until).filter(machine=key)):
                machine.update(connection="")  # its next Hello settles what became of them
                abandon(ledger, runs, f"{name} was out of touch until the job's lease ended.")
            signals.announce(signals.MACHINES, signals.orders_for(key))
