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

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 10, 120
LONGEST_REASON = 1000
FAILED_ON = "FailedOnMachines"


class Fault(msgspec.Struct, kw_only=True):
    reason: str
    """Any user may read it, so it names none of a job's files."""
    detail: str = ""
    """What a job was told, for its owner and operators."""
    owner_id: int | None = None
    """Whose jobs it concerns. None: everybody's."""
    owner: str = ""
    confirmed: bool = True
    """Otherwise the machine only rests until other machines have shown whether the jobs are at fault."""
    after_start: bool = False
    """The jobs did start, so it takes one that runs well to show that it is fixed."""
    self_checked: bool = False
    """The agent's own check fails, and the agent will say when it passes."""
    since: float = 0
    failed_at: float = 0
    retry_at: float = 0
    pause: float = 0

    def is_in_force(self, now: float) -> bool:
        return self.self_checked or now < self.retry_at

    def is_surer_than(self, other: Fault) -> bool:
        return self.confirmed > other.confirmed or self.self_checked > other.self_checked

    @property
    def scope(self) -> str:
        return f"set aside for {self.owner}'s jobs" if self.owner else "set aside"

    @property
    def summary(self) -> str:
        """Words that follow "The machine is"."""
        state = self.scope if self.confirmed else f"resting from {self.owner}'s jobs"
        return f"{state} ({self.reason})"


def failed_on(ad: Mapping[str, str]) -> set[str]:
    """The machines that a job avoids while it seeks a second opinion. The ad is keyed by lower-case name."""
    names = constant(ad.get(FAILED_ON.lower(), "undefined"))
    return set(names.split(",")) if isinstance(names, str) and names else set()


def faults_of(machine: Machine) -> list[Fault]:
    return msgspec.convert(machine.faults, list[Fault]) if machine.faults else []


def confirmed(machine: Machine) -> list[Fault]:
    return [fault for fault in faults_of(machine) if fault.confirmed]


def fails_jobs_at_once(machine: Machine) -> bool:
    """Anybody's. Then it takes no streak to doubt another such failure."""
    return any(fault.after_start for fault in confirmed(machine))


def in_force(machine: Machine, now: float) -> list[Fault]:
    return [fault for fault in faults_of(machine) if fault.is_in_force(now)]


def is_set_aside_for(machine: Machine, owner_id: int | None, now: float) -> bool:
    return any(fault.confirmed and fault.owner_id in (None, owner_id) for fault in in_force(machine, now))


def fault_for(machine: Machine, owner_id: int | None) -> Fault | None:
    return next((fault for fault in faults_of(machine) if fault.owner_id == owner_id), None)


def set_aside(machine: Machine, fault: Fault, now: float) -> None:
    """Call as the writer, with a machine that was read in this transaction."""
    earlier = fault_for(machine, fault.owner_id)
    resting = earlier is not None and earlier.is_in_force(now)
    if earlier and earlier.confirmed and not fault.confirmed:
        fault = copy(earlier)  # a doubt only renews the pause of a fault that is known
    if earlier and resting and not fault.is_surer_than(earlier):
        return  # its other jobs are failing in the same way
    fault.reason, fault.detail = fault.reason[:LONGEST_REASON], fault.detail[:LONGEST_REASON]
    if fault.owner_id:
        fault.owner = User.objects.get(id=fault.owner_id).username
    if earlier:
        fault.since = earlier.since
        fault.pause = earlier.pause if resting else min(earlier.pause * 2, LONGEST_PAUSE_SECONDS)
    else:
        fault.since, fault.pause = now, FIRST_PAUSE_SECONDS
    fault.failed_at, fault.retry_at = now, now + fault.pause
    _store(machine, [*(other for other in faults_of(machine) if other != earlier), fault])
    lifecycle.recall_prefetched(Run.objects.filter(machine=machine))


def lift(machine: Machine, fixed: Iterable[Fault]) -> None:
    """Call as the writer, with a machine that was read in this transaction."""
    if owners := {fault.owner_id for fault in fixed}:
        _store(machine, [fault for fault in faults_of(machine) if fault.owner_id not in owners])


def note_self_check(machine: Machine, error: str, now: float) -> None:
    """What the agent says of its scratch space with each heartbeat. Call as `set_aside` is called."""
    if error:
        set_aside(machine, Fault(reason=error, self_checked=True), now)
    else:
        lift(machine, [fault for fault in faults_of(machine) if fault.self_checked])


def _store(machine: Machine, faults: list[Fault]) -> None:
    machine.faults = msgspec.to_builtins(faults) or None
    machine.save(update_fields=["faults"])
    signals.announce(signals.MACHINES, signals.JOBS)
    signals.wake(signals.NEGOTIATE)
