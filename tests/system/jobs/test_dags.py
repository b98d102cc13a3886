"""DAGs on a real pool: uploaded, queued later, and with the server killed under them."""

import random
import re
import time
from collections import Counter

import pytest

from benchmarks.pools import until
from tests.support.commands import archived, lines_of, populate, script
from tests.support.rest_calls import upload


def outcome(pool, files):
    """The reasons for which jobs were held, and the DAG's state."""
    status, receipt = pool.api("POST", "/dags", {"files": ["flow.dag"], "upload": upload(pool, files)})
    assert status == 201, receipt
    address = f"/submissions/{receipt['id']}"
    until(lambda: (found := pool.api("GET", address)[1])["finished_at"] or found["totals"]["held"], 90)
    return pool.rows("condor_q", "-af", "HoldReason"), pool.api("GET", f"{address}/dag")[1]["state"]


def test_an_uploaded_dags_nodes_scripts_and_sub_dags_find_what_earlier_ones_made(pool):
    files = {
        "flow.dag": "JOB count count.sub DIR north\nSCRIPT POST count label.sh $JOB\n"
        "SUBDAG EXTERNAL report inner.dag DIR south\nPARENT count CHILD report\n",
        "north/count.sub": "executable = count.sh\ntransfer_input_files = tides.txt\n"
        "output = count.txt\nqueue",
        "north/count.sh": "#!/bin/sh\nwc -l < tides.txt\n",
        "north/label.sh": '#!/bin/sh\necho "$1 $(cat count.txt)" > labelled.txt\n',
        "north/tides.txt": "high\nlow\n",
        "south/inner.dag": "JOB check {\nexecutable = /bin/grep\narguments = -x count.2\n"
        "input = ../north/labelled.txt\n}\n",
    }
    assert outcome(pool, files) == ([], "succeeded")


def test_an_uploaded_dags_node_matches_its_parents_outputs_even_if_they_are_empty(pool):
    files = {
        "flow.dag": "JOB seek seek.sub DIR north\nJOB read read.sub DIR north\nPARENT seek CHILD read\n",
        "north/seek.sub": "executable = /bin/true\noutput = hits.txt\nqueue",
        "north/read.sub": "executable = /bin/cat\ninput = $(name)\nqueue name matching hits.*",
    }
    assert outcome(pool, files) == ([], "succeeded")


def test_what_no_submit_wrote_is_queued_by_condor_submit(pool, work):
    populate(work, {"my flow.dag": "JOB a a.sub\n", "a.sub": "executable = /bin/true\nqueue\n"})
    pool.run("condor_submit_dag", "-no_submit", "-batch-name", "later on", "my flow.dag", cwd=work)
    assert pool.rows("condor_q", "-af", "ClusterId") == []
    printed = pool.run("condor_submit", "my flow.dag.condor.sub", cwd=work).stdout
    dag = re.search(r"submitted to cluster (\d+)", printed)[1]
    assert archived(pool, dag, "ExitCode", "JobBatchName") == ["0", "later on"]


@pytest.mark.config("NUM_CPUS = 4")
def test_each_node_is_submitted_once_though_the_server_is_killed_again_and_again(pool, work):
    """A job that a crash cuts short runs again, but as the same job."""
    names, chance = [f"n{at}" for at in range(90)], random.Random(6)
    job = script(work / "step.sh", f"echo $1 >> {work}/trace\nsleep 0.05")
    lines = [f"JOB {name} step.sub" for name in names]
    lines += [f"PARENT {parent} CHILD {child}" for parent, child in zip(names, names[3:], strict=False)]
    files = {"flow.dag": "\n".join(lines), "step.sub": f"executable = {job}\narguments = $(JOB)\nqueue\n"}
    populate(work, files)
    dag = pool.run("condor_submit_dag", "-terse", "flow.dag", cwd=work).stdout.strip()
    for reached in (5, 25, 45):
        until(lambda reached=reached: len(lines_of(work / "trace")) >= reached, 120, 0.02)
        time.sleep(chance.random() / 10)
        pool.kill()
        pool.start()
    pool.run("condor_wait", "-wait", 200, "flow.dag.dagman.log", cwd=work)
    assert archived(pool, dag, "ExitCode", "DAG_NodesDone", "DAG_JobsSubmitted") == ["0", "90", "90"]
    submitted = pool.rows("condor_history", "-constraint", "JobUniverse == 5", "-af", "DAGNodeName")
    assert Counter(submitted) == Counter(names)
    assert (work / "flow.dag.nodes.log").read_text().count("Job submitted") == len(names)
    trace = lines_of(work / "trace")
    last_runs = {name: at for at, name in enumerate(trace)}
    assert all(
        last_runs[parent] < trace.index(child) for parent, child in zip(names, names[3:], strict=False)
    )
