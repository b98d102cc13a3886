"""An agent's cgroups: one for all its jobs, beneath the agent's own, and in that one for each run."""

import contextlib
import itertools
import os
from collections.abc import Iterator

from caraway.agent.supervisor.cgroups import process_limits
from caraway.agent.supervisor.cgroups.cgroup import Cgroup
from caraway.agent.supervisor.spawning import MachineFault
from caraway.resources import Resources

MOST_SPARE = 64
MOST_WEIGHED_CORES = 100  # the largest weight that both versions take is that of so many processes


class CgroupTree:
    """Making and removing a cgroup costs more than a trivial job does, so those of short runs are reused."""

    def __init__(self, home: Cgroup, jobs: Cgroup, locks: list[int]) -> None:
        self.home = home  # the supervisor's own
        self.jobs = jobs  # the parent of the runs'
        self.locks = locks  # descriptors, which tell other agents that `jobs` is in use
        self.spare: list[Cgroup] = []
        self.serials = itertools.count(1)
        self.cores = len(os.sched_getaffinity(0))
        self.process_limit = 0  # of all runs together

    def limit_all_runs(self) -> None:
        """Leave the agent, and the rest of the host, a turn on each core and room for their processes."""
        self.jobs.set_cpu_weight(self.cores)
        if self.jobs.has("pids"):
            self.process_limit = process_limits.limit_for_all(self.jobs.paths["pids"])
            self.jobs.set("pids.max", self.process_limit)

    def describe(self) -> dict[str, object]:
        """The fields of the agent's CgroupSupport."""
        return {"version": self.jobs.version, "controllers": list(self.jobs.paths)}

    def take(self, resources: Resources) -> Cgroup:
        """An empty cgroup, set up for a run that was given these resources. Raises MachineFault."""
        if self.spare:
            with contextlib.suppress(OSError):  # something else may have removed it, since it was empty
                return self._set_up(self.spare.pop(), resources)
        with self._as_machine_fault():
            return self._set_up(self._create(), resources)

    def _set_up(self, cgroup: Cgroup, resources: Resources) -> Cgroup:
        try:
            cgroup.usual_weight = max(resources.cpus, 1) * min(MOST_WEIGHED_CORES / self.cores, 1)
            cgroup.set_cpu_weight(cgroup.usual_weight)
            if cgroup.has("pids"):
                cgroup.process_limit = process_limits.limit_for_run(resources, self.process_limit)
                cgroup.set("pids.max", cgroup.process_limit)
            cgroup.reset_cpu_seconds()
        except OSError:
            cgroup.remove()
            raise
        return cgroup

    @contextlib.contextmanager
    def _as_machine_fault(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._remove_spares()  # they may have the same fault
            reason = f"Cannot give a job a cgroup in '{self.jobs.folders[0]}': {error.strerror}"
            raise MachineFault(reason, error.errno or 0) from error

    def _remove_spares(self) -> None:
        while self.spare:
            self.spare.pop().remove()

    def _create(self) -> Cgroup:
        while True:
            cgroup = self.jobs.child(f"run-{next(self.serials)}")
            # An earlier supervisor's is still there if one of its processes cannot die
            if not any(map(os.path.exists, cgroup.folders)):
                cgroup.create()
                return cgroup

    def give_back(self, cgroup: Cgroup) -> None:
        """Keep an empty cgroup for another run, or remove it."""
        if cgroup.is_reusable and len(self.spare) < MOST_SPARE:
            self.spare.append(cgroup)
        else:
            cgroup.remove()

    @contextlib.contextmanager
    def inside(self, cgroup: Cgroup) -> Iterator[None]:
        """Have this process in the cgroup for a moment, so that a child is born there."""
        with_devices = bool(cgroup.closed_devices)
        try:
            with self._as_machine_fault():
                cgroup.join(with_devices)
            yield
        finally:
            self.home.join(with_devices)

    def close(self) -> None:
        self._remove_spares()
        self.jobs.remove()
        while self.locks:
            os.close(self.locks.pop())
