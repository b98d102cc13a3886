"""Where a job runs, which files it is given, and which come back."""

import re
from pathlib import Path

import pytest

from benchmarks.pools import until
from tests.support.commands import lines_of, populate, script

TRANSFER = "should_transfer_files = YES\n"


def description(work, body, text):
    script(work / "job.sh", body)
    return f"executable = job.sh\noutput = out\nerror = err\nlog = {work}/log\n{text}\nqueue\n"


def finish(pool, work, body, text):
    """Run the script as a job. Its files must all be in place once the log says that it has ended."""
    pool.submit(description(work, body, text), work)
    pool.run("condor_wait", "-wait", 40, work / "log")


def hold_of(pool, cluster):
    until(lambda: pool.rows("condor_q", cluster, "-af", "JobStatus") == ["5"])
    code, reason = pool.rows("condor_q", cluster, "-af", "HoldReasonCode", "HoldReason")[0].split(" ", 1)
    return int(code), reason


def results(work):
    """Every file in the folder, the job's standard four aside."""
    found = {str(path.relative_to(work)) for path in work.rglob("*") if path.is_file()}
    return found - {"job.sh", "out", "err", "log"}


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_standard_streams_are_relative_to_initialdir_but_the_executable_is_not(pool, work, transfer):
    populate(work, {"north/words": "quiet\n", "words": "wrong folder\n"})
    text = f"initialdir = north\ninput = words\nshould_transfer_files = {transfer}"
    finish(pool, work, "tr a-z A-Z; echo grumble >&2; echo 1 > made", text)
    assert [lines_of(work / "north" / name) for name in ("out", "err", "made")] == [
        ["QUIET"],
        ["grumble"],
        ["1"],
    ]


@pytest.mark.parametrize("text", ["", "should_transfer_files = IF_NEEDED"], ids=["by default", "if needed"])
def test_a_job_on_a_shared_file_system_runs_in_the_submit_folder(pool, work, text):
    populate(work, {"unlisted": "found\n"})
    finish(pool, work, "pwd -P; cat unlisted", text)
    assert lines_of(work / "out") == [str(work.resolve()), "found"]


def test_a_transferring_job_runs_in_a_scratch_folder_that_is_then_deleted(pool, work):
    populate(work, {"unlisted": ""})
    finish(
        pool, work, 'pwd -P; cd "$_CONDOR_SCRATCH_DIR" && pwd -P; test -e unlisted || echo unseen', TRANSFER
    )
    started_in, scratch, unlisted = lines_of(work / "out")
    assert started_in == scratch != str(work.resolve())
    assert unlisted == "unseen"
    until(lambda: not Path(scratch).exists())


def test_inputs_arrive_by_base_name_and_a_trailing_slash_means_the_contents(pool, work):
    populate(
        work,
        dict.fromkeys(["deep/er/a.in", "whole/b.in", "whole/sub/c.in", "loose/d.in", "loose/sub/e.in"], ""),
    )
    finish(pool, work, "find . -name '*.in'", TRANSFER + "transfer_input_files = deep/er/a.in, whole,loose/")
    assert set(lines_of(work / "out")) == {
        "./a.in",
        "./whole/b.in",
        "./whole/sub/c.in",
        "./d.in",
        "./sub/e.in",
    }


def test_by_default_only_new_or_changed_top_level_files_come_back(pool, work):
    populate(work, {"in/changed": "one\n", "in/untouched": "one\n"})
    body = "echo two >> changed; echo new > fresh; mkdir nested; echo new > nested/lost"
    finish(pool, work, body, TRANSFER + "transfer_input_files = in/changed, in/untouched")
    assert results(work) == {"in/changed", "in/untouched", "changed", "fresh"}
    assert (lines_of(work / "changed"), lines_of(work / "in/changed")) == (["one", "two"], ["one"])


def test_listed_outputs_come_back_by_base_name_and_nothing_else_does(pool, work):
    body = "mkdir -p tree/twig far; touch kept junk tree/twig/leaf far/single far/junk"
    finish(pool, work, body, TRANSFER + "transfer_output_files = kept, tree, far/single")
    assert results(work) == {"kept", "tree/twig/leaf", "single"}


def test_remaps_rename_outputs_and_create_their_folders(pool, work):
    text = TRANSFER + 'transfer_output_remaps = "a.txt = results/a.$(Process).txt; b.txt = renamed.txt"'
    finish(pool, work, "echo A > a.txt; echo B > b.txt; echo C > c.txt", text)
    expected = {"results/a.0.txt": ["A"], "renamed.txt": ["B"], "c.txt": ["C"]}
    assert {name: lines_of(work / name) for name in results(work)} == expected


def test_a_crash_before_a_listed_output_holds_the_job_and_still_returns_its_streams(pool, work):
    body = "echo starting; echo 'cannot open the catalogue' >&2; exit 7"
    cluster = pool.submit(description(work, body, TRANSFER + "transfer_output_files = summary.json"), work)
    code, reason = hold_of(pool, cluster)
    assert code == 12
    assert "summary.json" in reason
    assert (lines_of(work / "out"), lines_of(work / "err")) == (["starting"], ["cannot open the catalogue"])


def test_a_missing_input_holds_the_job_until_it_is_supplied_and_released(pool, work):
    populate(work, {"late.csv": "early\n"})
    text = TRANSFER + "transfer_input_files = late.csv\nhold = true"
    cluster = pool.submit(description(work, "cat late.csv", text), work)
    (work / "late.csv").unlink()
    pool.run("condor_release", cluster)
    code, reason = hold_of(pool, cluster)
    assert code == 13
    assert "late.csv" in reason
    populate(work, {"late.csv": "at last\n"})
    pool.run("condor_release", cluster)
    pool.run("condor_wait", "-wait", 40, work / "log")
    assert lines_of(work / "out") == ["at last"]


@pytest.mark.parametrize(("transfer", "in_place"), [("true", False), ("false", True)])
def test_transfer_executable_decides_whether_a_copy_runs(pool, work, transfer, in_place):
    text = f"{TRANSFER}executable = {work}/job.sh\ntransfer_executable = {transfer}"
    finish(pool, work, 'realpath "$0"', text)
    (ran,) = lines_of(work / "out")
    assert (ran == str(work.resolve() / "job.sh")) == in_place


def test_streamed_output_can_be_read_while_the_job_runs(pool, work):
    body = f"echo first; echo warning >&2; until test -e {work}/gate; do sleep 0.2; done; echo second"
    pool.submit(description(work, body, TRANSFER + "stream_output = true\nstream_error = true"), work)
    until(lambda: lines_of(work / "out") == ["first"] and lines_of(work / "err") == ["warning"])
    (work / "gate").touch()
    pool.run("condor_wait", "-wait", 40, work / "log")
    assert lines_of(work / "out") == ["first", "second"]


def test_a_spooled_job_keeps_its_own_inputs_and_waits_for_its_outputs_to_be_fetched(pool, work):
    populate(work, {"data": "as submitted\n"})
    text = description(work, "cat data > copy; echo done", TRANSFER + "transfer_input_files = data")
    cluster = pool.submit(text, work, "-spool")
    (work / "data").unlink()
    until(lambda: pool.rows("condor_q", cluster, "-af", "JobStatus") == ["4"])
    assert not (work / "copy").exists()
    pool.run("condor_transfer_data", cluster, cwd=work)
    assert (lines_of(work / "copy"), lines_of(work / "out")) == (["as submitted"], ["done"])


def test_names_may_hold_spaces_and_accents(pool, work):
    populate(work, {"été 24/crème brûlée.txt": "sucré\n"})
    text = (
        TRANSFER + "initialdir = été 24\ntransfer_input_files = crème brûlée.txt\noutput = menu du café.out"
    )
    finish(pool, work, "tee 'copie reçue.txt' < 'crème brûlée.txt'", text)
    assert (
        lines_of(work / "été 24/menu du café.out") == lines_of(work / "été 24/copie reçue.txt") == ["sucré"]
    )


def test_a_job_is_told_its_cores_its_scratch_space_and_its_own_attributes(pool, work):
    body = (
        'echo "$OMP_NUM_THREADS $MKL_NUM_THREADS $OPENBLAS_NUM_THREADS"\n'
        'test "$TMPDIR" -ef "$_CONDOR_SCRATCH_DIR" && touch "$TMPDIR/probe" && echo writable\n'
        'cat "$_CONDOR_JOB_AD" > job.ad; cat "$_CONDOR_MACHINE_AD" > machine.ad'
    )
    finish(pool, work, body, 'request_cpus = 3\n+Crop = "winter rye"')
    threads, scratch = lines_of(work / "out")
    cores = re.search(r"^Cpus = (\d+)$", (work / "machine.ad").read_text(), re.M)[1]
    assert int(cores) >= 3
    assert (threads.split(), scratch) == ([cores] * 3, "writable")
    assert {'Crop = "winter rye"', "RequestCpus = 3", "ProcId = 0"} <= set(lines_of(work / "job.ad"))
