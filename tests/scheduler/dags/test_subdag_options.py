"""What a sub-DAG takes from its parent's flags."""

import pytest

from tests.support.fake_dags import STEP


@pytest.mark.parametrize(("force", "first"), [(False, "b"), (True, "a")])
def test_force_starts_it_afresh_but_its_retry_goes_on(flow, force, first):
    flow.write("inner.dag", "JOB a step.sub\nJOB b step.sub\nPARENT a CHILD b\n")
    flow.write("inner.dag.rescue001", "DONE a\n")
    flow.submit("SUBDAG EXTERNAL s inner.dag\nRETRY s 1\n", force=force)
    assert flow.running() == ["s", first]
    if force:
        flow.finish("a")
    flow.finish("b", 1)
    assert flow.running() == ["s", "b"]


def test_usedagdir_reaches_it(flow):
    (flow.folder / "sub").mkdir()
    flow.write("sub/inner.dag", "JOB a only.sub\n")
    flow.write("sub/only.sub", f"{STEP}queue")
    flow.submit("SUBDAG EXTERNAL s sub/inner.dag\n", use_dag_dir=True)
    assert flow.running() == ["s", "a"]


def test_its_own_config_may_ask_for_post_scripts_after_a_failure(flow):
    flow.write("inner.conf", "DAGMAN_ALWAYS_RUN_POST = true\n")
    flow.write("inner.dag", "CONFIG inner.conf\nJOB a step.sub\nSCRIPT PRE a s pre\nSCRIPT POST a s post\n")
    flow.submit("SUBDAG EXTERNAL s inner.dag\n")
    flow.end_script("pre", 1)
    assert flow.scripts() == ["post"]


def test_force_holds_for_one_that_first_runs_in_its_nodes_retry(flow):
    flow.write("inner.dag", "JOB a step.sub\nJOB b step.sub\nPARENT a CHILD b\n")
    flow.write("inner.dag.rescue001", "DONE a\n")
    flow.submit("SUBDAG EXTERNAL s inner.dag\nSCRIPT PRE s check pre\nRETRY s 1\n", force=True)
    flow.end_script("pre", 1)
    flow.end_script("pre")
    assert flow.running() == ["s", "a"]
