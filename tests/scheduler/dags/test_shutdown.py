"""Removal, aborts and the FINAL node, and what a DAG leaves behind."""

import time
from importlib import import_module

import pytest
from django.apps import apps

from console.overview import attention
from scheduler.maintenance import retention
from scheduler.maintenance.invariants import violations
from scheduler.models import Dag, Machine, Node, PoolState, Submission
from tests.support.commands import chain, jobs


def test_removal_stops_scripts_and_sub_dags_and_then_runs_the_final_node(flow):
    flow.write("inner.dag", chain("x y"))
    flow.submit(
        "SUBDAG EXTERNAL sub inner.dag\nFINAL end step.sub\nSCRIPT PRE end s end $DAG_STATUS\n"
        + jobs("slow")
        + "SCRIPT PRE slow s slow"
    )
    flow.finish("x")
    flow.act("remove")
    assert (flow.running(), flow.scripts()) == ([], ["end 4"])
    assert "DONE x\n" in (flow.folder / "inner.dag.rescue001").read_text()
    flow.end_script("end 4")
    assert flow.grid.job(flow.controller).in_queue
    flow.finish("end")
    assert flow.states() == {"sub": "stopped", "slow": "stopped", "end": "done"}
    assert (flow.grid.job(flow.controller).in_queue, flow.values("JobStatus")) == (False, [3])


@pytest.mark.parametrize("ending", ["finish", "forget"])
def test_a_removed_dags_submission_is_not_finished_before_its_final_node(flow, ending):
    flow.submit(jobs("a") + "FINAL end step.sub\nSCRIPT PRE end s end")
    flow.act("remove")
    flow.submission.refresh_from_db()
    assert (flow.scripts(), flow.running(), flow.submission.finished_at) == (["end"], [], None)
    flow.end_script("end")
    flow.finish("end") if ending == "finish" else flow.act("forget")
    flow.submission.refresh_from_db()
    assert flow.submission.finished_at


def test_forcing_the_controller_out_stops_the_final_node_too(flow):
    flow.submit(jobs("a") + "FINAL end step.sub")
    flow.act("remove")
    assert flow.running() == ["end"]
    flow.act("forget")
    assert (flow.running(), flow.dag.phase) == ([], "ended")


def test_an_abort_with_zero_is_a_success_that_starts_nothing_more(flow):
    flow.submit(chain("a b") + jobs("other") + "ABORT-DAG-ON a 0")
    flow.finish("a")
    assert flow.states() == {"a": "done", "b": "waiting", "other": "stopped"}
    assert flow.values("ExitCode DAG_Status") == [0, 3]
    assert not list(flow.folder.glob("*rescue*"))


def test_an_abort_that_returns_zero_tells_the_final_node_that_all_is_well(flow):
    flow.submit(jobs("a") + "ABORT-DAG-ON a 7 RETURN 0\nFINAL end step.sub\nSCRIPT PRE end s $DAG_STATUS")
    flow.finish("a", 7)
    flow.end_script("0")
    flow.finish("end")
    assert flow.values("ExitCode DAG_Status DAG_NodesFailed") == [0, 0, 1]


def test_a_dag_and_its_sub_dags_are_pruned_with_their_jobs(flow):
    flow.grid.configure("HISTORY_RETENTION_DAYS = 1")
    flow.write("inner.dag", jobs("x"))
    flow.submit("SUBDAG EXTERNAL sub inner.dag")
    flow.finish("x")
    Machine.objects.update(logged_through=10**9)
    PoolState.objects.update(accounted_at=time.time())
    assert retention.prune(time.time() + 2 * 86400) == 3
    assert (Dag.objects.count(), Node.objects.count()) == (0, 0)


def test_a_rescue_file_that_cannot_be_written_is_reported(flow):
    (flow.folder / "flow.dag.metrics").mkdir()
    flow.submit(jobs("a"))
    flow.finish("a")
    assert "flow.dag.metrics" in flow.dag.reason
    assert flow.values("JobStatus") == [4]


def test_a_failure_leaves_a_rescue_file_though_the_final_node_succeeds(flow):
    flow.submit(jobs("a") + "FINAL end step.sub")
    flow.finish("a", 1)
    flow.finish("end")
    assert flow.values("ExitCode") == [0]
    assert "\nDONE " not in (flow.folder / "flow.dag.rescue001").read_text()


def test_the_upgrade_counts_a_controller_that_was_removed_under_the_first_release(flow):
    flow.submit(jobs("a") + "FINAL end step.sub\nSCRIPT PRE end s end")
    flow.act("remove")
    Submission.objects.update(controllers=0, finished_at=time.time())
    import_module("scheduler.migrations.0003_count_removed_controllers").count_them(apps, None)
    assert violations() == []


def test_a_dag_that_is_submitted_again_no_longer_needs_attention(flow, owner):
    flow.submit("JOB a step.sub\n")
    flow.finish("a", 1)
    assert [entry.title for entry in attention.entries(owner)] == ["1 of 1 job failed in flow.dag"]
    flow.submit()
    assert attention.entries(owner) == []
