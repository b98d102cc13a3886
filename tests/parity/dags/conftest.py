"""A folder for DAGs whose nodes leave a trace, and wait or fail as the test says."""

import re

import pytest

from benchmarks.pools import until

# step.sh NAME [NOTE...] adds a line to `trace`, waits while NAME.gate exists, and exits with the
# number in NAME.exit, or 0. It serves as a node's job and as a PRE or POST script.
STEP = """#!/bin/sh
echo "$*" >> {work}/trace
while [ -e "{work}/$1.gate" ]; do sleep 0.1; done
exit $(cat "{work}/$1.exit" 2>/dev/null || echo 0)
"""

# Left alone, HTCondor refreshes a running controller's DAG_* attributes only every few minutes.
FRESH_COUNTS = ("env", "_CONDOR_DAGMAN_QUEUE_UPDATE_INTERVAL=1")


class Flow:
    """A folder that holds step.sh and step.sub, and the DAGs submitted from it."""

    def __init__(self, pool, work):
        self.pool, self.work = pool, work
        self.write("trace", "")
        self.write("step.sh", STEP.format(work=work))
        self.write("step.sub", f"executable = {work}/step.sh\narguments = $(JOB) $(note)\nqueue\n")

    def write(self, name, text):
        path = self.work / name
        if not path.parent.exists():
            path.parent.mkdir()
            path.parent.chmod(0o777)
        path.write_text(re.sub(r"(?m)^ +", "", text).lstrip("\n"))
        path.chmod(0o777 if name.endswith(".sh") else 0o666)

    def close(self, *names):
        for name in names:
            self.write(f"{name}.gate", "")

    def open(self, *names):
        for name in names:
            (self.work / f"{name}.gate").unlink()

    def fail(self, name, code):
        self.write(f"{name}.exit", str(code))

    def trace(self):
        return (self.work / "trace").read_text().splitlines()

    def submit(self, text=None, *flags):
        """Submit flow.dag, writing it first if a text is given; return the controller's cluster."""
        if text:
            self.write("flow.dag", text)
        out = self.pool.run(*FRESH_COUNTS, "condor_submit_dag", *flags, "flow.dag", cwd=self.work).stdout
        return int(re.search(r"submitted to cluster (\d+)", out)[1])

    def result(self, dag, *attributes):
        """Wait for the controller to reach the history; return those attributes as one line."""
        (row,) = until(lambda: self.pool.rows("condor_history", dag, "-af", *attributes), 90)
        return row

    def queued(self, dag, *attributes):
        return sorted(self.pool.rows("condor_q", "-constraint", f"DAGManJobId == {dag}", "-af", *attributes))

    def ended(self, dag, *attributes):
        """The node jobs in the history, once none is left in the queue."""
        until(lambda: not self.queued(dag, "ProcId"))
        mine = f"DAGManJobId == {dag}"
        return sorted(self.pool.rows("condor_history", "-constraint", mine, "-af", *attributes))


@pytest.fixture
def flow(pool, work):
    return Flow(pool, work)
