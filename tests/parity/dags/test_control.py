"""Holding and removing a DAG, and going on from its rescue file."""

import re

import pytest

from benchmarks.pools import until
from tests.support.commands import jobs, stays


def test_resubmission_resumes_from_the_rescue_file(flow, work):
    flow.fail("train", 1)
    dag = flow.submit(jobs("load train score") + "PARENT load CHILD train\nPARENT train CHILD score\n")
    assert flow.result(dag, "ExitCode") == "1"
    assert re.findall(r"(?m)^DONE (\S+)", (work / "flow.dag.rescue001").read_text()) == ["load"]

    (work / "train.exit").unlink()
    again = flow.submit()
    assert flow.result(again, "ExitCode", "DAG_NodesDone", "DAG_JobsSubmitted") == "0 3 2"
    assert flow.trace() == ["load", "train", "train", "score"]
    assert not (work / "flow.dag.rescue002").exists()


def test_force_sets_the_rescue_file_aside_and_a_finished_dag_needs_it_to_run_again(flow, pool, work):
    flow.fail("bad", 1)
    assert flow.result(flow.submit(jobs("good bad")), "ExitCode") == "1"
    assert (work / "flow.dag.rescue001").exists()

    (work / "bad.exit").unlink()
    assert flow.result(flow.submit(None, "-force"), "ExitCode") == "0"
    assert sorted(flow.trace()) == ["bad", "bad", "good", "good"]
    assert not (work / "flow.dag.rescue001").exists()

    refused = pool.run("condor_submit_dag", "flow.dag", cwd=work, check=False)
    assert refused.returncode != 0
    assert "submitted to cluster" not in refused.stdout


def test_removing_the_controller_removes_its_nodes_and_leaves_a_rescue_file(flow, pool, work):
    flow.close("slow")
    dag = flow.submit(jobs("quick slow never") + "PARENT quick CHILD slow\nPARENT slow CHILD never\n")
    until(lambda: "slow" in flow.trace())
    pool.run("condor_rm", dag)
    assert flow.result(dag, "JobStatus") == "3"
    assert flow.ended(dag, "DAGNodeName", "JobStatus") == ["quick 4", "slow 3"]
    assert re.findall(r"(?m)^DONE (\S+)", (work / "flow.dag.rescue001").read_text()) == ["quick"]


@pytest.mark.config("NUM_CPUS = 2\nSCHEDULER_UNIVERSE_COOL_DOWN_DURATION = 1")
def test_holding_the_controller_lets_running_nodes_finish_and_starts_no_more(flow, pool):
    flow.close("first")
    dag = flow.submit(jobs("first second") + "PARENT first CHILD second\n")
    until(lambda: flow.trace() == ["first"])
    pool.run("condor_hold", dag)
    stays(lambda: flow.queued(dag, "DAGNodeName", "JobStatus"), ["first 2"], 1)
    flow.open("first")
    assert flow.ended(dag, "DAGNodeName", "ExitCode") == ["first 0"]
    stays(lambda: pool.rows("condor_q", dag, "-af", "JobStatus"), ["5"])
    assert flow.trace() == ["first"]

    pool.run("condor_release", dag)
    assert flow.result(dag, "ExitCode", "DAG_NodesDone") == "0 2"
    assert flow.trace() == ["first", "second"]
