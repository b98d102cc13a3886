"""Setting a machine aside while its admin's health check fails, or has yet to answer."""

from __future__ import annotations

from caraway.protocol import Health, HealthCheck
from scheduler.execution import faults
from scheduler.models import Machine

_PREFIX = "Its health check "


def error_of(machine: Machine, health: Health | None) -> str:
    """Why the machine is to take no jobs, given its agent's last answer. Empty if it may."""
    check = machine.agent_settings.health_check
    if check is None:
        return ""
    is_current = health is not None and health.command == check.command
    error = health.error if health and is_current else "has not answered yet"
    return error and _PREFIX + error


def await_answer(machine: Machine, now: float) -> None:
    """For a new check, or a new agent. The caller holds the writer's lock."""
    if error := error_of(machine, None):
        faults.note_self_check(machine, error, now)


def follow_change(machine: Machine, earlier: HealthCheck | None, now: float) -> None:
    """After a change of the machine's settings, drop what an earlier command said. Needs the same lock."""
    check = machine.agent_settings.health_check
    if check is None:
        faults.lift(machine, [it for it in faults.faults_of(machine) if it.reason.startswith(_PREFIX)])
    elif machine.connected and (earlier is None or earlier.command != check.command):
        await_answer(machine, now)
