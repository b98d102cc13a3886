"""Fetching the outputs of a spooled job after they were deleted from the spool."""

from benchmarks.pools import until
from tests.support.commands import archived
from tests.support.rest_calls import latest_submission


def test_fetching_what_was_deleted_from_the_spool_spares_the_earlier_copy(pool, work):
    cluster = pool.submit("executable = /bin/echo\narguments = kept\noutput = out\nqueue", work, "-spool")
    until(lambda: pool.rows("condor_q", cluster, "-af", "JobStatus") == ["4"])
    pool.run("condor_transfer_data", cluster)
    assert pool.api("DELETE", f"/submissions/{latest_submission(pool)}/files")[0] == 204
    assert "deleted from the spool" in pool.run("condor_transfer_data", cluster, check=False).stderr
    assert (work / "out").read_text() == "kept\n"


def test_a_job_whose_outputs_were_deleted_leaves_the_queue_when_they_are_asked_for(pool, work):
    cluster = pool.submit("executable = /bin/true\nqueue", work, "-spool")
    until(lambda: pool.rows("condor_q", cluster, "-af", "JobStatus") == ["4"])
    pool.api("DELETE", f"/submissions/{latest_submission(pool)}/files")
    assert pool.run("condor_transfer_data", "-all", check=False).returncode == 1
    assert archived(pool, cluster, "JobStatus") == ["4"]
