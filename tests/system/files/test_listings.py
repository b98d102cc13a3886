"""A job's list of files has the outputs that went to its own folder."""

import re

import pytest

from tests.support.commands import archived, populate, script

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
    uncertain = pool.api("GET", f"/jobs/{cluster}.0/files")[1]["uncertain"]
    assert "0.txt" in uncertain
    assert "out0" not in uncertain
    assert pool.page(f"/api/v1/jobs/{cluster}.0/files/0.txt") == "0.txt\n"
    assert pool.api("GET", f"/jobs/{cluster}.0/files/older")[0] == 404


def test_so_does_one_from_the_browser_that_was_given_a_working_directory(pool, work):
    text = f"executable = {script(work / 'job.sh', WRITING)}\narguments = a b\ninitialdir = {work}\nqueue"
    cluster = pool.api("POST", "/submissions", {"description": text})[1]["cluster"]
    assert set(names(pool, f"{cluster}.0")) - {"stdout", "stderr"} == {"a", "plots/b.png"}


def test_a_dags_node_lists_the_output_that_its_child_takes_as_an_argument(pool, work):
    script(work / "make.sh", "echo 42 > made.txt")
    files = {
        "make.sub": "executable = make.sh\nshould_transfer_files = NO\nqueue\n",
        "use.sub": "executable = /bin/cat\narguments = made.txt\nshould_transfer_files = NO\nqueue\n",
        "flow.dag": "JOB make make.sub\nJOB use use.sub\nPARENT make CHILD use\n",
    }
    populate(work, files)
    printed = pool.run("condor_submit_dag", "flow.dag", cwd=work).stdout
    controller = re.search(r"submitted to cluster (\d+)", printed)[1]
    archived(pool, f"{controller}.0", "ExitCode")
    parent = {"constraint": f'DAGManJobId == {controller} && DAGNodeName == "make"'}
    [[label]] = pool.api("POST", "/jobs/search", parent)[1]["rows"]
    assert "made.txt" in names(pool, label)
