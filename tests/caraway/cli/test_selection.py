"""Command lines with which HTCondor would change more than was meant."""

from tests.support.selections import two_clusters


def test_a_constraint_narrows_single_jobs_too(pool, work):
    changed_by = two_clusters(pool, work)
    assert changed_by("condor_rm -constraint JobStatus==5 {A}.1") == (1, "")
    assert changed_by("condor_rm -constraint JobStatus==5 {A}.0 {B}.1") == (0, "A.0")


def test_a_faulty_selector_is_refused_before_any_job_is_changed(pool, work):
    changed_by = two_clusters(pool, work)
    for line in (
        "condor_rm {A} ",
        "condor_rm {A}.0 {B}.",
        "condor_rm -constraint ProcId==0)||(true -constraint ClusterId=={A}",
        "condor_qedit {A}. Mark 1",
        "condor_prio -p 5 {A}.",
        "condor_prio -p 5 -all {A}",
    ):
        assert changed_by(line) == (1, ""), line


def test_a_constraint_narrows_the_machines_that_are_named(pool):
    (machine,) = pool.rows("condor_status", "-limit", 1, "-af", "Machine")
    for words in (["-all", "-constraint", "false"], [machine, "-constraint", "false"], ["-all", "absent"]):
        done = pool.run("condor_on", *words, check=False)
        assert (done.returncode, done.stdout) == (1, ""), words
    assert machine in pool.run("condor_on", machine, "-constraint", "true").stdout
