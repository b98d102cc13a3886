"""The race's trivial jobs and DAG chain on HyperQueue's LocalCluster, which keeps nothing on disk.

Its server listens on every address, so it runs in a network namespace of its own.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(tasks: int, chained: bool) -> float:
    inside = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    command = [*inside, sys.executable, "-m", __name__, str(tasks), str(int(chained))]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])


def _run(tasks: int, chained: bool, work: Path) -> float:
    """Timed by the last task's own clock, since `wait_for_jobs` polls only once a second."""
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    write_time = ["/bin/sh", "-c", f"date +%s.%N >> {work}/ran"]
    with LocalCluster(str(work), WorkerConfig(cores=8)) as cluster:
        client = cluster.client()
        job = Job(default_workdir=work)
        time.sleep(2)  # for its worker to join
        began = time.time()
        parents = []
        for _ in range(tasks - 1):
            if chained:
                parents = [job.program(write_time, stdout=None, stderr=None, deps=parents)]
            else:
                parents.append(job.program(["/bin/true"], stdout=None, stderr=None))
        job.program(write_time, stdout=None, stderr=None, deps=parents)
        client.wait_for_jobs([client.submit(job)])
    return float((work / "ran").read_text().split()[-1]) - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(_run(int(sys.argv[1]), sys.argv[2] == "1", Path(folder)))
