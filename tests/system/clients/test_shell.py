"""caraway shell, condor_submit -interactive, and caraway run in a terminal, on a real pool."""

import re
import signal

import pytest

from tests.support.commands import COMPLETED, HELD, REMOVED, archived, configured, populate, reaches, script
from tests.support.on_pty import OnPty

pytestmark = pytest.mark.once("It tests the commands and the agent. The policy's tests run on both stacks")
ELSEWHERE = ("env", "CARAWAY_ACCESS_POINT=laptop")


def typed_in(pool, work, *command, **options):
    return OnPty(*command, env=pool.env, cwd=work, **options)


def job_of(terminal):
    terminal.expect("Leaving this shell ends it.")
    return re.search(rb"Job (\S+) has", terminal.shown)[1].decode()


def save_a_file(terminal):
    terminal.type("mkdir notes; echo kept > notes/a; echo saved-$((6 * 7))\n")
    terminal.expect("saved-42")


def test_leaving_the_shell_ends_the_job_and_gives_the_shells_code(pool, work):
    with typed_in(
        pool, work, "env", "CROP=rye", "caraway", "shell", "-cpus", "2", "-time", "90m"
    ) as terminal:
        terminal.expect(" has 1 h 30 min on ")
        job = job_of(terminal)
        assert " has 3 h " in pool.run("caraway", "extend", job, "-time", "100m").stdout
        terminal.type('test -t 0 && echo "<$PWD $CROP $OMP_NUM_THREADS>"; exit 3\n')
        terminal.expect(f"<{work} rye 2>")
        assert terminal.wait() == 3
    assert archived(pool, job, "JobStatus", "ExitCode", "InteractiveJob") == [COMPLETED, "0", "true"]


@pytest.mark.parametrize("where", [(), ELSEWHERE], ids=["on an access point", "from elsewhere"])
def test_a_submit_files_first_job_gets_a_shell_with_its_inputs_and_its_outputs_come_back(pool, work, where):
    script(work / "count.sh", "wc -l < trees")
    lines = "executable = count.sh\ntransfer_input_files = $(name)\nshould_transfer_files = YES"
    lines += "\nerror = errors\ntransfer_output_files = count, never_made"
    (work / "errors").write_text("Why it failed")
    populate(work, {"trees": "ash\nelm\n", "job.sub": f"{lines}\nqueue 2 name in trees, missing\n"})
    typed = "echo './count.sh > count; echo done' | condor_submit -i job.sub"
    done = pool.run(*where, "sh", "-c", typed, cwd=work)
    assert "1 job(s) submitted" in done.stdout and done.stdout.endswith("\ndone\n")
    assert (work / "count").read_text() == "2\n"
    assert (work / "errors").read_text() == "Why it failed"


def test_with_no_file_it_says_why_it_waits_and_ctrl_c_removes_it(pool, work):
    with typed_in(pool, work, "condor_submit", "-interactive", "request_gpus=9") as terminal:
        terminal.expect("Ctrl-C removes it")
        job = re.search(rb"Job (\S+) is waiting.*GPU", terminal.shown)[1].decode()
        terminal.type("\x03")
        assert terminal.wait() == 130
    assert archived(pool, job, "JobStatus") == [REMOVED]


def test_a_shell_is_warned_and_then_ended_at_a_limit_with_its_files(pool, work):
    with typed_in(pool, work, *ELSEWHERE, "caraway", "shell") as terminal:
        job_of(terminal)
        save_a_file(terminal)
        with configured(pool, "INTERACTIVE_IDLE_TIME", 1):
            terminal.expect("is not being used, and ends in")
            terminal.expect("has ended: It was not used for 1 s")
        assert terminal.wait() == 125
        assert terminal.shown.count(b"has ended") == 1
    assert (work / "notes/a").read_text() == "kept\n"


@pytest.mark.parametrize(
    "command, words", [("condor_rm", "was removed"), ("condor_vacate_job", "was evicted")]
)
def test_a_job_that_is_stopped_keeps_its_files_and_does_not_start_again(pool, work, command, words):
    with typed_in(pool, work, *ELSEWHERE, "caraway", "shell") as terminal:
        job = job_of(terminal)
        save_a_file(terminal)
        pool.run(command, job)
        terminal.expect(words)
        assert terminal.wait() == 125
    assert ((work / "notes/a").read_text(), archived(pool, job, "NumJobStarts")) == ("kept\n", ["1"])


def test_a_held_job_starts_again_with_its_files_and_ends_if_nobody_comes(pool, work):
    with typed_in(pool, work, *ELSEWHERE, "caraway", "shell") as terminal:
        job = job_of(terminal)
        save_a_file(terminal)
        pool.run("condor_hold", job)
        assert terminal.wait() == 125
    reaches(pool, job, HELD)
    with configured(pool, "INTERACTIVE_ABANDON_TIME", 0.1):
        pool.run("condor_release", job)
        ending = archived(pool, job, "NumJobStarts", "InteractiveEndReason")
    assert ending == ["2", "No terminal was attached to it for 0 s."]
    pool.run("condor_transfer_data", job, cwd=work)
    assert (work / "notes/a").read_text() == "kept\n"


def test_condor_status_counts_the_room_once_however_many_jobs_run(pool, work):
    with (
        configured(pool, "INTERACTIVE_ROOM", "cpus=2, memory=1G"),
        typed_in(pool, work, "caraway", "shell") as terminal,
    ):
        job_of(terminal)
        shown = pool.run("condor_status").stdout
    assert "slot1_" in shown and shown.endswith("Kept for interactive jobs: 2 Cpus, 1,024 MB.\n")


def test_what_cannot_be_had_is_refused_before_anything_is_queued(pool, work):
    for words, cause in (
        (["-time", "90"], "such as 90m"),
        (["-time", "2d"], "at most 24 h"),
        (["-gpus", "all"], "takes a number"),
        (["ls"], "caraway run"),
    ):
        assert cause in pool.run("caraway", "shell", *words, cwd=work, check=False).stderr
    with configured(pool, "ENABLE_SSH_TO_JOB", "false"):
        assert "turned off" in pool.run("caraway", "shell", cwd=work, check=False).stderr
    assert pool.rows("condor_q", "-af", "ClusterId") == []


def test_run_gives_its_command_a_terminal_and_keeps_what_that_showed(pool, work):
    body = 'stty size; read -r name < /dev/tty; echo "Hello $name" >&2; seq 30000; exit 4'
    with typed_in(pool, work, "caraway", "run", "sh", "-c", body, size=(31, 99)) as terminal:
        terminal.expect("31 99")
        (job,) = pool.rows("condor_q", "-af", "ClusterId")
        terminal.type("Ada\n")
        terminal.expect("Hello Ada\r\n" + "".join(f"{n}\r\n" for n in range(1, 30001)))
        assert terminal.wait() == 4
    assert archived(pool, job, "ExitCode", "InteractiveJob") == ["4", "undefined"]
    assert pool.run("condor_tail", job).stdout.endswith("\n29999\n30000\n")


def test_each_run_gets_the_terminal_and_its_ctrl_c_and_closing_the_window_removes_the_job(pool, work):
    body = "trap 'echo caught-$((6 * 7))' INT; echo ready; for n in $(seq 60); do sleep 1; done"
    with typed_in(pool, work, "caraway", "run", "sh", "-c", body) as terminal:
        terminal.expect("ready")
        (job,) = pool.rows("condor_q", "-af", "ClusterId")
        pool.run("condor_vacate_job", "-fast", job)
        terminal.expect("has started again")
        terminal.expect("ready")
        terminal.type("\x03")
        terminal.expect("caught-42")
        terminal.process.send_signal(signal.SIGHUP)
        terminal.wait()
    assert archived(pool, job, "JobStatus") == [REMOVED]
