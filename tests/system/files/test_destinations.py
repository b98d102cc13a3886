"""Where a job's files go on a real pool, in cases that tests/parity leaves out."""

from benchmarks.pools import until
from tests.support.commands import archived


def test_remote_initialdir_moves_the_process_and_not_its_output(pool, work):
    (work / "far").mkdir()
    cluster = pool.submit(f"executable = /bin/pwd\nremote_initialdir = {work}/far\noutput = out\nqueue", work)
    archived(pool, cluster, "JobStatus")
    assert (work / "out").read_text() == f"{work}/far\n"


def test_a_transfer_past_its_limit_holds_the_job_with_a_code_of_its_own(pool, work):
    (work / "in").write_text("x")
    text = "shell = cp in out\nshould_transfer_files = yes\ntransfer_input_files = in\n"
    cluster = pool.submit(
        f"{text}queue max_transfer_input_mb, max_transfer_output_mb from (\n0 1\n1 0\n)", work
    )
    until(lambda: pool.rows("condor_q", cluster, "-af", "HoldReasonCode") == ["32", "33"])
