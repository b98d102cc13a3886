"""What a job has used, in its ad and its user log."""

import re

import pytest

from benchmarks.pools import until
from tests.support.commands import HELD, archived, reaches, read, script

TRANSFER = "should_transfer_files = YES\ntransfer_input_files = data\n"


def submit(pool, work, body, text):
    (work / "data").write_bytes(b"x" * 300_000)
    program = script(work / "job.sh", body)
    job = pool.submit(f"executable = job.sh\nlog = log\noutput = out\n{text}\nqueue\n", work)
    return job, 300_000 + program.stat().st_size


def logged(work, last):
    """The log's events as HTCondor reads them, once it has the event with this number."""
    htcondor = pytest.importorskip("htcondor2")
    until(lambda: re.search(rf"^{last:03} .*^\.\.\.$", (work / "log").read_text(), re.M | re.S))
    return list(htcondor.JobEventLog(str(work / "log")).events(0))


def test_a_finished_job_has_its_disk_usage_and_byte_counts(pool, work):
    body = "echo hello; head -c 5000000 /dev/urandom > result"
    job, received = submit(pool, work, body, TRANSFER)
    sent = 5_000_006
    stats = "TransferInputStats.CedarFilesCountTotal", "TransferOutputStats.CedarSizeBytesTotal"
    assert list(map(float, archived(pool, job, "BytesRecvd", "BytesSent", *stats))) == [
        received,
        sent,
        2,
        sent,
    ]
    assert 5100 < int(archived(pool, job, "DiskUsage_RAW")[0]) < 5400
    events = [event for event in logged(work, 5) if event.type != 6]
    assert [event.type for event in events] == [0, 40, 40, 1, 40, 40, 5]
    ended = events[-1]
    assert (ended["ReceivedBytes"], ended["TotalSentBytes"]) == (received, sent)
    assert 5100 < ended["DiskUsage"] < 5400
    assert 0 <= ended["TimeExecuteUsage"] <= ended["TimeSlotBusyUsage"]


def test_a_job_that_transfers_nothing_has_no_transfer_events(pool, work):
    job, _ = submit(pool, work, "echo hello", "should_transfer_files = NO")
    assert archived(pool, job, "BytesRecvd + BytesSent") == ["0.0"]
    assert 40 not in [event.type for event in logged(work, 5)]


def test_rules_see_a_running_jobs_disk_usage_and_an_eviction_tells_of_it(pool, work):
    body = "head -c 9000000 /dev/urandom > big; exec sleep 300"
    job, received = submit(pool, work, body, TRANSFER)
    ruled = pool.submit(f"executable = job.sh\n{TRANSFER}periodic_hold = DiskUsage > 8000\nqueue", work)
    reaches(pool, ruled, HELD)
    until(lambda: read(pool, job, "DiskUsage_RAW > 9000") == ["true"])
    pool.run("condor_hold", "-reason", "too large", job)
    (evicted,) = (event for event in logged(work, 12) if event.type == 4)
    assert evicted["ReceivedBytes"] == received
    assert "too large" in evicted["Reason"]
    assert re.search(r"Disk \(KB\) +: +9[012]\d\d ", (work / "log").read_text())
