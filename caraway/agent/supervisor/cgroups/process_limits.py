"""How many processes and threads a run may have, and all runs together."""

import contextlib
import os
import resource

from caraway.resources import Resources

FOR_EACH_CPU = 2048
FEWEST = 256  # however small a run's share is, since one runtime may start a thread for each core
JOBS_SHARE = 0.75  # of the host's limit. The rest is for the agent, and for the admin's shell
KERNEL_MOST = 1 << 22  # pids.max takes no more


def limit_for_all(pids_folder: str) -> int:
    """The limit for all runs, whose cgroups are beneath that folder."""
    files = ["/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"]
    while os.path.exists(f"{(pids_folder := os.path.dirname(pids_folder))}/cgroup.procs"):
        files.append(f"{pids_folder}/pids.max")
    limits = [KERNEL_MOST]
    for path in files:
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:  # or it says "max"
            limits.append(int(file.read()))
    for_account, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    if os.geteuid() != 0 and for_account != resource.RLIM_INFINITY:  # the jobs share the agent's account
        limits.append(for_account)
    return int(min(limits) * JOBS_SHARE)


def limit_for_run(resources: Resources, for_all: int) -> int:
    """The admin's limit, or else one that leaves every other run room to reach its own."""
    if resources.max_processes:
        return min(resources.max_processes, KERNEL_MOST)
    usual = FOR_EACH_CPU * max(resources.cpus, 1)
    share = int(for_all * resources.share_of_cpus) if resources.share_of_cpus else for_all // 2
    return min(usual, max(share, FEWEST))
