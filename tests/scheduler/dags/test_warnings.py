"""A node's file is read after condor_submit_dag has returned, and its warnings must still reach the owner."""

from tests.support.commands import chain
from tests.support.fake_dags import STEP


def test_a_nodes_warning_is_in_the_report_on_the_page_and_over_rest_once(flow, api, client):
    flow.write("odd.sub", f"{STEP}request_memroy = 2000\nqueue")
    flow.submit("JOB A step.sub\nJOB B odd.sub\nJOB C odd.sub\nRETRY ALL_NODES 1")
    (warning,) = api.ok("GET", f"/submissions/{flow.submission.id}/dag")["warnings"]
    assert warning.startswith("Node B: line 4 of odd.sub: ")
    assert warning.endswith("Did you mean request_memory?")
    assert (flow.folder / "flow.dag.dagman.out").read_text().count(f"WARNING: {warning}") == 1
    client.force_login(flow.grid.owner)
    assert warning in client.get(f"/submissions/{flow.submission.id}/").text


def test_a_sub_dags_own_warnings_are_its_nodes(flow):
    flow.write("inner.dag", f"DOT inner.dot\n{chain('A B')}")
    flow.submit("SUBDAG EXTERNAL S inner.dag")
    assert flow.dag.warnings == ["Node S: line 1 of inner.dag: DOT is not supported, and has no effect."]
