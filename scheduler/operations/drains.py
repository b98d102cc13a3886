"""Drain, off and on: whether a machine takes jobs, and what becomes of those that it has."""

from __future__ import annotations

import time

from django.db.models import Exists, OuterRef

from caraway.errors import BadInput, Conflict
from scheduler import db, signals, waits
from scheduler.accounts import access
from scheduler.execution import faults, prefetch
from scheduler.execution.occupancy import find_machine
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Drain, Job, Machine, Run, User
from scheduler.models.jobs import ACTIVE

Mode, Pace = Machine.Mode, Drain.Pace
MAX_REASON = 1000


def drain(by: User, name: str, pace: str = Pace.GRACEFUL, reason: str = "", resume: bool = False) -> Machine:
    """The machine takes no more jobs, until the drain is cancelled or, with `resume`, until it is empty."""
    return _close(by, name, Mode.DRAINING, pace, reason, resume)


def turn_off(by: User, name: str, pace: str = Pace.GRACEFUL, reason: str = "") -> Machine:
    """As a drain, but its slots also leave the pool. Its agent stays connected, to be turned on again."""
    return _close(by, name, Mode.OFF, pace, reason, False)


def cancel_drain(by: User, name: str) -> Machine:
    access.require_operator(by)
    with db.writing():
        machine = _find(name)
        if machine.mode == Mode.DRAINING:
            return _open(machine)
    raise Conflict(f"{machine.name} is not being drained: it is {machine.mode}.")


def turn_on(by: User, name: str) -> Machine:
    """The machine takes jobs again, whether it was off, draining or set aside."""
    access.require_operator(by)
    with db.writing():
        machine = _find(name)
        faults.lift(machine, faults.faults_of(machine))
        return _open(machine)


def resume_emptied() -> None:
    busy = Run.objects.open().filter(machine=OuterRef("id"), slot__isnull=False)
    emptied = Machine.objects.filter(~Exists(busy), drain__resume=True)
    if emptied.exists():
        with db.writing():
            for machine in emptied:
                _open(machine)


def _find(name: str) -> Machine:
    """By its name or, as HTCondor's commands allow, by one of its slots'."""
    return find_machine(name.rpartition("@")[2])


def _set_mode(machine: Machine, mode: str) -> None:
    machine.mode = mode
    machine.save(update_fields=["mode"])
    lifecycle.recall_prefetched(Run.objects.filter(machine=machine))
    signals.announce(signals.MACHINES)
    signals.wake(signals.NEGOTIATE)


def _open(machine: Machine) -> Machine:
    Drain.objects.filter(machine=machine).delete()
    _set_mode(machine, Mode.ON)
    return machine


@waits.resumable
def _close(by: User, name: str, mode: str, pace: str, reason: str, resume: bool) -> waits.Steps[Machine]:
    access.require_operator(by)
    if pace not in Pace.values:
        raise BadInput(f"The pace must be one of {', '.join(Pace.values)}.")
    if len(reason) > MAX_REASON or "\0" in reason:
        raise BadInput(f"A reason is a text of at most {MAX_REASON:,} characters.")
    if _find(name).mode == Mode.OFF and mode == Mode.DRAINING:
        raise Conflict(f"{name} is off, so there is nothing to drain.")

    def to_evict(ledger: Ledger) -> list[Job]:
        if pace not in (Pace.QUICK, Pace.FAST):
            return []
        runs = Run.objects.unended().filter(machine=_find(name), slot__isnull=False)
        return [job for job, _ in ledger.load_runs(runs)]

    def close(ledger: Ledger, jobs: list[Job]) -> Machine:
        machine = _find(name)
        _set_mode(machine, mode)
        terms = {"pace": pace, "reason": reason, "resume": resume, "actor": by.username, "at": time.time()}
        record, _ = Drain.objects.update_or_create(terms, machine=machine)
        record.machine = machine
        for job in jobs:
            run = job.run
            assert run
            if job.state in ACTIVE and not run.stopping:
                lifecycle.evict(ledger, job, record.eviction_reason, fast=pace == Pace.FAST)
            elif pace == Pace.FAST:
                lifecycle.kill_run(ledger, job)
            elif not run.stopping:  # it is prefetched, but the agent may have begun it
                lifecycle.stop_run(ledger, job)
        return machine

    return prefetch.change_after_recall(by.username, to_evict, close)
