"""The commands on a real pool, where the scenarios of tests/parity do not go."""

import getpass
import json

from benchmarks.pools import until
from tests.support.commands import HELD_JOB, archived, read


def test_the_batch_view_counts_jobs_that_have_left_as_done(pool, work):
    cluster = pool.submit(f"{HELD_JOB}batch_name = night\nqueue 3", work)
    pool.run("condor_release", f"{cluster}.0")
    archived(pool, f"{cluster}.0", "JobStatus")
    (row,) = [row for row in pool.rows("condor_q", cluster) if " night " in row]
    assert row.split()[4:] == ["1", "_", "_", "2", "3", f"{cluster}.1-2"]


def test_userlog_narrows_queue_and_history_to_the_clusters_of_a_log(pool, work):
    pool.submit(f"{HELD_JOB}queue", work)
    cluster = pool.submit(f"{HELD_JOB}log = job.log\nqueue 2", work)
    pool.run("condor_rm", f"{cluster}.0")
    archived(pool, f"{cluster}.0", "JobStatus")
    query = ("-userlog", work / "job.log", "-af:j", "JobStatus")
    assert pool.rows("condor_q", *query) == [f"{cluster}.1 5"]
    assert pool.rows("condor_history", *query) == [f"{cluster}.0 3"]


def test_totals_counts_an_action_by_outcome(pool, work):
    cluster = pool.submit("executable = /bin/true\nrequirements = false\nqueue 3", work)
    pool.run("condor_hold", f"{cluster}.0")
    assert pool.rows("condor_hold", "-totals", cluster)[0] == (
        "2 Succeeded, 0 Failed, 0 Not Found, 0 Bad Status, 1 Already Done, 0 Permission Denied"
    )


def test_jobids_edits_the_jobs_that_it_names_and_takes_nothing_else(pool, work):
    cluster = pool.submit(f"{HELD_JOB}queue 3", work)
    for odd in (getpass.getuser(), ""):
        assert "-jobids takes ids" in pool.run("condor_qedit", "-jobids", odd, "Plot", 1, check=False).stderr
    pool.run("condor_qedit", "-jobids", f"{cluster}.0,{cluster}.2", "Plot", 2)
    assert pool.rows("condor_q", cluster, "-af", "Plot") == ["2", "undefined", "2"]


def test_config_val_dumps_the_settings_whose_names_match(pool):
    assert pool.rows("condor_config_val", "-dump", "num_cpus") == ["NUM_CPUS = 16"]


def test_a_dry_run_has_the_pools_defaults_and_queues_nothing(pool, work):
    text = "executable = /bin/true\nqueue 2"
    lines = pool.run("condor_submit", "-dry-run", "-", "-", stdin=text, cwd=work).stdout.splitlines()
    assert "RequestDisk=1024" in lines
    assert any(line.startswith("FileSystemDomain=") for line in lines)
    assert lines[-4:] == [".", "ProcId=1", ".", "2 job(s) dry-run to cluster 1."]
    assert pool.rows("condor_q", "-constraint", f'Iwd == "{work}"', "-af", "ProcId") == []


def test_getenv_copies_the_token_only_when_it_is_named(pool, work):
    for getenv, copied in (("true", False), ("CARAWAY_*", False), ("*, CARAWAY_TOKEN", True)):
        (environment,) = read(pool, pool.submit(f"{HELD_JOB}getenv = {getenv}\nqueue", work), "Environment")
        assert "CARAWAY_URL" in environment
        assert (pool.token in environment) == copied


def test_the_batch_view_does_not_count_jobs_yet_to_be_materialized_as_done(pool, work):
    cluster = pool.submit(f"{HELD_JOB}batch_name = trickle\nmax_materialize = 2\nqueue 6", work)
    pool.run("condor_rm", f"{cluster}.0")
    until(lambda: pool.rows("condor_q", cluster, "-af", "ProcId") == ["1", "2"])
    (row,) = [row for row in pool.rows("condor_q", cluster, "-progress") if " trickle " in row]
    assert row.split()[4:9] == ["1", "_", "_", "2", "6"]


def test_edits_come_from_a_file_and_af_chooses_the_attributes_of_a_notation(pool, work):
    cluster = pool.submit(f"{HELD_JOB}log = job.log\nqueue", work, "-batch-id", "b7")
    pool.run("condor_qedit", cluster, "-edits", "-", stdin='# plots\r\nCrop = "rye"\r\n')
    ads = json.loads(pool.run("condor_q", cluster, "-json", "-af", "Crop", "JobBatchId").stdout)
    assert ads == [{"ClusterId": cluster, "ProcId": 0, "Crop": "rye", "JobBatchId": "b7"}]


def test_wait_for_more_jobs_than_have_ended_is_no_success(pool, tmp_path):
    events = (
        "000 (001.000.000) 2026-01-05 10:00:00 Job submitted",
        "009 (001.000.000) 2026-01-05 10:00:01 Job",
    )
    (tmp_path / "log").write_text("".join(f"{event}\n...\n" for event in events))
    waits = (pool.run("condor_wait", "-num", n, "-wait", 0, tmp_path / "log", check=False) for n in (1, 2))
    assert [wait.returncode for wait in waits] == [0, 1]


def test_config_val_reports_the_real_machine(pool):
    (machine,) = pool.rows(
        "condor_status", "-limit", 1, "-af", "Machine", "DetectedMemory", "FileSystemDomain"
    )
    assert (
        pool.rows("condor_config_val", "FULL_HOSTNAME", "DETECTED_MEMORY", "FILESYSTEM_DOMAIN")
        == machine.split()
    )
