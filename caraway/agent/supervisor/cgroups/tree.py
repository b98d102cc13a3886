"""An agent's cgroups: one for all its jobs, beneath the agent's own, and in that one for each run."""

import contextlib
import itertools
import os
from collections.abc import Iterator

from caraway.agent.supervisor.cgroups.cgroup import Cgroup
from caraway.resources import Resources

MOST_SPARE = 64


class CgroupTree:
    """Making and removing a cgroup costs more than a trivial job does, so those of short runs are reused."""

    def __init__(self, home: Cgroup, jobs: Cgroup, locks: list[int]) -> None:
        self.home = home  # the supervisor's own
        self.jobs = jobs  # the parent of the runs'
        self.locks = locks  # descriptors, which tell other agents that `jobs` is in use
        self.spare: list[Cgroup] = []
        self.serials = itertools.count(1)

    def take(self, resources: Resources) -> Cgroup:
        """An empty cgroup, set up for a run that was given these resources."""
        cgroup = self.spare.pop() if self.spare else self._create()
        try:
            cgroup.set_cpu_weight(max(resources.cpus, 1))
            if cgroup.has("pids"):
                cgroup.set("pids.max", "max")
            cgroup.reset_cpu_seconds()
        except OSError:
            cgroup.remove()
            raise
        return cgroup

    def _create(self) -> Cgroup:
        cgroup = self.jobs.child(f"run-{next(self.serials)}")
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
        try:
            cgroup.join()
            yield
        finally:
            self.home.join()

    def close(self) -> None:
        while self.spare:
            self.spare.pop().remove()
        self.jobs.remove()
        while self.locks:
            os.close(self.locks.pop())
