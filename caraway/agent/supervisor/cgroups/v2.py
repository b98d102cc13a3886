"""Cgroups v2, where a cgroup is one folder."""

import math
import signal

from caraway.agent.supervisor.cgroups.cgroup import Cgroup, CpuCounters
from caraway.agent.supervisor.processes import send_signal

CONTROLLERS = ("memory", "cpu", "pids")  # those that a parent has to enable
BUILT_IN = ("cpuacct", "freezer", "devices")  # what every cgroup can do, under the names that v1 has for it
WEIGHT_FOR_A_CORE = 100  # the weight of one ordinary process
MOST_WEIGHT = 10_000


class CgroupV2(Cgroup):
    version = 2
    join_file = "cgroup.procs"

    def _cpu_counters(self) -> CpuCounters:
        times = self.read_counts("cpu.stat")
        return CpuCounters(times["usage_usec"] / 1e6, times["user_usec"], times["system_usec"])

    def is_empty(self) -> bool:
        return not self.read_counts("cgroup.events")["populated"]

    def kill(self) -> None:
        try:
            self.write("cgroup.kill", 1)
        except FileNotFoundError:  # before Linux 5.14. A frozen process cannot fork, but it can die
            self.freeze()
            send_signal(self.members(), signal.SIGKILL)

    def freeze(self) -> bool:
        return self._set_frozen(1)

    def thaw(self) -> None:
        self._set_frozen(0)

    def _set_frozen(self, value: int) -> bool:
        try:
            self.write("cgroup.freeze", value)
        except FileNotFoundError:  # before Linux 5.2
            return False
        return True

    def set_cpu_weight(self, cores: float) -> None:
        if self.has("cpu"):
            self.set("cpu.weight", min(math.ceil(cores * WEIGHT_FOR_A_CORE), MOST_WEIGHT))
