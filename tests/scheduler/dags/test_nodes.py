"""How nodes are submitted, concluded, retried and throttled."""

import json

import pytest

from caraway.errors import BadInput
from scheduler.dags import engine
from scheduler.models import AgentRequest, Dag, State
from tests.support.commands import chain, jobs
from tests.support.fake_dags import STEP
from tests.support.sql_statements import statements


def test_a_node_is_submitted_once_all_its_parents_are_done_and_totals_omit_the_controller(flow):
    flow.submit(jobs("a b c d") + "PARENT a b CHILD c\nPARENT c CHILD d")
    assert flow.running() == ["a", "b"]
    flow.finish("a")
    assert flow.submitted() == ["a", "b"]
    flow.finish("b")
    assert flow.grid.value(flow.label("c"), "DAGParentNodeNames") == "a,b"
    assert flow.values("DAG_NodesDone DAG_NodesQueued DAG_NodesUnready DAG_JobsRunning") == [2, 1, 1, 1]
    flow.finish("c")
    flow.finish("d")
    flow.submission.refresh_from_db()
    assert (flow.submission.completed, flow.submission.size, flow.submission.unfinished) == (4, 4, 0)
    assert flow.values("JobStatus ExitCode DAG_JobsCompleted") == [4, 0, 4]
    assert json.loads((flow.folder / "flow.dag.metrics").read_text())["nodes_succeeded"] == 4
    assert (flow.folder / "flow.dag.dagman.out").read_text().endswith("EXITING WITH STATUS 0\n")
    assert not AgentRequest.objects.exists()


def test_a_submission_does_not_finish_between_two_nodes(flow):
    flow.submit(chain("a b"))
    flow.grid.finish(flow.label("a"))
    flow.submission.refresh_from_db()
    assert (flow.submission.completed, flow.submission.finished_at) == (1, None)


def test_a_join_waits_for_every_parent_and_passes_a_failure_on(flow):
    above, below = "a b c d e", "v w x y z"
    flow.submit(jobs(f"{above} {below} last") + f"PARENT {above} CHILD {below}\nPARENT z CHILD last")
    for name in "abcd":
        flow.finish(name)
    assert flow.running() == ["e"]
    flow.finish("e", 1)
    assert flow.values("ExitCode DAG_NodesFutile DAG_NodesTotal") == [1, 6, 11]
    flow.submit()
    flow.finish("e")
    assert flow.running() == below.split()


def test_a_failed_job_takes_the_rest_of_its_node_with_it(flow):
    flow.submit(
        "JOB fan three.sub\nSCRIPT POST fan s $RETURN $JOB_COUNT $job_abort_count $EXIT_CODE_COUNTS x$JOB"
    )
    flow.finish("fan")
    flow.finish("fan", signal=9)
    assert [job.state for _, job in flow.jobs()] == [State.COMPLETED, State.COMPLETED, State.REMOVED]
    assert flow.scripts() == ["-9 3 1 -9:1,0:1 x$JOB"]


def test_a_removed_job_fails_its_node_and_a_held_one_is_waited_for(flow):
    flow.submit(jobs("held gone"))
    held = flow.label("held")
    flow.act("hold", held)
    flow.act("remove", flow.label("gone"))
    assert (flow.states(), flow.reason("gone")) == (
        {"held": "queued", "gone": "failed"},
        "Its job was removed.",
    )
    assert flow.values("DAG_JobsHeld DAG_Status JobStatus") == [1, 2, 2]
    flow.act("release", held)
    flow.finish("held")
    assert flow.values("DAG_JobsHeld ExitCode") == [0, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "Cannot read bad.sub"), ("executable = /bin/true\nrequest_cpus = (\nqueue", "line 2 of bad.sub")],
)
def test_a_submit_file_that_is_refused_fails_its_node_with_the_cause_and_no_retry(flow, text, cause):
    if text:
        flow.write("bad.sub", text)
    flow.submit("JOB bad bad.sub\nRETRY bad 5")
    assert cause in flow.reason("bad")
    assert cause in (flow.folder / "flow.dag.dagman.out").read_text()
    assert (flow.values("ExitCode"), flow.dag.nodes.get().attempt) == ([1], 0)


@pytest.mark.parametrize("name", ["$(Cluster)", "$$(Memory)", "a\\", "<i>é;#", "x=y"])
def test_a_name_reaches_the_job_as_it_was_written(flow, name):
    flow.submit(f'JOB "{name}" step.sub')
    (run,) = flow.grid.agents["node1"].runs.values()
    assert (flow.running(), run.arguments) == ([name], [name])


def test_variables_precede_the_file_unless_appended(flow):
    flow.write("own.sub", "executable = /bin/true\na = file\nb = file\narguments = $(a) $(b) $(c)\nqueue")
    flow.submit('JOB n own.sub\nVARS n a="vars" c="end\\\\"\nVARS n APPEND b="vars"')
    assert flow.grid.value(flow.label("n"), "Args") == "file vars end\\"


def test_a_retry_runs_the_whole_node_again(flow):
    flow.submit(
        jobs("a") + "RETRY a 1\nSCRIPT PRE a s pre $RETRY\nSCRIPT POST a s post $RETURN $PRE_SCRIPT_RETURN"
    )
    flow.end_script("pre 0")
    flow.finish("a", 3)
    flow.end_script("post 3 0", 1)
    flow.end_script("pre 1", 4, text="no input\n")
    assert (flow.reason("a"), flow.submitted()) == ("Its PRE script exited with code 4.", ["a"])


def test_a_post_script_can_be_made_to_run_after_a_failed_pre_script(flow):
    flow.submit(jobs("a") + "SCRIPT PRE a s pre\nSCRIPT DEBUG log ALL POST a s $RETURN", always_run_post=True)
    flow.end_script("pre", 2)
    flow.end_script("-1004", text="fixed\n")
    assert (flow.values("ExitCode"), flow.submitted(), (flow.folder / "log").read_text()) == (
        [0],
        [],
        "fixed\n",
    )


def test_a_deferred_script_runs_again_after_its_time(flow, clock):
    flow.submit(jobs("a") + "SCRIPT DEFER 4 60 PRE a s pre")
    flow.end_script("pre", 4)
    assert (flow.scripts(), flow.states()) == ([], {"a": "deferred"})
    clock.move(61)
    flow.settle()
    assert flow.scripts() == ["pre"]


def test_throttles_come_from_flags_or_the_config_file_and_can_be_edited(flow):
    flow.write("conf", "DAGMAN_MAX_JOBS_SUBMITTED = 1\nDAGMAN_MAX_PRE_SCRIPTS = 9")
    flow.submit(jobs("a b c d") + "CONFIG conf\nSCRIPT PRE ALL_NODES s $JOB", max_pre=3)
    assert flow.scripts() == ["a", "b", "c"]
    for name in "abcd":
        flow.end_script(name)
    assert flow.running() == ["a"]
    flow.act("edit", attributes={"DAGMan_MaxJobs": "3"})
    assert flow.running() == ["a", "b", "c"]


def test_no_more_nodes_are_submitted_while_too_many_jobs_are_idle(flow):
    flow.submit(jobs(" ".join(f"n{n}" for n in range(30))), max_idle=5)
    assert flow.values("DAG_JobsRunning DAG_JobsIdle DAG_NodesReady") == [16, 5, 9]


def test_a_held_dag_submits_nothing_even_if_its_files_were_being_read(flow):
    flow.accept(chain("a b"))
    engine.advance()
    flow.run_agent_requests()
    flow.act("hold")
    assert (flow.submitted(), flow.states()["a"]) == ([], "ready")
    flow.act("release")
    assert (flow.running(), flow.values("JobStatus")) == (["a"], [2])


def test_a_sub_dags_jobs_count_in_the_same_submission_and_its_retry_resumes(flow):
    flow.write("inner.dag", chain("x y"))
    flow.submit("SUBDAG EXTERNAL sub inner.dag\nRETRY sub 1\nPRIORITY sub 4", priority=1)
    assert flow.grid.value(flow.label("x"), "JobPrio") == 5
    flow.finish("x")
    flow.finish("y", 1)
    flow.finish("y")
    flow.submission.refresh_from_db()
    assert (flow.submitted(), flow.submission.completed) == (["sub", "x", "y", "sub", "y"], 3)
    assert flow.values("ExitCode DAG_NodesTotal DAG_JobsSubmitted") == [0, 1, 2]


def test_a_sub_dag_that_names_itself_ends_at_the_limit(flow, monkeypatch):
    monkeypatch.setattr("caraway.language.dag.limits.MAX_NESTING", 3)
    flow.submit("SUBDAG EXTERNAL again flow.dag")
    assert (flow.values("ExitCode"), Dag.objects.count()) == ([1], 4)


def test_a_node_that_would_pass_its_owners_limit_fails_with_the_cause(flow):
    flow.grid.configure("MAX_JOBS_PER_OWNER = 4")
    flow.submit(jobs("a b", "three.sub"))
    assert flow.submitted() == ["a"] * 3
    assert "MAX_JOBS_PER_OWNER" in flow.reason("b")
    assert flow.states()["b"] == "failed"


def test_the_cost_of_a_pass_does_not_follow_the_size_of_the_dag(flow):
    def queries(size):
        flow.submit(chain(" ".join(f"n{n}" for n in range(size))))
        flow.grid.finish(flow.label("n0"))
        with statements() as step:
            engine.advance()
        flow.settle()
        with statements() as failure:
            flow.finish("n1", 1)
        assert flow.values("DAG_NodesFutile") == [size - 2]
        (flow.folder / "flow.dag.rescue001").unlink()
        return len(step), sum("scheduler_node" in sql for sql in failure)

    (small, small_failure), (large, large_failure) = queries(3), queries(2000)
    assert small == large
    assert large_failure < small_failure + 20


def test_a_nodes_iwd_is_spelt_as_its_folder_is(flow):
    (flow.folder / "sub").mkdir()
    flow.submit("JOB a step.sub\nJOB b ../step.sub DIR ./sub/")
    folders = [flow.grid.value(flow.label(name), "Iwd") for name in "ab"]
    assert folders == [str(flow.folder), str(flow.folder / "sub")]


def test_a_category_too_long_for_the_nodes_index_is_refused(flow):
    name = "".join(map(chr, range(0x4E00, 0x4E00 + 1000)))
    with pytest.raises(BadInput, match="2,000 bytes"):
        flow.accept(f"JOB A step.sub\nCATEGORY A {name}\nMAXJOBS {name} 1")


def test_clearing_away_a_completed_job_does_not_fail_its_node(flow):
    flow.write("staying.sub", f"{STEP}leave_in_queue = true\nqueue 2")
    flow.submit("JOB a staying.sub\n")
    first = flow.label("a")
    flow.finish("a")
    flow.act("remove", first)
    flow.finish("a")
    assert flow.dag.exit_code == 0
