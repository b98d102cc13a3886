"""Setting a machine aside: it takes no jobs, or none of one user's, for a pause that grows with each failure.

After the pause it is given jobs again. The fault stays on record until one of them shows that it is fixed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy

import msgspec

from caraway.language.values import constant
from scheduler import signals
from scheduler.jobs import lifecycle
from scheduler.models import Machine, Run, User

FIRST_PAUSE_SECONDS = 10
LONGEST_PAUSE_SECONDS = 120
LONGEST_REASON = 1000
FAILED_ON = "FailedOnMachines"
"""The attribute that lists the machines which a job avoids while it is tried elsewhere."""


class Fault(msgspec.Struct, kw_only=True):
    """Why a machine is set aside. `Machine.faults` holds at most one per owner, and one for everybody."""

    reason: str
    """Any user may read it, so it names none of a job's files."""
    detail: str = ""
    """What a job was told, for its owner and operators."""
    owner_id: int | None = None
    """Whose jobs it concerns. None: everybody's."""
    owner: str = ""
    confirmed: bool = True
    """If False, the machine only rests until other machines have shown whether the jobs are at fault."""
    after_start: bool = False
    """The failed jobs did start, so only a job that runs well shows that the fault is fixed."""
    self_checked: bool = False
    """The agent's own check fails, and the agent will say when it passes."""
    since: float = 0
    failed_at: float = 0
    retry_at: float = 0
    pause: float = 0

    def is_in_force(self, now: float) -> bool:
        return self.self_checked or now < self.retry_at

    def is_surer_than(self, other: Fault) -> bool:
        newly_confirmed = self.confirmed and not other.confirmed
        newly_self_checked = self.self_checked and not other.self_checked
        has_new_answer = self.self_checked and self.reason[:LONGEST_REASON] != other.reason
        return newly_confirmed or newly_self_checked or has_new_answer

    @property
    def scope(self) -> str:
        return f"set aside for {self.owner}'s jobs" if self.owner else "set aside"

    @property
    def summary(self) -> str:
        """Words that follow "The machine is"."""
        state = self.scope if self.confirmed else f"resting from {self.owner}'s jobs"
        return f"{state} ({self.reason})"


def failed_on(ad: Mapping[str, str]) -> set[str]:
    """The machines that a job avoids while it is tried elsewhere. The ad is keyed by lower-case name."""
    names = constant(ad.get(FAILED_ON.lower(), "undefined"))
    return set(names.split(",")) if isinstance(names, str) and names else set()


def faults_of(machine: Machine) -> list[Fault]:
    return msgspec.convert(machine.faults, list[Fault]) if machine.faults else []


def confirmed(machine: Machine) -> list[Fault]:
    return [fault for fault in faults_of(machine) if fault.confirmed]


def fails_jobs_at_once(machine: Machine) -> bool:
    """Whether anybody's jobs are known to fail here at once. If so, one more such failure is doubted."""
    return any(fault.after_start for fault in confirmed(machine))


def in_force(machine: Machine, now: float) -> list[Fault]:
    """The faults whose pause has not ended."""
    return [fault for fault in faults_of(machine) if fault.is_in_force(now)]


def is_set_aside_for(machine: Machine, owner_id: int | None, now: float) -> bool:
    return any(fault.confirmed and fault.owner_id in (None, owner_id) for fault in in_force(machine, now))


def fault_for(machine: Machine, owner_id: int | None) -> Fault | None:
    """The fault that concerns this owner alone, or with None the one that concerns everybody."""
    return next((fault for fault in faults_of(machine) if fault.owner_id == owner_id), None)


def set_aside(machine: Machine, fault: Fault, now: float) -> None:
    """Record a fault in place of any for the same owner, and recall the machine's prefetched runs.

    The caller holds the writer's lock, and read the machine in this transaction.
    """
    earlier = fault_for(machine, fault.owner_id)
    is_paused = earlier is not None and earlier.is_in_force(now)
    if earlier and earlier.confirmed and not fault.confirmed:
        fault = copy(earlier)  # a suspicion only renews the pause of a confirmed fault
    if earlier and is_paused and not fault.is_surer_than(earlier):
        return  # its other jobs are failing in the same way
    fault.reason = fault.reason[:LONGEST_REASON]
    fault.detail = fault.detail[:LONGEST_REASON]
    if fault.owner_id:
        fault.owner = User.objects.get(id=fault.owner_id).username
    if earlier:
        fault.since = earlier.since
        fault.pause = earlier.pause if is_paused else min(earlier.pause * 2, LONGEST_PAUSE_SECONDS)
    else:
        fault.since = now
        fault.pause = FIRST_PAUSE_SECONDS
    fault.failed_at = now
    fault.retry_at = now + fault.pause
    others = [other for other in faults_of(machine) if other != earlier]
    _store(machine, [*others, fault])
    lifecycle.recall_prefetched(Run.objects.filter(machine=machine))


def lift(machine: Machine, fixed: Iterable[Fault]) -> None:
    """Remove these faults. The caller holds the writer's lock, and read the machine in this transaction."""
    if owners := {fault.owner_id for fault in fixed}:
        _store(machine, [fault for fault in faults_of(machine) if fault.owner_id not in owners])


def note_self_check(machine: Machine, error: str, now: float) -> None:
    """Record or lift the fault that a heartbeat reports of the agent's checks. Assumes what `lift` does."""
    if error:
        set_aside(machine, Fault(reason=error, self_checked=True), now)
    else:
        lift(machine, [fault for fault in faults_of(machine) if fault.self_checked])


def _store(machine: Machine, faults: list[Fault]) -> None:
    machine.faults = msgspec.to_builtins(faults) or None
    machine.save(update_fields=["faults"])
    signals.announce(signals.MACHINES, signals.JOBS)
    signals.wake(signals.NEGOTIATE)
