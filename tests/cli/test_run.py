"""caraway run, on a real pool."""

import signal
import subprocess

import pytest

from tests.helpers import REMOVED, archived, script

ELSEWHERE = ("env", "CARAWAY_ACCESS_POINT=laptop")


def test_it_runs_here_with_this_environment_and_gives_the_streams_and_the_code(pool, work):
    body = 'echo "$PWD $CROP [$CARAWAY_TOKEN]"\necho trouble >&2; exit 3'
    done = pool.run("env", "CROP=rye", "caraway", "run", "--", "sh", "-c", body, cwd=work, check=False)
    assert (done.stdout, done.stderr, done.returncode) == (f"{work} rye []\n", "trouble\n", 3)
    assert not list(work.iterdir())


@pytest.mark.parametrize("where", [(), ELSEWHERE], ids=["on an access point", "from elsewhere"])
def test_each_argument_arrives_as_it_was_typed(pool, work, where):
    words = ["two words", "", "it's", '"q"', "$(Process)", "$$(OpSys)", "a\n# b", "c\\", "-memory", "é"]
    done = pool.run(*where, "caraway", "run", "-cpus", 2, "printf", "<%s>", *words, cwd=work)
    assert done.stdout == "".join(f"<{word}>" for word in words)


def test_from_elsewhere_it_sends_its_files_and_brings_back_what_it_made(pool, work):
    script(work / "count.sh", "wc -l < trees > count; echo counted")
    (work / "trees").write_text("ash\nelm\n")
    done = pool.run(*ELSEWHERE, "caraway", "run", "-send", "trees", "--", "./count.sh", cwd=work)
    assert (done.stdout, (work / "count").read_text()) == ("counted\n", "2\n")
    assert pool.rows("condor_q", "-af", "ClusterId") == []


@pytest.mark.parametrize(("words", "code", "message"), [
    (["sh", "-c", "kill -9 $$"], 137, "signal 9"),
    (["no-such-program"], 127, "no-such-program"),
    (["-append", "hold = true", "true"], 125, "was held, and is now removed: submitted on hold"),
    (["-memory", "1,5G", "true"], 1, "request_memory = 1,5G"),
    (["-send", "absent", "true"], 1, "Cannot send absent"),
    ([], 1, "Give a command"),
])  # fmt: skip
def test_an_unhappy_end_has_its_own_code_and_names_its_cause(pool, work, words, code, message):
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
