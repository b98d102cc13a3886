"""Real agents on machines that are broken for a while, and files that cannot be written for a while."""

import pytest

from benchmarks.pools import running, until
from tests.support.commands import HELD, archived, events, lines_of, reaches, read, script, submit


@pytest.fixture(scope="module")
def site(kind, blank_home):
    with running(kind, "NUM_CPUS = 2", blank_home) as pool:
        disk = pool.scratch() / "scratch"
        domain = pool.rows("condor_status", "-af", "FileSystemDomain")[0]
        pool.add_agent("second", "--scratch", disk, file_system_domain=domain)
        yield pool, disk


@pytest.fixture
def pool(site):
    yield site[0]
    site[0].run("condor_rm", "-all", check=False)
    site[0].check()


def faults(pool):
    return [fault["reason"] for fault in pool.api("GET", "/machines/second")[1]["faults"]]


def history(pool, cluster, count, *names):
    until(lambda: len(pool.rows("condor_history", cluster, "-af", "ProcId")) == count, 120)
    return set(pool.rows("condor_history", cluster, "-af", *names))


def test_a_broken_scratch_folder_holds_no_job_and_its_machine_comes_back_once_fixed(site, pool, work):
    disk = site[1]
    disk.rename(disk.with_name("away"))
    disk.touch()
    cluster = submit(pool, work, "true", count=40)
    assert history(pool, cluster, 40, "ExitCode", "NumHolds", "NumJobStarts") == {"0 undefined 1"}
    assert f"Cannot make a scratch folder in '{disk}'" in until(lambda: faults(pool))[0]
    assert "second is set aside" in pool.run("condor_status").stdout
    assert "The machine second is set aside" in pool.page("/")
    pinned = submit(pool, work, "true", 'requirements = Machine == "second"')
    until(lambda: "second is set aside" in pool.run("condor_q", "-analyze", pinned).stdout)
    disk.unlink()
    assert archived(pool, pinned, "ExitCode") == ["0"]
    until(lambda: not faults(pool))


def test_a_missing_program_is_held_and_no_machine_is_blamed(pool, work):
    cluster = pool.submit("executable = /no/such/program\ntransfer_executable = false\nqueue", work)
    reaches(pool, cluster, HELD)
    assert read(pool, cluster, "HoldReasonCode", "HoldReasonSubCode", "NumHolds") == ["6", "2", "1"]
    assert faults(pool) == []


def test_events_wait_for_their_logs_folder_and_the_job_says_so(pool, work):
    folder, away = work / "logs", work / "away"
    folder.mkdir()
    cluster = submit(pool, work, "true", "log = logs/job.log", "hold = true")
    folder.rename(away)
    pool.run("condor_release", cluster)
    archived(pool, cluster, "ExitCode")
    (warning,) = until(lambda: pool.api("GET", f"/jobs/{cluster}.0")[1]["warnings"])
    assert f"{folder}/job.log" in warning and "No such file" in warning
    away.rename(folder)
    until(lambda: events(folder, "000", "013", "001", "005") == ["000", "013", "001", "005"])
    until(lambda: not pool.api("GET", f"/jobs/{cluster}.0")[1]["warnings"])


def test_outputs_wait_on_their_machine_while_the_spool_is_full_and_the_job_says_so(pool, work):
    script(
        work / "job.sh", f"touch {work}/begun; until test -e {work}/gate; do sleep 0.1; done; echo x > made"
    )
    cluster = pool.submit("executable = job.sh\nshould_transfer_files = YES\nqueue", work, "-spool")
    until((work / "begun").exists)
    pool.api("PUT", "/config/RESERVED_SPOOL_MB", {"value": "1000000000"})
    (work / "gate").touch()
    until(lambda: "spool" in read(pool, cluster, "TransferError")[0])
    assert "Cannot transfer" in pool.run("condor_q", "-analyze", cluster).stdout
    assert "Cannot transfer" in pool.page(f"/jobs/{cluster}.0/")
    pool.api("DELETE", "/config/RESERVED_SPOOL_MB")
    until(
        lambda: read(pool, cluster, "JobStatus", "TransferError", "NumJobStarts") == ["4", "undefined", "1"]
    )
    pool.run("condor_transfer_data", cluster)
    assert lines_of(work / "made") == ["x"]


def test_jobs_that_fail_at_once_on_one_machine_alone_are_not_left_failed(pool, work):
    body = """grep -q '^Machine = "second"' "$_CONDOR_MACHINE_AD" && exit 127; sleep 0.2"""
    cluster = submit(pool, work, body, count=30)
    assert history(pool, cluster, 30, "ExitCode", "NumJobCompletions") == {"0 1"}
    assert "fail at once" in faults(pool)[0]
    assert events(work, "005") == ["005"] * 30
