"""What the supervisor knows of one run."""

from caraway.agent.supervisor import safeguards
from caraway.agent.supervisor.cgroups.cgroup import Cgroup
from caraway.agent.supervisor.memory import MemoryGauge
from caraway.agent.supervisor.spawning import Credentials, acting_as
from caraway.clock import steady_time
from caraway.resources import Resources

SAMPLE_SECONDS = 1.0
LONGEST_SILENCE = 60.0  # between reports of a long run's usage
NEVER = float("inf")


def next_report(began: float, now: float) -> float:
    """When to report a run's usage next.

    That is rarer as the run ages, and on ticks that all runs share, so that a machine's reports go together.
    """
    pause = LONGEST_SILENCE
    while pause > max((now - began) / 4, 2.5):
        pause /= 2
    return (now // pause + 1) * pause


class ProcessTree:
    """The processes of one run. Its leader is the first of them, which the supervisor started."""

    def __init__(
        self, run: int, leader: int, account: Credentials | None, resources: Resources, cgroup: Cgroup | None
    ) -> None:
        self.run = run
        self.leader = leader
        self.resources = resources
        self.cgroup = cgroup  # None on a machine that allows none
        self.began = steady_time()
        self.tripwire = safeguards.Tripwire(leader)
        self.status: int | None = None  # the leader's exit code, or its signal negated
        self.duration = 0.0
        self.soft_signal: int | None = None
        self.kill_at = NEVER
        self.interrupted = False
        self.report_at = self.began + SAMPLE_SECONDS
        self.reaped_user = self.reaped_system = self.user = self.system = 0.0
        self.memory = MemoryGauge(lambda: acting_as(account))

    def usage(self, user: float = 0, system: float = 0) -> dict[str, float]:
        """The fields of the protocol's Usage, given the CPU seconds of its living processes."""
        self.user = max(self.user, self.reaped_user + user)
        self.system = max(self.system, self.reaped_system + system)
        return {
            "wall_seconds": self.duration or steady_time() - self.began,
            "user_cpu": self.user,
            "system_cpu": self.system,
            "peak_memory_kb": self.memory.peak_kb,
        }
