"""Reads the knobs that keep a machine's jobs to their cores and processes. No database."""

from __future__ import annotations

from caraway.language.config.reader import flag_of
from scheduler.config.values import KnobError, Knobs

FEWEST_PROCESSES = 10  # below this, even starting a job may fail


def max_processes(knobs: Knobs) -> int:
    """Zero leaves the limit to the agent."""
    name = "MAX_PROCESSES_PER_JOB"
    limit = knobs.number(name)
    if limit and limit < FEWEST_PROCESSES:
        raise KnobError(name, f"{name} must be at least {FEWEST_PROCESSES}, and it is {limit:g}.")
    return int(limit)


def cpu_affinity(knobs: Knobs) -> str:
    """The expression that is true of the jobs to pin. Empty if there are none."""
    rule = knobs.expression("ASSIGN_CPU_AFFINITY")
    flag = flag_of(rule) if rule.isalpha() else None  # a longer one may depend on the job
    if flag is None:
        return rule
    return "true" if flag else ""
