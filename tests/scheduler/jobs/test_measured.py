"""What runs report of their usage, as job ads, queries and user logs show it."""

import re

import htcondor2
import pytest

from caraway.errors import Conflict
from caraway.protocol import Ended, Ending, Moved, Progress, Started, TransferStats, Usage
from scheduler.execution.user_logs import whole_log
from scheduler.jobs import feed
from scheduler.jobs.ads import whole_ad
from scheduler.jobs.constraint_sql import implied_by
from scheduler.jobs.reader import Reader
from scheduler.models import Cluster, Job, State
from scheduler.negotiation.cycle import run_cycle
from tests.support.fake_pool import SLEEPER

MB = 1024


def moved(seconds=1.0, **methods):
    return TransferStats(seconds=seconds, methods={name: Moved(*counts) for name, counts in methods.items()})


def submit(grid, lines="", queue="queue"):
    grid.join(cpus=2)
    grid.submit(f"{SLEEPER}request_cpus = 2\ndisk_usage = 50\nlog = job.log\n{lines}\n{queue}")
    Cluster.objects.update(logged=True)


def start(grid, inputs=None):
    """Start job 1.0, and return a function that reports a message of some class about its run."""
    run_cycle()
    agent = grid.agents["node1"]
    agent.listen()
    run = grid.job("1.0").run_id
    agent.report(Started(run=run, inputs=inputs))
    return lambda message, **fields: agent.report(message(run=run, **fields))


def values(grid, names):
    return [grid.value("1.0", name) for name in names.split()]


def test_a_running_jobs_ad_has_what_it_has_used_so_far(grid):
    submit(grid)
    assert values(grid, "DiskUsage CpusUsage CommittedTime BytesSent") == [50, None, 0, None]
    report = start(grid)
    usage = Usage(wall_seconds=10, user_cpu=12, system_cpu=3, peak_memory_kb=70 * MB, peak_disk_kb=900)
    report(Progress, usage=usage)
    sizes = "ResidentSetSize ResidentSetSize_RAW ImageSize ImageSize_RAW"
    assert values(grid, sizes) == [70 * MB] * 4
    assert values(grid, "MemoryUsage DiskUsage DiskUsage_RAW CpusUsage") == [70, 900, 900, 1.5]
    assert values(grid, "CumulativeRemoteUserCpu CumulativeRemoteSysCpu") == [12, 3]


def test_cumulative_figures_count_every_run_and_committed_ones_only_the_run_that_completed(grid, clock):
    submit(grid)
    for seconds, suspended, ending in ((100, 7, Ending.LOST), (40, 5, Ending.EXITED)):
        report = start(grid)
        grid.act("suspend", "1.0")
        clock.move(suspended + 0.1)
        grid.act("continue", "1.0")
        report(Progress, usage=Usage(wall_seconds=suspended, user_cpu=1))
        clock.move(seconds - suspended)
        usage = Usage(wall_seconds=seconds, user_cpu=seconds / 2, peak_disk_kb=seconds * 10)
        report(Ended, ending=ending, duration=seconds, exit_code=0, usage=usage)
    assert values(grid, "RemoteWallClockTime LastRemoteWallClockTime CumulativeSlotTime") == [140, 40, 280]
    assert values(grid, "CommittedTime CommittedSlotTime") == [40, 80]
    assert values(grid, "CommittedSuspensionTime CumulativeSuspensionTime") == [5, 12]
    assert values(grid, "RemoteUserCpu CumulativeRemoteUserCpu DiskUsage") == [20, 70, 1000]


def run_twice_with_transfers(grid):
    submit(grid, "max_retries = 1")
    for exit_code in (1, 0):
        inputs = moved(cedar=(2, 1000), https=(1, 50))
        report = start(grid, inputs)
        report(Progress, usage=Usage(peak_memory_kb=10 * MB, inputs=inputs, outputs=moved(0, cedar=(0, 4))))
        report(Progress, usage=Usage(peak_memory_kb=10 * MB + 1, inputs=inputs))
        usage = Usage(peak_memory_kb=30 * MB, peak_disk_kb=77, inputs=inputs, outputs=moved(cedar=(1, 30)))
        report(Ended, ending=Ending.EXITED, duration=0, exit_code=exit_code, usage=usage)


def test_transfers_are_counted_by_method_once_however_often_they_are_reported(grid):
    run_twice_with_transfers(grid)
    assert values(grid, "BytesRecvd BytesSent CumulativeTransferTime") == [2100, 60, 4]
    assert values(grid, "NumInputTransferStarts NumOutputTransferStarts") == [2, 2]
    counts = [
        "CedarFilesCountTotal",
        "CedarFilesCountLastRun",
        "CedarSizeBytesLastRun",
        "HTTPSSizeBytesTotal",
    ]
    expressions = [f"TransferInputStats.{name}" for name in counts]
    assert Reader().read(Job.objects.all(), "", expressions)[2] == [[4], [2], [1000], [100]]
    dates = values(grid, "TransferInStarted TransferInFinished TransferOutStarted TransferOutFinished")
    assert dates == sorted(dates)


def test_the_user_log_has_sizes_transfers_and_byte_counts_that_htcondor_reads(grid, tmp_path):
    run_twice_with_transfers(grid)
    text = whole_log(grid.job("1.0"))[1]
    one_run = ["040", "040", "001", "006", "006", "040", "040"]
    assert re.findall(r"^\d{3}", text, re.M) == ["000", *one_run, "004", *one_run, "005"]
    assert re.search(r"Disk \(KB\) +: +77 ", text)
    (tmp_path / "log").write_text(text)
    events = list(htcondor2.JobEventLog(str(tmp_path / "log")).events(0))
    assert [event["MemoryUsage"] for event in events if event.type == 6] == [10, 30, 10, 30]
    assert [event["Type"] for event in events if event.type == 40] == [2, 3, 5, 6] * 2
    (requeued,) = (event for event in events if event.type == 4)
    assert (requeued["ReceivedBytes"], requeued["SentBytes"]) == (1050, 30)
    counts = ("ReceivedBytes", "SentBytes", "TotalReceivedBytes", "TotalSentBytes")
    assert [events[-1][name] for name in counts] == [1050, 30, 2100, 60]


def test_image_size_events_are_only_in_user_logs(grid, client):
    submit(grid)
    start(grid)(Progress, usage=Usage(peak_memory_kb=MB))
    kinds = [event["kind"] for event in feed.read(grid.owner, None, 100).events]
    assert kinds == ["submitted", "matched", "started"]
    client.force_login(grid.owner)
    assert client.get("/jobs/1.0/").status_code == 200


@pytest.mark.parametrize("rule", ["DiskUsage > 800", "CpusUsage > 1.2", "ImageSize_RAW > 9000"])
def test_a_rule_sees_what_a_running_job_uses(grid, rule):
    submit(grid, f"periodic_hold = {rule}")
    report = start(grid)
    grid.sweep()
    assert grid.job("1.0").state == State.RUNNING
    report(Progress, usage=Usage(wall_seconds=2, user_cpu=3, peak_memory_kb=9001, peak_disk_kb=801))
    grid.sweep()
    assert grid.job("1.0").state == State.HELD


def test_a_query_reads_the_measured_value_of_a_job_that_has_run_and_the_estimate_of_the_others(grid):
    submit(grid, "disk_usage = $(n)", "queue n in (10, 20, 30)")
    grid.act("edit", "1.0", attributes={"DiskUsage": "15"})
    start(grid)(Progress, usage=Usage(peak_disk_kb=500))
    jobs = Job.objects.filter(implied_by("DiskUsage > 25", grid.owner, False)).order_by("id")
    assert Reader().read(jobs, "DiskUsage > 25", ["ProcId", "DiskUsage"])[2] == [[0, 2], [500, 30]]
    assert [whole_ad(job)["DiskUsage"] for job in jobs] == ["500", "20", "30"]
    with pytest.raises(Conflict, match="DiskUsage is measured"):
        grid.act("edit", "1.0", attributes={"DiskUsage": "15"})


def test_a_request_that_reads_disk_usage_grows_with_it_for_that_job_alone(grid):
    submit(grid, "request_disk = DiskUsage * 2", "queue 2")
    start(grid)(Ended, ending=Ending.LOST, duration=0, usage=Usage(peak_disk_kb=5000 * MB))
    grid.join("node2", cpus=2)
    grid.negotiate()
    assert grid.job("1.0").disk_kb >= 10_000 * MB > grid.job("1.1").disk_kb


@pytest.mark.parametrize(("disk_kb", "state"), [(2048, State.RUNNING), (2049, State.HELD)])
def test_hold_if_disk_exceeded_holds_a_job_that_is_over_what_it_was_given(grid, disk_kb, state):
    grid.configure("use POLICY : Hold_If_Disk_Exceeded")
    submit(grid, "request_disk = 2 MB")
    start(grid)(Progress, usage=Usage(wall_seconds=1, peak_disk_kb=disk_kb))
    grid.sweep()
    job = grid.job("1.0")
    assert job.state == state
    assert ("used 2049 KB of disk, and was given 2048 KB" in job.hold_reason) == (state == State.HELD)


def test_the_jobs_page_shows_its_scratch_space_and_transfers(grid, client):
    submit(grid, "request_disk = 100 MB")
    usage = Usage(wall_seconds=10, user_cpu=15, peak_disk_kb=30 * MB)
    start(grid, moved(cedar=(2, 5 << 20)))(Progress, usage=usage)
    client.force_login(grid.owner)
    page = client.get("/jobs/1.0/").text
    for words in ("30 MB of 100 MB", "1.5 of 2", "received 5 MB of files"):
        assert words in page
