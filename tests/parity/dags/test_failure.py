"""What decides whether a node and its DAG have failed: exit codes, retries, aborts, FINAL and scripts."""

import re

import pytest

from benchmarks.pools import until
from tests.support.commands import jobs


def test_a_failed_node_stops_its_descendants_but_not_other_branches(flow):
    flow.fail("broken", 7)
    flow.close("sibling")
    dag = flow.submit(
        jobs("broken heir grandchild sibling nephew")
        + "PARENT broken CHILD heir\nPARENT heir CHILD grandchild\nPARENT sibling CHILD nephew\n"
    )
    until(lambda: "broken" in flow.trace() and flow.queued(dag, "DAGNodeName") == ["sibling"])
    flow.open("sibling")
    counts = ("DAG_NodesDone", "DAG_NodesFailed", "DAG_NodesFutile", "DAG_Status")
    assert flow.result(dag, "JobStatus", "ExitCode", *counts) == "4 1 2 1 2 2"
    assert flow.ended(dag, "DAGNodeName", "ExitCode") == ["broken 7", "nephew 0", "sibling 0"]


def test_mixed_case_retry_reruns_a_node_until_it_succeeds_and_its_child_waits(flow):
    flow.write("flaky.sub", "executable = step.sh\narguments = C$(RETRY)\nqueue\n")
    flow.fail("C0", 1)
    flow.fail("C1", 1)
    dag = flow.submit("""
        # Keywords ignore case.
        Job A step.sub
        job B step.sub
        JOB C flaky.sub
        Job D step.sub

        Retry C 3
        Parent A Child B C
        parent B C child D
    """)
    assert flow.result(dag, "ExitCode", "DAG_NodesDone", "DAG_NodesFailed") == "0 4 0"
    assert [line for line in flow.trace() if line != "B"] == ["A", "C0", "C1", "C2", "D"]
    assert flow.ended(dag, "DAGNodeName", "ExitCode") == ["A 0", "B 0", "C 0", "C 1", "C 1", "D 0"]


def test_retries_end_at_their_limit_or_at_the_unless_exit_code(flow):
    flow.fail("transient", 1)
    flow.fail("fatal", 9)
    dag = flow.submit(
        jobs("transient fatal") + 'RETRY ALL_NODES 2 UNLESS-EXIT 9\nVARS ALL_NODES note="$(RETRY)"\n'
    )
    assert flow.result(dag, "ExitCode", "DAG_NodesFailed") == "1 2"
    assert sorted(flow.trace()) == ["fatal 0", "transient 0", "transient 1", "transient 2"]


def test_abort_dag_on_removes_running_nodes_ignores_retries_and_sets_the_exit_code(flow, work):
    flow.close("check", "long")
    flow.fail("check", 42)
    dag = flow.submit(
        jobs("check long after") + "PARENT long CHILD after\nRETRY check 3\nABORT-DAG-ON check 42 RETURN 2\n"
    )
    until(lambda: sorted(flow.trace()) == ["check", "long"])
    flow.open("check")
    assert flow.result(dag, "ExitCode", "DAG_Status") == "2 3"
    assert flow.ended(dag, "DAGNodeName", "JobStatus") == ["check 4", "long 3"]
    assert (work / "flow.dag.rescue001").exists()


def test_abort_dag_on_with_return_zero_is_a_success_although_its_node_failed(flow, work):
    flow.fail("check", 42)
    dag = flow.submit(jobs("check after") + "PARENT check CHILD after\nABORT-DAG-ON check 42 RETURN 0\n")
    assert flow.result(dag, "ExitCode", "DAG_Status", "DAG_NodesFailed") == "0 0 1"
    assert flow.trace() == ["check"]
    assert not list(work.glob("*.rescue*"))


def test_the_final_node_runs_after_a_failure_is_told_of_it_and_decides_the_result(flow):
    flow.fail("compute", 3)
    flow.write("tidy.sub", "executable = step.sh\narguments = tidy $(DAG_STATUS) $(FAILED_COUNT)\nqueue\n")
    dag = flow.submit("FINAL tidy tidy.sub\n" + jobs("compute publish") + "PARENT compute CHILD publish\n")
    assert flow.result(dag, "ExitCode", "DAG_NodesTotal", "DAG_NodesFailed") == "0 3 1"
    assert flow.trace() == ["compute", "tidy 2 1"]


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param("PARENT one CHILD two\nPARENT two CHILD one\n", id="cycle"),
        pytest.param("PARENT one CHILD Two\n", id="unknown-node"),
    ],
)
def test_an_unsound_dag_fails_and_runs_nothing(flow, pool, work, fault):
    flow.write("flow.dag", jobs("one two") + fault)
    done = pool.run("condor_submit_dag", "flow.dag", cwd=work, check=False)
    if done.returncode == 0:
        dag = re.search(r"submitted to cluster (\d+)", done.stdout)[1]
        assert int(flow.result(dag, "ExitCode")) != 0
        assert flow.ended(dag, "DAGNodeName") == []
    else:
        assert re.search("cycle|Two", done.stdout + done.stderr, re.IGNORECASE)
    assert flow.trace() == []


def test_scripts_surround_the_job_and_the_post_script_has_the_last_word(flow):
    flow.fail("pardoned", 5)
    flow.fail("veto", 1)
    dag = flow.submit("""
        JOB pardoned step.sub
        JOB vetoed step.sub
        JOB unreached step.sub
        SCRIPT PRE pardoned step.sh prepare $JOB
        SCRIPT POST pardoned step.sh pardon $JOB $RETURN
        SCRIPT POST vetoed step.sh veto $NODE $RETURN
        PARENT pardoned CHILD vetoed
        PARENT vetoed CHILD unreached
    """)
    assert flow.result(dag, "ExitCode", "DAG_NodesDone", "DAG_NodesFailed") == "1 1 1"
    assert flow.trace() == ["prepare pardoned", "pardoned", "pardon pardoned 5", "vetoed", "veto vetoed 0"]


def test_a_failing_pre_script_fails_its_node_unless_the_code_is_pre_skip(flow):
    flow.fail("cached", 75)
    flow.fail("unready", 76)
    dag = flow.submit(
        jobs("cached unready after-cached after-unready")
        + """
        SCRIPT PRE cached step.sh cached pre
        SCRIPT PRE unready step.sh unready pre
        SCRIPT POST cached step.sh post
        SCRIPT POST unready step.sh post
        PRE_SKIP cached 75
        PRE_SKIP unready 75
        PARENT cached CHILD after-cached
        PARENT unready CHILD after-unready
        """
    )
    assert flow.result(dag, "ExitCode", "DAG_NodesDone", "DAG_NodesFailed") == "1 2 1"
    assert sorted(flow.trace()) == ["after-cached", "cached pre", "unready pre"]
