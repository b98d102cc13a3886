"""What the supervisor knows of one run."""

import contextlib
from typing import NamedTuple

from caraway.agent.supervisor import safeguards
from caraway.agent.supervisor.cgroup_gauge import CgroupGauge
from caraway.agent.supervisor.cgroups.cgroup import Cgroup
from caraway.agent.supervisor.cgroups.memory import memory_controller
from caraway.agent.supervisor.cpu_allowance import CpuAllowance
from caraway.agent.supervisor.memory import MemoryGauge
from caraway.agent.supervisor.spawning import Credentials, Limits, acting_as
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


class Origin(NamedTuple):
    """What a run's leader started with, which its visits get too. The job could have changed its own."""

    environment: dict[str, str]
    limits: Limits
    namespace: list[int]  # the descriptor of its mount namespace, if it was given one


class ProcessTree:
    """The processes of one run. Its leader is the first of them, which the supervisor started.

    Its cgroup's errors are ignored, since a job under the agent's account can leave it and then remove it.
    """

    def __init__(
        self, run: int, leader: int, account: Credentials | None, resources: Resources, cgroup: Cgroup | None
    ) -> None:
        self.run = run
        self.leader = leader
        self.account = account
        self.origin = Origin({}, (), [])
        self.resources = resources
        self.cgroup = cgroup  # None on a machine that allows none
        self.cores: list[int] = []  # those that it is pinned to, if any
        self.began = steady_time()
        self.allowance = CpuAllowance(cgroup, resources.cpus, self.began) if cgroup else None
        self.tripwire = safeguards.Tripwire(leader)
        self.status: int | None = None  # the leader's exit code, or its signal negated
        self.duration = 0.0
        self.soft_signal: int | None = None
        self.kill_at = NEVER
        self.interrupted = False
        self.is_killed = False
        self.process_limit_reached = 0
        self.report_at = self.began + SAMPLE_SECONDS
        self.reaped_user = self.reaped_system = self.user = self.system = 0.0
        controller = memory_controller(cgroup)
        self.memory = CgroupGauge(controller) if controller else MemoryGauge(lambda: acting_as(account))
        self.out_of_memory = False

    @property
    def needs_sampling(self) -> bool:
        """Whether its processes must be measured one by one, for want of a cgroup that does it."""
        return isinstance(self.memory, MemoryGauge) or not (self.cgroup and self.cgroup.has("cpuacct"))

    def freeze(self) -> bool:
        """False if its cgroup cannot be frozen."""
        if self.cgroup:
            self.cgroup.is_reusable = False
            with contextlib.suppress(OSError):
                return self.cgroup.freeze()
        return False

    def thaw(self) -> None:
        if self.cgroup:
            with contextlib.suppress(OSError):
                self.cgroup.thaw()

    def kill_cgroup(self) -> None:
        if self.cgroup:
            self._check_process_limit(self.cgroup)
            self.is_killed = True
            self.cgroup.is_reusable = False  # some kernels go on to kill whatever is cloned into it
            with contextlib.suppress(OSError):
                self.cgroup.kill()

    def is_cgroup_empty(self) -> bool:
        with contextlib.suppress(OSError):
            return self.cgroup is None or self.cgroup.is_empty()
        return True

    def _check_process_limit(self, cgroup: Cgroup) -> None:
        with contextlib.suppress(OSError):
            if not self.is_killed and cgroup.was_refused_a_process():  # killing on v1 refuses them all
                self.process_limit_reached = cgroup.process_limit
                cgroup.is_reusable = False  # the count of refusals cannot be reset

    def _measure_cpu(self, living_user: float, living_system: float) -> None:
        """The cgroup also counts processes that nobody waited for, which sampling may miss."""
        if self.cgroup and self.cgroup.has("cpuacct"):
            with contextlib.suppress(OSError):
                self.user, self.system = self.cgroup.cpu_seconds()
                return
        self.user = max(self.user, self.reaped_user + living_user)
        self.system = max(self.system, self.reaped_system + living_system)

    def usage(self, user: float = 0, system: float = 0) -> dict[str, float]:
        """The fields of the protocol's Usage, given the CPU seconds of its living processes."""
        self._measure_cpu(user, system)
        if self.cgroup:
            self._check_process_limit(self.cgroup)
        return {
            "wall_seconds": self.duration or steady_time() - self.began,
            "user_cpu": self.user,
            "system_cpu": self.system,
            "process_limit_reached": self.process_limit_reached,
            "peak_memory_kb": self.memory.peak_kb,
        }
