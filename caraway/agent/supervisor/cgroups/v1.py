"""Cgroups v1, where each controller may have a hierarchy of its own."""

import signal

from caraway.agent.supervisor.cgroups.cgroup import Cgroup, CpuCounters
from caraway.agent.supervisor.processes import send_signal

# A process joins them in this order, so the supervisor leaves a run's memory limit first
CONTROLLERS = ("memory", "cpu", "cpuacct", "pids", "freezer", "devices")
SHARES_FOR_A_CORE = 1024  # the weight of one ordinary process
MOST_SHARES = 262_144


class CgroupV1(Cgroup):
    version = 1
    join_file = "tasks"  # unlike cgroup.procs, it does not wait for an RCU grace period

    def _cpu_counters(self) -> CpuCounters:
        if not self.has("cpuacct"):
            return CpuCounters(0, 0, 0)
        ticks = self.read_counts("cpuacct.stat")
        return CpuCounters(int(self.read("cpuacct.usage")) / 1e9, ticks["user"], ticks["system"])

    def is_empty(self) -> bool:
        # The count is quicker to read than the list, but it includes zombies
        return (self.has("pids") and int(self.read("pids.current")) == 0) or not self.members()

    def kill(self) -> None:
        if self.has("pids"):
            self.set("pids.max", 0)  # or members could fork faster than they are killed
        send_signal(self.members(), signal.SIGKILL)
        self.thaw()  # a frozen process does not die

    def freeze(self) -> bool:
        if self.has("freezer"):
            self.write("freezer.state", "FROZEN")
        return self.has("freezer")

    def thaw(self) -> None:
        if self.has("freezer"):
            self.write("freezer.state", "THAWED")

    def set_cpu_weight(self, cores: float) -> None:
        if self.has("cpu"):
            self.set("cpu.shares", min(round(cores * SHARES_FOR_A_CORE), MOST_SHARES))
