"""DAG workflows: ordering, failure, scripts, throttles, composition, rescue and control."""

import re
import time
from itertools import pairwise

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


def jobs(names):
    return "".join(f"JOB {name} step.sub\n" for name in names.split())


# Ordering and progress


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
    time.sleep(2)
    assert flow.queued(dag, "DAGNodeName") == ["right"]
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
    chain = "".join(f"PARENT {parent} CHILD {child}\n" for parent, child in pairwise(names))
    dag = flow.submit(jobs(" ".join(names)) + chain)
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
    time.sleep(2)
    assert flow.queued(dag, "DAGNodeName", "ProcId") == ["fan 1"]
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


# Failure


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


# Scripts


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


# Describing nodes


def test_vars_reach_the_submit_file_with_their_quoting_and_the_last_definition_wins(flow, work):
    flow.write("show.sh", "#!/bin/sh\nprintf '[%s]' \"$@\"\n")
    flow.write(
        "show.sub",
        "executable = show.sh\narguments = \"'$(title)' $(size)\"\noutput = $(stem).out\nqueue\n",
    )
    dag = flow.submit(r"""
        JOB plain show.sub
        JOB fancy show.sub
        VARS ALL_NODES stem="result-$(JOB)" title="no title" size="1"
        VARS fancy title="the \"\"red\"\" fox''s a\\b" size="20 30"
        VARS fancy My.Sample="\"batch 7\""
    """)
    assert flow.result(dag, "ExitCode") == "0"
    assert (work / "result-plain.out").read_text() == "[no title][1]"
    assert (work / "result-fancy.out").read_text() == '[the "red" fox\'s a\\b][20][30]'
    assert flow.ended(dag, "DAGNodeName", "Sample") == ["fancy batch 7", "plain undefined"]


def test_dir_is_where_a_node_finds_its_files_and_runs_its_scripts(flow, work):
    for site in ("north", "south"):
        flow.write(f"{site}/reading.txt", f"from the {site}\n")
        flow.write(f"{site}/copy.sub", "executable = /bin/cat\ninput = reading.txt\noutput = copy.txt\nqueue")
    flow.write("south/keep.sh", "#!/bin/sh\ncp copy.txt kept.txt\n")
    dag = flow.submit("JOB n copy.sub DIR north\nJOB s copy.sub DIR south\nSCRIPT POST s keep.sh\n")
    assert flow.result(dag, "ExitCode") == "0"
    assert (work / "north/copy.txt").read_text() == "from the north\n"
    assert (work / "south/kept.txt").read_text() == "from the south\n"
    assert not (work / "copy.txt").exists()


def test_submit_descriptions_can_live_in_the_dag_file(flow):
    dag = flow.submit("""
        SUBMIT-DESCRIPTION tile {
            executable = step.sh
            arguments = $(JOB) row $(row)
        }
        JOB upper tile
        JOB lower tile
        VARS upper row="1"
        VARS lower row="2"
        JOB stitch {
            executable = step.sh
            arguments = stitched
            request_memory = 321
        }
        PARENT upper lower CHILD stitch
    """)
    assert flow.result(dag, "ExitCode") == "0"
    *tiles, last = flow.trace()
    assert (sorted(tiles), last) == (["lower row 2", "upper row 1"], "stitched")
    assert "stitch 321" in flow.ended(dag, "DAGNodeName", "RequestMemory")


def test_a_submit_file_is_read_only_when_its_node_is_ready(flow):
    flow.write("plan.txt", "executable = step.sh\narguments = $(piece)\nqueue piece in (red green)\n")
    flow.write("plan.sub", "executable = /bin/cat\ninput = plan.txt\noutput = planned.sub\nqueue\n")
    dag = flow.submit("JOB plan plan.sub\nJOB act planned.sub\nPARENT plan CHILD act\n")
    assert flow.result(dag, "ExitCode") == "0"
    assert sorted(flow.trace()) == ["green", "red"]


# Throttles and priority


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
    time.sleep(1.5)
    first = flow.queued(dag, "DAGNodeName")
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


# Composition


def test_included_files_are_read_as_if_they_stood_in_the_dag_file(flow):
    flow.write("nodes.inc", jobs("second") + "INCLUDE edges.inc\n")
    flow.write("edges.inc", "PARENT first CHILD second\n")
    dag = flow.submit('JOB first step.sub\nINCLUDE nodes.inc\nVARS second note="of two"\n')
    assert flow.result(dag, "ExitCode", "DAG_NodesTotal") == "0 2"
    assert flow.trace() == ["first", "second of two"]


def test_a_splice_joins_the_same_dag_under_scoped_node_names(flow):
    flow.write("pair.dag", jobs("reduce map") + "PARENT map CHILD reduce\n")
    dag = flow.submit("""
        JOB teardown step.sub
        JOB setup step.sub
        SPLICE core pair.dag
        PARENT setup CHILD core
        PARENT core CHILD teardown
    """)
    order = ["setup", "core+map", "core+reduce", "teardown"]
    assert flow.result(dag, "ExitCode") == "0"
    assert flow.trace() == order
    assert flow.ended(dag, "DAGNodeName") == sorted(order)


def test_an_external_subdag_is_one_node_with_a_controller_of_its_own(flow):
    flow.write("inner.dag", jobs("in1 in2") + "PARENT in1 CHILD in2\n")
    dag = flow.submit("SUBDAG EXTERNAL nested inner.dag\nJOB last step.sub\nPARENT nested CHILD last\n")
    assert flow.result(dag, "ExitCode", "DAG_NodesTotal") == "0 2"
    assert flow.trace() == ["in1", "in2", "last"]
    nodes = dict(row.split() for row in flow.ended(dag, "DAGNodeName", "ClusterId"))
    assert sorted(nodes) == ["last", "nested"]
    assert flow.ended(nodes["nested"], "DAGNodeName") == ["in1", "in2"]


# Rescue and control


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
    time.sleep(1)
    assert flow.queued(dag, "DAGNodeName", "JobStatus") == ["first 2"]
    flow.open("first")
    assert flow.ended(dag, "DAGNodeName", "ExitCode") == ["first 0"]
    time.sleep(2)
    assert pool.rows("condor_q", dag, "-af", "JobStatus") == ["5"]
    assert flow.trace() == ["first"]

    pool.run("condor_release", dag)
    assert flow.result(dag, "ExitCode", "DAG_NodesDone") == "0 2"
    assert flow.trace() == ["first", "second"]
