"""Draining a machine, and turning it off and on, as condor_drain, condor_off and condor_on do."""

from __future__ import annotations

import time

from caraway.errors import BadInput, Conflict
from scheduler import db, waits
from scheduler.accounts import access
from scheduler.execution import faults, machine_modes, prefetch
from scheduler.execution.occupancy import find_machine
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Drain, Job, Machine, Run, User
from scheduler.models.jobs import ACTIVE

Mode = Machine.Mode
Pace = Drain.Pace
MAX_REASON = 1000


def drain(by: User, name: str, pace: str = Pace.GRACEFUL, reason: str = "", resume: bool = False) -> Machine:
    """Give a machine no more jobs, until the drain is cancelled or, with `resume`, until it is empty."""
    return _stop_taking_jobs(by, name, Mode.DRAINING, pace, reason, resume)


def turn_off(by: User, name: str, pace: str = Pace.GRACEFUL, reason: str = "") -> Machine:
    """Drain a machine and take its slots out of the pool. Its agent stays connected, to be turned on."""
    return _stop_taking_jobs(by, name, Mode.OFF, pace, reason, resume=False)


def cancel_drain(by: User, name: str) -> Machine:
    access.require_operator(by)
    with db.writing():
        machine = _find(name)
        if machine.mode == Mode.DRAINING:
            machine_modes.resume(machine)
            return machine
    raise Conflict(f"{machine.name} is not being drained: it is {machine.mode}.")


def turn_on(by: User, name: str) -> Machine:
    """Have a machine take jobs again, whether it was off, draining or set aside for a fault.

    A fault that the agent's own checks still find stays.
    """
    access.require_operator(by)
    with db.writing():
        machine = _find(name)
        faults.lift(machine, [fault for fault in faults.faults_of(machine) if not fault.self_checked])
        machine_modes.resume(machine)
        return machine


def _find(name: str) -> Machine:
    """The machine with this name or, as HTCondor's commands allow, with a slot of this name."""
    return find_machine(name.rpartition("@")[2])


@waits.resumable
def _stop_taking_jobs(
    by: User, name: str, mode: str, pace: str, reason: str, resume: bool
) -> waits.Steps[Machine]:
    access.require_operator(by)
    if pace not in Pace.values:
        raise BadInput(f"The pace must be one of {', '.join(Pace.values)}.")
    if len(reason) > MAX_REASON or "\0" in reason:
        raise BadInput(f"A reason is a text of at most {MAX_REASON:,} characters.")
    if _find(name).mode == Mode.OFF and mode == Mode.DRAINING:
        raise Conflict(f"{name} is off, so there is nothing to drain.")

    def load_jobs_to_evict(ledger: Ledger) -> list[Job]:
        if pace not in (Pace.QUICK, Pace.FAST):
            return []
        runs = Run.objects.unended().filter(machine=_find(name), slot__isnull=False)
        return [job for job, _ in ledger.load_runs(runs)]

    def start_drain(ledger: Ledger, jobs: list[Job]) -> Machine:
        machine = _find(name)
        machine_modes.set_mode(machine, mode)
        terms = {"pace": pace, "reason": reason, "resume": resume, "actor": by.username, "at": time.time()}
        record, _ = Drain.objects.update_or_create(terms, machine=machine)
        record.machine = machine
        for job in jobs:
            assert job.run
            if job.state in ACTIVE and not job.run.stopping:
                lifecycle.evict(ledger, job, record.eviction_reason, fast=pace == Pace.FAST)
            elif pace == Pace.FAST:
                lifecycle.kill_run(ledger, job)
            else:  # a prefetched run, which the agent may have begun, or one that is already stopping
                lifecycle.stop_run(ledger, job)
        return machine

    return prefetch.change_after_recall(by.username, load_jobs_to_evict, start_drain)
