"""What the commands print, and how they exit."""

import json
import re

import pytest
from pytest import param

from benchmarks.pools import until
from tests.support.commands import HELD_JOB, archived, statuses, write

SAMPLES = (
    HELD_JOB + '+Crop = "winter rye"\n+Plot = $(Process)\n+Area = Plot * 2.5\n+Wet = Plot == 1\nqueue 3\n'
)
WHEN = r"\d+/\d+ +\d\d:\d\d"


def one_of_each(pool, work):
    """A cluster that settles with job 0 done, job 1 running, jobs 2 and 3 idle and jobs 4 to 6 held."""
    rows = ["0 true false", "300 true false"] + ["300 false false"] * 2 + ["300 true true"] * 3
    text = "executable = /bin/sleep\nbatch_name = harvest\npriority = 4\n"
    cluster = pool.submit(
        text + "queue arguments, requirements, hold from (\n" + "\n".join(rows) + "\n)\n", work
    )
    until(lambda: statuses(pool, cluster) == [*"211555"])
    return cluster


def job_rows(lines):
    return [line.split() for line in lines if re.match(r" *\d+\.\d+ ", line)]


# condor_submit and condor_version


def test_submit_reports_the_count_and_the_cluster(pool, work):
    lines = pool.run(
        "condor_submit", write(work / "job.sub", HELD_JOB + "queue 3\n"), cwd=work
    ).stdout.splitlines()
    assert lines[0].startswith("Submitting job(s)")
    cluster = int(re.fullmatch(r"3 job\(s\) submitted to cluster (\d+)\.", lines[1])[1])
    assert statuses(pool, cluster) == ["5"] * 3
    terse = pool.run("condor_submit", "-terse", "job.sub", cwd=work).stdout
    assert terse == f"{cluster + 1}.0 - {cluster + 1}.2\n"


def test_version_has_a_version_line_and_a_platform_line(pool):
    version, platform = pool.rows("condor_version")
    assert re.fullmatch(r"\$CondorVersion: \d+\.\d+\.\d+ .*\$", version)
    assert re.fullmatch(r"\$CondorPlatform: \S.* \$", platform)


# condor_q


def test_the_default_view_counts_a_batch_by_state(pool, work):
    cluster = one_of_each(pool, work)
    lines = pool.rows("condor_q", cluster)
    at = next(n for n, line in enumerate(lines) if line.startswith("OWNER"))
    assert lines[at].split() == [
        "OWNER",
        "BATCH_NAME",
        "SUBMITTED",
        "DONE",
        "RUN",
        "IDLE",
        "HOLD",
        "TOTAL",
        "JOB_IDS",
    ]
    assert re.fullmatch(rf"\S+ +harvest +{WHEN} +1 +1 +2 +3 +7 +{cluster}\.1-6", lines[at + 1].strip())
    summary = "Total for query: 6 jobs; 0 completed, 0 removed, 2 idle, 1 running, 3 held, 0 suspended"
    assert summary in map(str.strip, lines)
    totals = pool.run("condor_q", "-totals", cluster).stdout
    assert summary in totals
    assert "harvest" not in totals


def test_nobatch_gives_each_job_a_row(pool, work):
    cluster = one_of_each(pool, work)
    lines = pool.rows("condor_q", "-nobatch", cluster)
    assert ["ID", "OWNER", "SUBMITTED", "RUN_TIME", "ST", "PRI", "SIZE", "CMD"] in map(str.split, lines)
    rows = job_rows(lines)
    assert len(rows) == 6
    for proc, (row, state) in enumerate(zip(rows, "RIIHHH", strict=True), start=1):
        auto_cluster = rf"{cluster}\.{proc} \S+ {WHEN} 0\+00:\d\d:\d\d {state} 4 [\d.]+ sleep 300"
        assert re.fullmatch(auto_cluster, " ".join(row))


def test_hold_lists_only_held_jobs_with_their_reasons(pool, work):
    cluster = pool.submit("executable = /bin/true\nrequirements = false\nqueue 2\n", work)
    pool.run("condor_hold", "-reason", "awaiting samples", f"{cluster}.1")
    lines = pool.rows("condor_q", "-hold", cluster)
    assert any("HELD_SINCE" in line and "HOLD_REASON" in line for line in lines)
    (row,) = job_rows(lines)
    assert row[0] == f"{cluster}.1"
    assert "awaiting samples" in " ".join(row)


@pytest.mark.parametrize(("flag", "expected"), [
    param("-af", "winter rye 2.5 true undefined", id="plain"),
    param("-af:j", "{cluster}.1 winter rye 2.5 true undefined", id="job id"),
    param("-af:r", '"winter rye" Plot * 2.5 Plot == 1 undefined', id="raw"),
    param("-af:t", "winter rye\t2.5\ttrue\tundefined", id="tabs"),
    param("-autoformat:,", "winter rye, 2.5, true, undefined", id="commas"),
])  # fmt: skip
def test_a_modifier_changes_how_autoformat_prints(pool, work, flag, expected):
    cluster = pool.submit(SAMPLES, work)
    shown = pool.rows("condor_q", f"{cluster}.1", flag, "Crop", "area", "WET", "Absent")
    assert shown == [expected.format(cluster=cluster)]


def test_autoformat_evaluates_expressions_and_can_add_headings(pool, work):
    cluster = pool.submit(SAMPLES, work)
    shown = pool.rows(
        "condor_q", f"{cluster}.2", "-af", "Plot + 5", "7 / Plot", "toUpper(Crop)", "Absent ?: 9", "Crop * 2"
    )
    assert shown == ["7 3 WINTER RYE 9 error"]
    table = [line.split() for line in pool.rows("condor_q", cluster, "-af:h", "Plot", "Wet")]
    assert table == [["Plot", "Wet"], ["0", "false"], ["1", "true"], ["2", "false"]]


def test_long_prints_one_attribute_a_line_and_a_blank_line_between_jobs(pool, work):
    cluster = pool.submit(SAMPLES, work)
    blocks = pool.run("condor_q", "-long", cluster).stdout.strip().split("\n\n")
    ads = [dict(line.split(" = ", 1) for line in block.splitlines()) for block in blocks]
    shown = sorted((ad["ProcId"], ad["Crop"], ad["Area"], ad["JobStatus"]) for ad in ads)
    assert shown == [(proc, '"winter rye"', "Plot * 2.5", "5") for proc in "012"]


def test_json_keeps_types_and_marks_expressions(pool, work):
    cluster = pool.submit(SAMPLES, work)
    ads = json.loads(pool.run("condor_q", "-json", cluster).stdout)
    assert sorted((ad["ClusterId"], ad["ProcId"]) for ad in ads) == [(cluster, proc) for proc in range(3)]
    chosen = pool.run("condor_q", "-json", "-attributes", "Crop,Plot,Wet", f"{cluster}.2").stdout
    assert json.loads(chosen) == [{"Crop": "winter rye", "Plot": 2, "Wet": "/Expr(Plot == 1)/"}]


def test_format_applies_printf_patterns(pool, work):
    cluster = pool.submit(SAMPLES, work)
    formats = ("-format", "%03d|", "Plot", "-format", "%s|", "Crop", "-format", r"%.2f\n", "Area")
    shown = pool.rows("condor_q", cluster, *formats)
    assert sorted(shown) == ["000|winter rye|0.00", "001|winter rye|2.50", "002|winter rye|5.00"]


def test_ids_add_up_while_constraints_and_limits_narrow(pool, work):
    a, b = pool.submit(SAMPLES, work), pool.submit(SAMPLES, work)

    def selected(*arguments):
        return pool.rows("condor_q", *arguments, "-af:j", "Plot")

    assert selected(a, f"{b}.1") == [f"{a}.0 0", f"{a}.1 1", f"{a}.2 2", f"{b}.1 1"]
    assert selected("-constraint", f"Wet && ClusterId >= {a}") == [f"{a}.1 1", f"{b}.1 1"]
    assert selected(b, "-constraint", 'Area > 3 && Crop == "WINTER RYE"') == [f"{b}.2 2"]
    assert selected(b, "-constraint", "Absent > 3") == []
    assert len(selected(a, b, "-limit", 4)) == 4


def test_flags_may_be_shortened(pool, work):
    cluster = pool.submit(SAMPLES, work)
    assert pool.rows("condor_q", cluster, "-const", "Wet", "-af", "Plot") == ["1"]
    assert len(job_rows(pool.rows("condor_q", "-nob", cluster))) == 3
    assert "Plot = 2" in pool.rows("condor_q", "-l", f"{cluster}.2")


# condor_history and condor_status


def test_history_shows_a_failed_job_as_completed_with_its_exit_code(pool, work):
    cluster = pool.submit("executable = /bin/false\nqueue\n", work)
    attributes = ("JobStatus", "ExitCode", "ExitBySignal", "NumJobStarts")
    assert until(lambda: pool.rows("condor_history", f"{cluster}.0", "-autoformat:v,", *attributes)) == [
        "4, 1, false, 1"
    ]
    until(lambda: not statuses(pool, cluster))
    lines = pool.rows("condor_history", cluster)
    assert lines[0].split() == ["ID", "OWNER", "SUBMITTED", "RUN_TIME", "ST", "COMPLETED", "CMD"]
    assert re.fullmatch(rf" *{cluster}\.0 +\S+ +{WHEN} +0\+00:\d\d:\d\d +C +{WHEN} +\S*false *", lines[1])


def test_history_lists_the_latest_to_leave_first(pool, work):
    cluster = pool.submit(SAMPLES, work)
    for proc in (1, 2, 0):
        pool.run("condor_rm", f"{cluster}.{proc}")
        assert archived(pool, f"{cluster}.{proc}", "JobStatus") == ["3"]
    assert pool.rows("condor_history", cluster, "-af", "Plot") == ["0", "2", "1"]
    assert pool.rows("condor_history", cluster, "-limit", 2, "-af", "Plot") == ["0", "2"]
    assert pool.rows("condor_history", "-constraint", f"ClusterId == {cluster} && Wet", "-af", "Plot") == [
        "1"
    ]


def test_status_shows_the_machine_and_the_slot_that_a_job_takes(pool, work):
    (machine,) = json.loads(pool.run("condor_status", "-json", "-constraint", "PartitionableSlot").stdout)
    assert (machine["TotalCpus"], machine["TotalMemory"], machine["OpSys"]) == (16, 64000, "LINUX")
    assert pool.rows("condor_status")[0].split()[:5] == ["Name", "OpSys", "Arch", "State", "Activity"]
    cluster = pool.submit(
        "executable = /bin/sleep\narguments = 300\nrequest_cpus = 5\nrequest_memory = 2GB\nqueue", work
    )
    query = (
        "condor_status",
        "-constraint",
        f'JobId == "{cluster}.0"',
        "-af",
        "State",
        "Activity",
        "Cpus",
        "Memory",
    )
    until(lambda: pool.rows(*query) == ["Claimed Busy 5 2048"])


# Exit codes


def test_an_unknown_job_is_an_empty_answer_to_a_query_but_an_error_to_an_action(pool):
    for query in ("condor_q", "condor_history"):
        assert pool.rows(query, "987654.0", "-af", "JobStatus") == []
    for action in ("condor_rm", "condor_hold", "condor_release"):
        done = pool.run(action, "987654.0", check=False)
        assert done.returncode == 1
        assert "987654" in done.stderr


def test_a_bad_constraint_or_an_unknown_flag_fails_and_prints_no_rows(pool, work):
    pool.submit(SAMPLES, work)
    for tool in ("condor_q", "condor_history", "condor_status"):
        done = pool.run(tool, "-constraint", "Plot >", "-af", "MyType", check=False)
        assert (done.returncode, done.stdout.strip()) == (1, "")
        assert done.stderr.strip()
        assert pool.run(tool, "-no-such-flag", check=False).returncode == 1
