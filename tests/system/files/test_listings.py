"""A job's list of files has the outputs that went to its own folder."""

import pytest

from tests.support.commands import archived, script

pytestmark = pytest.mark.once("it is about what agents report")

WRITING = 'mkdir -p plots; echo "$1" > "$1"; echo x > "plots/$2.png"; echo y > .secret'


def names(pool, label):
    archived(pool, label, "ExitCode")
    return [file["name"] for file in pool.api("GET", f"/jobs/{label}/files")[1]["files"]]


def test_a_job_lists_what_it_sent_back_and_not_what_its_sibling_did(pool, work):
    script(work / "job.sh", 'echo made > "$1.txt"; echo made > "moved$1"')
    lines = [
        "arguments = $(Process)",
        "should_transfer_files = YES",
        'transfer_output_remaps = "moved0 = a/b"',
    ]
    cluster = pool.submit("\n".join(["executable = job.sh", *lines, "queue 2"]), work)
    assert names(pool, f"{cluster}.0") == ["0.txt", "a/b"]
    assert names(pool, f"{cluster}.1") == ["1.txt", "moved1"]


def test_a_job_that_ran_in_its_folder_lists_what_was_written_there_meanwhile(pool, work):
    script(work / "job.sh", WRITING)
    (work / "older").write_text("an input")
    lines = ["arguments = $(Process).txt all", "output = out$(Process)", "log = job.log"]
    cluster = pool.submit("\n".join(["executable = job.sh", *lines, "queue 2"]), work)
    assert {"0.txt", "out0"} <= set(names(pool, f"{cluster}.0")) <= {"0.txt", "out0", "plots/all.png"}
    assert pool.page(f"/api/v1/jobs/{cluster}.0/files/0.txt") == "0.txt\n"
    assert pool.api("GET", f"/jobs/{cluster}.0/files/older")[0] == 404


def test_so_does_one_from_the_browser_that_was_given_a_working_directory(pool, work):
    text = f"executable = {script(work / 'job.sh', WRITING)}\narguments = a b\ninitialdir = {work}\nqueue"
    cluster = pool.api("POST", "/submissions", {"description": text})[1]["cluster"]
    assert set(names(pool, f"{cluster}.0")) - {"stdout", "stderr"} == {"a", "plots/b.png"}
