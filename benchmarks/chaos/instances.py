"""Two EC2 jobs that last through all the faults. Then one is removed, and the other's instance shuts down."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy

from benchmarks.chaos.site import Site
from benchmarks.pools import until

REMOVED, COMPLETED = "3", "4"


class Instances:
    def __init__(self, site: Site) -> None:
        self._pool = site.pool
        self._cloud = site.cloud
        through_link = copy(site.cloud)
        through_link.url = f"{site.cloud_link.url}/"
        self._jobs = [f"{through_link.submit(site.pool, site.pool.scratch())}.0" for _ in range(2)]
        self._names = [self._instance_of(job) for job in self._jobs]
        self._violations = list[str]()

    def _instance_of(self, job: str) -> str:
        running = ("-constraint", "JobStatus == 2", "-af", "EC2InstanceName")
        return until(lambda: self._pool.rows("condor_q", job, *running), 120)[0]

    def finish(self) -> None:
        for job, name in zip(self._jobs, self._names, strict=True):
            if (state := self._cloud.state(name)) != "running":
                self._violations.append(f"instance lost: that of job {job} was {state} after the faults")
        self._pool.run("condor_rm", self._jobs[0], check=False)
        self._cloud.client.terminate_instances(InstanceIds=self._names[1:])

    def violations(self) -> Iterator[str]:
        yield from self._violations
        for job, status in zip(self._jobs, (REMOVED, COMPLETED), strict=True):
            found = self._pool.rows("condor_history", job, "-af", "JobStatus", "NumHolds ?: 0")
            if found != [f"{status} 0"]:
                yield f"wrong ending: EC2 job {job} has the status and number of holds {found}"
        for name, instance in self._cloud.instances().items():
            if name not in self._names or instance["State"]["Name"] != "terminated":
                yield f"instance left: {name}"
