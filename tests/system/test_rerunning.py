"""Failed jobs that were sent with -spool are rerun from the spool's copies of their files."""

from benchmarks.pools import until
from tests.helpers import archived, populate


def test_a_spooled_job_is_rerun_though_its_folder_is_gone(pool, work):
    populate(
        work, {"job.sh": "#!/bin/sh\nexit $(( $(cat first) + $(cat) ))\n", "data/first": "3", "second": "4"}
    )
    text = "executable = job.sh\ntransfer_input_files = data/first\ninput = second\nqueue"
    (work / "job.sh").chmod(0o755)
    cluster = pool.submit(text, work, "-spool")
    until(lambda: pool.rows("condor_q", cluster, "-af", "JobStatus", "ExitCode") == ["4 7"])
    work.rename(work.with_suffix(".gone"))

    (failed,) = pool.api("GET", "/submissions?limit=1")[1]["submissions"]
    rerun = pool.api("POST", f"/submissions/{failed['id']}/rerun", {})[1]
    assert archived(pool, rerun["cluster"], "ExitCode") == ["7"]
