"""How long a silent machine keeps its runs. Time in which no server could hear it does not count.

A heartbeat renews the machine's lease, and with it each job's own, which may be shorter or longer.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from django.db.models import F, Q

from scheduler import db, signals
from scheduler.compiled_queries.sweep import machines_with_lapsed_runs
from scheduler.config import knobs
from scheduler.execution.reports import abandon
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Machine, PoolState, Run

PULSE_SECONDS = 3
_LONGEST_HEARTBEAT_SECONDS = 15
_MISSED_HEARTBEATS = 3  # after which a machine is given no new runs


class Terms(NamedTuple):
    """What an agent is told when it joins, and with each renewal."""

    lease_seconds: float
    heartbeat_seconds: float


def terms() -> Terms:
    lease = knobs().number("JOB_DEFAULT_LEASE_DURATION")
    return Terms(lease, min(lease / 4, _LONGEST_HEARTBEAT_SECONDS))


def pulse() -> None:
    """Record that a server can hear agents. If none could for a while, extend every lease by that time.

    Each web process calls this every PULSE_SECONDS.
    """
    with db.writing():
        last_pulse = PoolState.load().listening_at
        now = time.time()
        gap = now - last_pulse
        if gap > 1.5 * PULSE_SECONDS:
            Machine.objects.update(lease_ends_at=F("lease_ends_at") + gap, renewed_at=F("renewed_at") + gap)
        PoolState.objects.update(listening_at=now)


def drop_connections() -> None:
    """Mark all machines as disconnected. For a server that is starting, and knows that it is the only one."""
    with db.writing():
        Machine.objects.update(connection="")


def _quiet(heard_until: float) -> Q:
    """Machines that count as connected, and have missed several heartbeats."""
    quiet_since = heard_until - _MISSED_HEARTBEATS * _LONGEST_HEARTBEAT_SECONDS
    return ~Q(connection="") & Q(last_contact__lt=quiet_since)


def _lease_ended(heard_until: float) -> Q:
    return Q(lease_ends_at__lt=heard_until)


def _heard_until() -> float:
    """The last time at which a server could hear agents. Leases are compared with this, not with now."""
    return max(PoolState.objects.values_list("listening_at", flat=True), default=0.0)


def expire() -> None:
    """Stop counting on machines that have gone quiet, and requeue the jobs whose leases have ended."""
    heard_until = _heard_until()
    overdue = Machine.objects.filter(_quiet(heard_until) | _lease_ended(heard_until))
    with_lapsed_runs = machines_with_lapsed_runs(heard_until)
    for machine_id, name in sorted({*overdue.values_list("id", "name"), *with_lapsed_runs}):
        with open_ledger("lease") as ledger:
            heard_until = _heard_until()  # the clock may have been set since
            machine = Machine.objects.filter(id=machine_id)
            machine.filter(_quiet(heard_until)).update(connection="")
            machine.filter(_lease_ended(heard_until)).update(connection="", lease_ends_at=None, lost=True)
            if runs := ledger.load_runs(Run.objects.lapsed(heard_until).filter(machine=machine_id)):
                machine.update(connection="")  # its next Hello settles what became of them
                abandon(ledger, runs, f"{name} was out of touch until the job's lease ended.")
            signals.announce(signals.MACHINES, signals.orders_for(machine_id))
