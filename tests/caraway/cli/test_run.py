"""caraway run, on a real pool."""

import hashlib
import os
import signal
import subprocess

import pytest

from benchmarks.pools import until
from tests.support.commands import REMOVED, archived, lines_of, populate, read, script

ELSEWHERE = ("env", "CARAWAY_ACCESS_POINT=laptop")


def test_run_uses_this_folder_and_environment_and_returns_the_streams_and_the_code(pool, work):
    body = 'echo "$PWD $CROP [$CARAWAY_TOKEN]"\necho trouble >&2; exit 3'
    done = pool.run("env", "CROP=rye", "caraway", "run", "--", "sh", "-c", body, cwd=work, check=False)
    assert (done.stdout, done.stderr, done.returncode) == (f"{work} rye []\n", "trouble\n", 3)
    assert not list(work.iterdir())


@pytest.mark.parametrize("where", [(), ELSEWHERE], ids=["on an access point", "from elsewhere"])
def test_each_argument_arrives_as_it_was_typed(pool, work, where):
    words = ["two words", "", "it's", '"q"', "$(Process)", "$$(OpSys)", "a\n# b", "c\\", "-memory", "é"]
    done = pool.run(*where, "caraway", "run", "-cpus", 2, "printf", "<%s>", *words, cwd=work)
    assert done.stdout == "".join(f"<{word}>" for word in words)


def test_run_from_another_host_sends_its_files_and_fetches_the_outputs(pool, work):
    script(work / "count.sh", "wc -l < trees > count; echo counted")
    (work / "trees").write_text("ash\nelm\n")
    done = pool.run(*ELSEWHERE, "caraway", "run", "-send", "trees", "--", "./count.sh", cwd=work)
    assert (done.stdout, (work / "count").read_text()) == ("counted\n", "2\n")
    assert pool.rows("condor_q", "-af", "ClusterId") == []


def test_all_that_is_new_in_the_scratch_folder_comes_back_and_no_unchanged_input(pool, work):
    populate(work, {"data/kept": "as it was", "data/changed": "old"})
    body = """mkdir -p plots/deep empty; echo a > plots/deep/a.png; echo new > data/changed
        ln -s nowhere plots/broken; ln -s deep plots/again; mkfifo plots/pipe"""
    inode = (work / "data/kept").stat().st_ino
    done = pool.run("caraway", "run", "-send", "data", "sh", "-c", body, cwd=work)
    assert [(work / name).read_text() for name in ("plots/deep/a.png", "data/changed")] == ["a\n", "new\n"]
    assert ((work / "empty").is_dir(), (work / "data/kept").stat().st_ino) == (True, inode)
    assert "could not be brought back: plots/again, plots/broken\n" in done.stderr


@pytest.mark.parametrize("where", [(), ELSEWHERE], ids=["on an access point", "from elsewhere"])
def test_redirected_input_reaches_the_job_whole_and_leaves_the_spool(pool, work, where):
    data = os.urandom(5 << 20)
    (work / "data").write_bytes(data)
    before = pool.api("GET", "/account/files")[1]["used"]
    done = pool.run(*where, "sh", "-c", "caraway run sha256sum /dev/stdin < data", cwd=work)
    assert done.stdout.split()[0] == hashlib.sha256(data).hexdigest()
    assert pool.api("GET", "/account/files")[1]["used"] - before < 1000


def test_a_job_answers_its_input_as_it_comes_and_reads_it_afresh_after_an_eviction(pool, work):
    command = ["caraway", "run", "sh", "-c", "echo $$; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, cwd=work, env=pool.env, **pipes) as process:
        try:
            first = process.stdout.readline()
            process.stdin.write(b"one\n")
            assert process.stdout.readline() == b"one\n"
            (job,) = pool.rows("condor_q", "-constraint", f'Iwd == "{work}"', "-af", "ClusterId")
            pool.run("condor_vacate_job", job)
            until(lambda: read(pool, job, "NumJobStarts") == ["2"])
            process.communicate(b"two\n", timeout=60)
        finally:
            process.terminate()
    again, *lines = pool.run("condor_tail", job).stdout.split()
    assert (again != first.decode().strip(), lines, process.returncode) == (True, ["one", "two"], 0)


def test_a_file_gets_only_the_output_of_the_last_run(pool, work):
    script(work / "job.sh", "[ -e ran ] && exec echo the second run; touch ran; echo first; exec sleep 600")
    command = ["sh", "-c", "exec caraway run ./job.sh < /dev/null > result"]
    with subprocess.Popen(command, cwd=work, env=pool.env, stderr=subprocess.PIPE, text=True) as process:
        try:
            until(lambda: lines_of(work / "result") == ["first"])
            pool.run("condor_vacate_job", "-constraint", f'Iwd == "{work}"')
            _, said = process.communicate(timeout=60)
        finally:
            process.terminate()
    assert (lines_of(work / "result"), said.count("has started again")) == (["the second run"], 1)


@pytest.mark.parametrize("source", ["a pipe that is never closed", "a terminal"])
def test_input_that_never_ends_does_not_keep_the_command_waiting(pool, work, source):
    ends = os.openpty()[::-1] if source == "a terminal" else os.pipe()
    try:
        said = subprocess.check_output(
            ["caraway", "run", "echo", "done"], cwd=work, env=pool.env, stdin=ends[0], timeout=60
        )
    finally:
        for end in ends:
            os.close(end)
    assert said == b"done\n"


def test_an_endless_source_ends_with_the_job(pool, work):
    assert pool.run("sh", "-c", "yes | caraway run head -n 2", cwd=work).stdout == "y\ny\n"


def test_input_that_the_job_cannot_take_is_not_dropped_in_silence(pool, work):
    (work / "own").touch()
    words = ["-append", "input = own", "sleep", "600"]
    done = pool.run("caraway", "run", *words, cwd=work, stdin="piped", check=False)
    assert done.returncode == 125
    assert "standard input could not be sent" in done.stderr


@pytest.mark.parametrize(("words", "code", "message"), [
    (["sh", "-c", "kill -9 $$"], 137, "signal 9"),
    (["no-such-program"], 127, "no-such-program"),
    (["-append", "hold = true", "true"], 125, "was held, and is now removed: submitted on hold"),
    (["-memory", "1,5G", "true"], 1, "request_memory = 1,5G"),
    (["-send", "absent", "true"], 1, "Cannot send absent"),
    ([], 1, "Give a command"),
])  # fmt: skip
def test_each_kind_of_failure_has_its_own_code_and_names_its_cause(pool, work, words, code, message):
    done = pool.run("caraway", "run", *words, cwd=work, check=False)
    assert done.returncode == code
    assert message in done.stderr


def test_output_comes_while_the_job_runs_and_stopping_the_command_removes_it(pool, work):
    command = ["caraway", "run", "sh", "-c", "echo started; exec sleep 600"]
    with subprocess.Popen(command, cwd=work, env=pool.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "started\n"
            (job,) = pool.rows("condor_q", "-constraint", f'Iwd == "{work}"', "-af", "ClusterId")
        finally:
            process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert archived(pool, job, "JobStatus") == [REMOVED]
