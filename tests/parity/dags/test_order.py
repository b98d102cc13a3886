"""When a node runs: after its parents, within the throttles, and by priority."""

import pytest

from benchmarks.pools import until
from tests.support.commands import chain, jobs, stays


def test_a_node_waits_for_all_its_parents_while_siblings_run_together(flow, pool, work):
    flow.close("left", "right")
    dag = flow.submit(
        jobs("merge left right split") + "PARENT split CHILD left right\nPARENT left right CHILD merge\n"
    )
    until(lambda: flow.queued(dag, "DAGNodeName", "JobStatus") == ["left 2", "right 2"])
    assert pool.rows("condor_q", dag, "-af", "JobStatus", "JobUniverse") == ["2 7"]
    assert flow.queued(dag, "JobBatchName") == [f"flow.dag+{dag}"] * 2

    flow.open("left")
    until(lambda: "left" not in flow.queued(dag, "DAGNodeName"))
    stays(lambda: flow.queued(dag, "DAGNodeName"), ["right"])
    assert "merge" not in flow.trace()

    flow.open("right")
    pool.run("condor_wait", "-wait", 60, "flow.dag.dagman.log", cwd=work)
    first, *middle, last = flow.trace()
    assert (first, sorted(middle), last) == ("split", ["left", "right"], "merge")
    counts = ("DAG_NodesTotal", "DAG_NodesDone", "DAG_NodesFailed", "DAG_Status")
    assert flow.result(dag, "JobStatus", "ExitCode", *counts) == "4 0 4 4 0 0"
    assert flow.ended(dag, "DAGNodeName", "ExitCode") == ["left 0", "merge 0", "right 0", "split 0"]
    assert not list(work.glob("*.rescue*"))


def test_completed_totals_only_grow_and_end_at_the_number_of_nodes(flow, pool):
    """A chain has moments with no node job in the queue; the totals must outlive them."""
    names = ["n1", "n2", "n3", "n4", "n5"]
    flow.close(*names)
    dag = flow.submit(chain(" ".join(names)))
    totals, seen = ("DAG_NodesDone", "DAG_JobsCompleted"), []

    def sample():
        (row,) = pool.rows("condor_q", dag, "-af", *totals)
        seen.append([int(word.replace("undefined", "0")) for word in row.split()])
        return seen[-1]

    for done, name in enumerate(names):
        until(lambda n=done, name=name: sample() == [n, n] and name in flow.trace(), every=0.1)
        flow.open(name)
    for series in zip(*seen, strict=True):
        assert list(series) == sorted(series)
    assert flow.result(dag, *totals, "DAG_JobsSubmitted", "DAG_NodesTotal") == "5 5 5 5"
    assert flow.ended(dag, "DAGNodeName", "JobStatus") == [f"{name} 4" for name in names]


def test_a_node_of_several_jobs_ends_when_its_last_job_ends(flow):
    flow.write("fan.sub", "executable = step.sh\narguments = part$(Process)\nqueue 3\n")
    flow.close("part1")
    dag = flow.submit("JOB fan fan.sub\nJOB gather step.sub\nPARENT fan CHILD gather\n")
    until(lambda: flow.queued(dag, "DAGNodeName", "ProcId") == ["fan 1"])
    stays(lambda: flow.queued(dag, "DAGNodeName", "ProcId"), ["fan 1"])
    assert "gather" not in flow.trace()
    flow.open("part1")
    assert flow.result(dag, "ExitCode", "DAG_NodesDone", "DAG_JobsSubmitted") == "0 2 4"
    assert flow.ended(dag, "DAGNodeName", "ProcId") == ["fan 0", "fan 1", "fan 2", "gather 0"]


def test_noop_skips_the_job_and_done_skips_the_whole_node(flow):
    dag = flow.submit("""
        JOB fetched step.sub DONE
        JOB barrier step.sub NOOP
        JOB report step.sub
        SCRIPT PRE fetched step.sh before-fetched
        SCRIPT PRE barrier step.sh before-barrier
        PARENT fetched CHILD barrier
        PARENT barrier CHILD report
    """)
    assert flow.result(dag, "ExitCode", "DAG_NodesDone") == "0 3"
    assert flow.trace() == ["before-barrier", "report"]
    assert flow.ended(dag, "DAGNodeName") == ["report"]


@pytest.mark.parametrize(
    ("lines", "flags", "unthrottled"),
    [
        pytest.param("", ["-maxjobs", "2"], [], id="maxjobs-flag"),
        pytest.param(
            "CATEGORY ALL_NODES download\nMAXJOBS download 2\nJOB free step.sub\nCATEGORY free other\n",
            [],
            ["free"],
            id="category",
        ),
    ],
)
def test_a_throttle_caps_the_nodes_in_the_queue(flow, lines, flags, unthrottled):
    names = ["get1", "get2", "get3", "get4"]
    flow.close(*names, *unthrottled)
    dag = flow.submit(jobs(" ".join(names)) + lines, *flags)
    until(lambda: len(flow.trace()) >= 2 + len(unthrottled))
    first = flow.queued(dag, "DAGNodeName")
    stays(lambda: flow.queued(dag, "DAGNodeName"), first, 1.5)
    assert [name[:3] if name in names else name for name in first] == [*unthrottled, "get", "get"]

    flow.open(first[-1])
    until(lambda: len(flow.trace()) >= 3 + len(unthrottled))
    until(lambda: first[-1] not in flow.queued(dag, "DAGNodeName"))
    assert len(flow.queued(dag, "DAGNodeName")) == len(first)
    flow.open(*{*names, *unthrottled} - {first[-1]})
    assert flow.result(dag, "ExitCode", "DAG_NodesDone") == f"0 {4 + len(unthrottled)}"


def test_ready_nodes_are_submitted_in_priority_order(flow):
    dag = flow.submit(jobs("low usual high") + "PRIORITY low -5\nPRIORITY high 10\n", "-maxjobs", "1")
    assert flow.result(dag, "ExitCode") == "0"
    assert flow.trace() == ["high", "usual", "low"]
    assert flow.ended(dag, "DAGNodeName", "JobPrio") == ["high 10", "low -5", "usual 0"]
