"""Celery's entry points. Each may run at any time, twice, or late: the database says what there is to do."""

import logging
import time

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.db import OperationalError

from scheduler import background, db, signals, standby
from scheduler.accounts import usage
from scheduler.compiled_queries.negotiation import anything_to_review
from scheduler.compiled_queries.sweep import any_due_deferred_job
from scheduler.config import knobs
from scheduler.dags import engine, storage
from scheduler.execution import leases
from scheduler.files import expiry
from scheduler.maintenance import guard, retention, samples, timings
from scheduler.negotiation.cycle import run_cycle
from scheduler.notifications import delivery
from scheduler.notifications.interactive import notify_of_warning
from scheduler.operations import progress
from scheduler.policy import deadlines, interactive, periodic, throttles
from scheduler.remote.attached import mirror
from scheduler.remote.grid import manager, strays
from scheduler.submit import clusters

log = logging.getLogger(__name__)

SWEEP_SECONDS = 2


@shared_task
def negotiate() -> None:
    signals.woken(signals.NEGOTIATE)
    run_cycle()


@shared_task
def apply_policy() -> None:
    signals.woken(signals.APPLY_POLICY)
    throttles.admit_all()
    periodic.run_pass()


@shared_task
def advance_dags() -> None:
    signals.woken(signals.ADVANCE_DAGS)
    engine.advance()


@shared_task
def tend_grid() -> None:
    signals.woken(signals.TEND_GRID)
    if not standby.reason():
        manager.poll_in_background()


@shared_task
def mirror_pools() -> None:
    signals.woken(signals.MIRROR)
    if not standby.reason():
        mirror.poll()


@shared_task
def send_notices() -> None:
    signals.woken(signals.SEND_NOTIFICATIONS)
    if not standby.reason():
        delivery.send_all(background.on_thread)


@shared_task
def sweep_grid() -> None:
    guard.verify_now()
    if not standby.reason():
        strays.sweep(background.on_thread)


def _enforce_interactive_limits() -> None:
    interactive.enforce(notify_of_warning)


@shared_task
def sweep() -> None:
    """End the leases and deferral windows that are due, and poll for work in case a wake-up was lost."""
    for step in (leases.expire, deadlines.hold_late_jobs, _enforce_interactive_limits):
        try:
            step()
        except OperationalError:
            raise
        except Exception:  # one job's fault must not leave the whole pool unswept
            log.exception("A step of the sweep failed")
    if periodic.has_work():
        signals.wake(signals.APPLY_POLICY)
    delivery.watch_mail_server()
    if delivery.has_work():
        signals.wake(signals.SEND_NOTIFICATIONS)
    if engine.has_work():
        signals.wake(signals.ADVANCE_DAGS)
    if manager.is_due():
        signals.wake(signals.TEND_GRID)
    if mirror.is_due():
        signals.wake(signals.MIRROR)
    cycle_is_due = signals.is_due("negotiation", knobs().number("NEGOTIATOR_INTERVAL"))
    if cycle_is_due or any_due_deferred_job(time.time()) or anything_to_review():
        signals.wake(signals.NEGOTIATE)


@shared_task
def take_sample() -> None:
    samples.take(time.time())


@shared_task
def sum_usage() -> None:
    usage.roll_up()


@shared_task
def count_waits() -> None:
    timings.count_waits()


@shared_task
def prune_history() -> None:
    retention.prune()


@shared_task
def tidy() -> None:
    guard.verify_now()
    delivery.forget_old()
    progress.forget_old()
    storage.discard_abandoned()
    clusters.discard_abandoned()
    expiry.expire()
    with db.writing():
        SessionStore.clear_expired()
