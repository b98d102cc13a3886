"""Unmodified client libraries, driving the pool through the condor_* commands on PATH."""

import json
import re
import textwrap

import pytest

from benchmarks.pools import until
from tests.support.commands import needs, python, script

pytestmark = pytest.mark.once("these programs only run commands that have tests of their own")


def client(pool, work, program):
    (work / "client.py").write_text(textwrap.dedent(program))
    return python(pool, work, "client.py").stdout


def workflow_result(pool, work, dag, *attributes):
    """Wait for the DAG submitted from this folder; return those attributes of its controller."""
    pool.run("condor_wait", "-wait", 90, f"{dag}.dagman.log", cwd=work)
    cluster = int((work / f"{dag}.dagman.log").read_text().split("(")[1].split(".")[0])
    return until(lambda: pool.rows("condor_history", cluster, "-af", *attributes))


@needs("pycondor")
def test_pycondor_submits_a_job_and_lists_it(pool, work):
    script(work / "square.sh", 'echo $(($1 * $1)); echo "squared $1 for $COURSE" >&2')
    out = client(
        pool,
        work,
        """
        import os
        from pycondor import Job
        from pycondor.utils import get_queue

        os.environ["COURSE"] = "algebra"
        job = Job("square", os.path.abspath("square.sh"), submit="submit", output="out", error="err",
                  log="log", request_memory="200MB", request_cpus=2, getenv=True, arguments="12",
                  extra_lines=["hold = true", "batch_name = homework"])
        job.build_submit(fancyname=False)
        print(get_queue())
        """,
    )
    cluster = re.search(r"1 job\(s\) submitted to cluster (\d+)", out)[1]
    assert "homework" in out
    pool.run("condor_release", cluster)
    pool.run("condor_wait", "-wait", 60, "log/square.log", cwd=work)
    assert (work / "out/square.output").read_text() == "144\n"
    assert (work / "err/square.error").read_text() == "squared 12 for algebra\n"
    query = (cluster, "-af", "RequestMemory", "RequestCpus", "ExitCode")
    assert until(lambda: pool.rows("condor_history", *query)) == ["200 2 0"]


@needs("pycondor")
def test_pycondor_runs_a_dag_with_a_fan_out_a_retry_and_a_subdag(pool, work):
    script(work / "make.sh", f'echo "$1" > {work}/"$1".part')
    script(work / "join.sh", f"cd {work}; [ -e warm ] || {{ touch warm; exit 1; }}; cat *.part > $1")
    script(work / "count.sh", f"wc -l < {work}/joined")
    client(
        pool,
        work,
        """
        import os
        from pycondor import Dagman, Job

        folders = dict(submit="submit", output="out", error="err", log="log")
        dag = Dagman("pipeline", submit="submit")
        trees = ["ash", "birch", "cedar"]
        make = Job("make", os.path.abspath("make.sh"), arguments=trees, dag=dag, **folders)
        join = Job("join", os.path.abspath("join.sh"), arguments="joined", retry=2, dag=dag, **folders)
        report = Dagman("report", submit="submit", dag=dag)
        Job("count", os.path.abspath("count.sh"), dag=report, **folders)
        join.add_parent(make)
        report.add_parent(join)
        dag.build_submit(fancyname=False)
        """,
    )
    assert workflow_result(pool, work, "submit/pipeline.submit", "ExitCode", "DAG_NodesDone") == ["0 5"]
    assert (work / "joined").read_text() == "ash\nbirch\ncedar\n"
    assert (work / "out/count.output").read_text().strip() == "3"


@needs("htcondor2")
def test_a_dag_written_by_htcondor2_dags_runs_layer_by_layer(pool, work):
    script(work / "power.sh", "echo $(($1 * $1 * $1))")
    script(work / "pair.sh", 'echo $(($(cat "$1") + 1))')
    script(work / "total.sh", "echo $(($(cat next-*.txt | paste -sd+)))")
    client(
        pool,
        work,
        """
        from pathlib import Path
        from htcondor2 import Submit, dags

        each = [{"n": str(n)} for n in (2, 3, 4)]
        dag = dags.DAG()
        cubes = dag.layer(name="cube", vars=each, retries=1, submit_description=Submit(
            {"executable": "power.sh", "arguments": "$(n)", "output": "cube-$(n).txt"}))
        nexts = cubes.child_layer(name="next", vars=each, edge=dags.OneToOne(), submit_description=Submit(
            {"executable": "pair.sh", "arguments": "cube-$(n).txt", "transfer_input_files": "cube-$(n).txt",
             "should_transfer_files": "YES", "output": "next-$(n).txt"}))
        nexts.child_layer(name="total", post=dags.Script("/bin/cp", ["total.txt", "final.txt"]),
                          submit_description=Submit(
            {"executable": "total.sh", "transfer_input_files": "next-2.txt, next-3.txt, next-4.txt",
             "should_transfer_files": "YES", "output": "total.txt"}))
        dags.write_dag(dag, Path.cwd(), dag_file_name="layers.dag")
        """,
    )
    pool.run("condor_submit_dag", "layers.dag", cwd=work)
    assert workflow_result(pool, work, "layers.dag", "ExitCode", "DAG_JobsCompleted") == ["0 7"]
    assert (work / "final.txt").read_text() == f"{9 + 28 + 65}\n"


@needs("dask_jobqueue")
def test_dask_computes_on_two_workers_and_gives_them_back(pool, work):
    out = client(
        pool,
        work,
        """
        import json, subprocess
        from dask_jobqueue import HTCondorCluster
        from distributed import Client

        with HTCondorCluster(
            cores=1, memory="1GB", disk="10MB", nanny=False, log_directory="logs", local_directory="spill",
            scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        ) as cluster, Client(cluster) as client:
            cluster.scale(jobs=2)
            client.wait_for_workers(2, timeout=90)
            workers = list(client.scheduler_info()["workers"])
            halves = [client.submit(sum, range(start, 1001, 2), workers=[worker])
                      for start, worker in enumerate(workers)]
            total = client.submit(sum, halves).result(timeout=30)
            queue = subprocess.check_output(
                ["condor_q", "-constraint", "DaskWorkerCores == 1", "-af", "ClusterId", "JobStatus",
                 "RequestMemory", "DaskWorkerName"], text=True)
        print(json.dumps([total, queue.splitlines()]))
        """,
    )
    total, queue = json.loads(out.splitlines()[-1])
    assert total == 500500
    clusters = [row.split()[0] for row in queue]
    assert len(clusters) == 2
    assert queue == [f"{cluster} 2 953 htcondor--{cluster}.0--" for cluster in clusters]
    until(lambda: not pool.rows("condor_q", *clusters, "-af", "ClusterId"))
    for cluster in clusters:
        assert "127.0.0.1" in (work / f"logs/worker-{cluster}.0.err").read_text()
