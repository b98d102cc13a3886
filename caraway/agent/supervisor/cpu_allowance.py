"""Making a run that uses more cores than it was given give way to those that do not.

Weights alone fall short. The kernel spreads a cgroup's weight over the cores that its threads are on, so on
two cores a run whose threads stay on both takes a third of its neighbour's one.
"""

import contextlib

from caraway.agent.supervisor.cgroups.cgroup import Cgroup

# Both are seconds of the run's own cores
TOLERATED_EXCESS = 0.1
MOST_EXCESS = 1.5  # what it had of idle cores is soon forgotten
YIELDING_WEIGHT = 0.05  # of its usual one


class CpuAllowance:
    """A run yields only while it is ahead of what it was given, so in the long run it gets no less."""

    def __init__(self, cgroup: Cgroup, cpus: int, began: float) -> None:
        self._cgroup = cgroup
        self._cpus = max(cpus, 1)
        self._checked_at = began
        self._used = 0.0
        self._excess = 0.0

    def check(self, cpu_seconds: float, now: float) -> None:
        """`cpu_seconds` is the run's total so far."""
        gained = (cpu_seconds - self._used) / self._cpus - (now - self._checked_at)
        self._excess = min(max(self._excess + gained, 0), MOST_EXCESS)
        self._used, self._checked_at = cpu_seconds, now
        factor = YIELDING_WEIGHT if self._excess > TOLERATED_EXCESS else 1
        with contextlib.suppress(OSError):  # the run has left its cgroup, and removed it
            self._cgroup.set_cpu_weight(self._cgroup.usual_weight * factor)
