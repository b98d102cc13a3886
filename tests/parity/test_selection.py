"""How the commands combine ids, owners and constraints."""

import pytest

from tests.support.selections import HELD_AND_IDLE, two_clusters


@pytest.mark.parametrize(("line", "changed"), [
    ("condor_rm -constraint JobStatus==5 {A}", "A.0"),
    ("condor_rm {A} {B} -constraint JobStatus==1", "A.1 B.1"),
    ("condor_rm -constraint JobStatus==5 -constraint ClusterId=={B}", "B.0"),
    ("condor_rm -all -constraint JobStatus==5", "A.0 B.0"),
    ("condor_rm {A} nobody", "A.0 A.1"),
    ("condor_hold -constraint ClusterId=={A} {owner}", "A.1"),
    ("condor_release -constraint ProcId==0 {B}", "B.0"),
    ("condor_qedit {owner} -constraint JobStatus==5 Mark 1", "A.0 B.0"),
    ("condor_qedit {owner} -jobids {B}.0 Mark 1", "B.0"),
])  # fmt: skip
def test_ids_and_owners_add_up_and_each_constraint_narrows_them(pool, work, line, changed):
    assert two_clusters(pool, work)(line) == (0, changed)


def test_selectors_that_no_job_fits_or_that_contradict_change_nothing(pool, work):
    changed_by = two_clusters(pool, work)
    for line in (
        "condor_rm -constraint JobStatus==5 nobody",
        "condor_rm -constraint ProcId==0 -constraint ProcId==1",
        "condor_release -constraint ClusterId=={B} {A}",
        "condor_rm -constraint ProcId==0 -all",
        "condor_rm -all {A}",
        "condor_rm {A}.",
        "condor_rm -name  {A}",
        "condor_rm -constraint  {A}",
        "condor_q -userlog ",
        "condor_q -hold -idle",
        "condor_history -since ",
        "condor_transfer_data -all {A}",
    ):
        assert changed_by(line) == (1, ""), line


def test_the_answer_states_the_whole_selection(pool, work):
    cluster = pool.submit(HELD_AND_IDLE, work)
    (said,) = pool.rows("condor_rm", "-constraint", "ProcId == 0", cluster)
    assert said.startswith(f"All jobs matching constraint ((ProcId == 0) && (ClusterId == {cluster})) have")
