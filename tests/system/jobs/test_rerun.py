"""Jobs that came from condor_submit are made again as they were, from their folder or the spool's copies."""

import re

import pytest

from benchmarks.pools import until
from tests.support.commands import archived, populate, script
from tests.support.rest_calls import latest_submission


def cluster_in(done):
    return re.search(r"cluster (\d+)", done.stdout)[1]


def test_a_spooled_job_is_rerun_though_its_folder_is_gone(pool, work):
    populate(
        work, {"job.sh": "#!/bin/sh\nexit $(( $(cat first) + $(cat) ))\n", "data/first": "3", "second": "4"}
    )
    text = "executable = job.sh\ntransfer_input_files = data/first\ninput = second\nqueue"
    (work / "job.sh").chmod(0o755)
    cluster = pool.submit(text, work, "-spool")
    until(lambda: pool.rows("condor_q", cluster, "-af", "JobStatus", "ExitCode") == ["4 7"])
    work.rename(work.with_suffix(".gone"))

    rerun = pool.api("POST", f"/submissions/{latest_submission(pool)}/rerun", {})[1]
    assert archived(pool, rerun["cluster"], "ExitCode") == ["7"]


@pytest.mark.parametrize("whole", [False, True], ids=["its failed jobs", "its whole file"])
@pytest.mark.parametrize(("inputs", "first"), [
    ("data/first, {work}/elsewhere/second\npreserve_relative_paths = true", "data/first"),
    ("{work}/here/data/first, {work}/elsewhere/second", "first"),
], ids=["relative", "absolute"])  # fmt: skip
def test_a_spooled_job_finds_its_files_where_they_were(pool, work, whole, inputs, first):
    populate(work, {"here/data/first": "3", "elsewhere/second": "4"})
    script(work / "here/job.sh", f"exit $(( $(cat {first}) + $(cat second) ))")
    program = "./job.sh" if first != "first" else work / "here/job.sh"
    text = f"executable = {program}\ntransfer_input_files = {inputs.format(work=work)}\nqueue"
    cluster = pool.submit(text, work / "here", "-spool")
    until(lambda: pool.rows("condor_q", cluster, "-af", "JobStatus", "ExitCode") == ["4 7"])

    if whole:
        again = pool.api("GET", f"/submissions/{latest_submission(pool)}/description")[1]
        copy = pool.api("POST", f"/uploads?copy_of={latest_submission(pool)}")[1]["id"]
        rerun = pool.api("POST", "/submissions", again | {"upload": copy})[1]
    else:
        rerun = pool.api("POST", f"/submissions/{latest_submission(pool)}/rerun", {})[1]
    assert archived(pool, rerun["cluster"], "ExitCode") == ["7"]


def test_a_rerun_asks_its_own_match_and_leaves_other_dollars_alone(pool, work):
    script(work / "job.sh", 'echo "$@" >> seen; exit 1')
    text = "executable = job.sh\narguments = $$(Cpus) $$(DOLLARDOLLAR)(Cpus) $(DOLLAR)(x)\nqueue"
    archived(pool, pool.submit(text, work), "ExitCode")
    archived(
        pool, pool.api("POST", f"/submissions/{latest_submission(pool)}/rerun", {})[1]["cluster"], "ExitCode"
    )
    assert (work / "seen").read_text() == "1 $$(Cpus) $(x)\n" * 2


@pytest.mark.parametrize(
    ("statement", "flags"), [("", ["-queue", "in (a queue)"]), ("queue from (\ra\r\nqueue\n)", [])]
)
def test_the_file_that_is_kept_has_what_the_command_line_added(pool, work, statement, flags):
    populate(work, {"job.sub": f"executable = /bin/echo\nhold = true\narguments = wrong\n{statement}"})
    added = ("seed=7", "-append", "arguments = $(seed) $(Item)", *flags)
    first = pool.run("condor_submit", "-terse", "job.sub", *added, cwd=work).stdout.partition(".")[0]
    again = pool.api("GET", f"/submissions/{latest_submission(pool)}/description")[1]
    for cluster in (first, pool.api("POST", "/submissions", again)[1]["cluster"]):
        assert pool.rows("condor_q", cluster, "-af", "Args") == ["7 a", "7 queue"]


@pytest.mark.once("tests/console and tests/scheduler repeat the queries")
def test_caraway_rerun_takes_a_job_that_is_held_for_a_missing_output_and_a_failed_dag(pool, work):
    job = script(work / "job.sh", f"[ -e {work}/fixed ] && touch result")
    text = f"executable = {job}\nshould_transfer_files = yes\ntransfer_output_files = result\nqueue"
    cluster = pool.submit(text, work)
    until(lambda: pool.rows("condor_q", cluster, "-af", "HoldReasonCode") == ["12"])
    populate(work, {"flow.dag": "JOB a a.sub"})
    controller = cluster_in(pool.run("condor_submit_dag", "flow.dag", cwd=work))
    assert archived(pool, controller, "ExitCode") == ["1"]

    populate(work, {"fixed": "", "a.sub": "executable = /bin/true\nqueue"})
    for failed in (cluster, controller):
        assert archived(pool, cluster_in(pool.run("caraway", "rerun", failed)), "ExitCode") == ["0"]
    assert archived(pool, cluster, "JobStatus") == ["3"]
