"""environment_file on a real pool, with real uv and micromamba."""

import shutil

import pytest

from benchmarks.pools import running, until
from tests.support import packages
from tests.support.app_jobs import files_after, start_app
from tests.support.commands import HELD, archived, lines_of, reaches, read, script, statuses
from tests.support.manual import all_blocks, follow
from tests.support.rest_calls import latest_submission

pytestmark = pytest.mark.once("builds are the agent's work")
PRINT = "import greeting; print(greeting.WORDS)"


@pytest.fixture(scope="module")
def site(kind, blank_home):
    with running(kind, "NUM_CPUS = 50\nMEMORY = 12000", blank_home) as pool:
        yield pool


@pytest.fixture
def pool(site):
    yield site
    site.run("condor_rm", "-all", check=False)
    site.check()


def submit(pool, work, *lines, file="requirements.txt", count=1, flags=()):
    head = [f"environment_file = {file}", "output = out.$(Process)", "error = err.$(Process)"]
    return pool.submit("\n".join([*head, *lines, f"queue {count}"]), work, *flags)


def output_of(pool, work, cluster):
    until(lambda: statuses(pool, cluster) in ([], [HELD]), every=0.1)
    assert read(pool, cluster, "HoldReason") == []
    assert archived(pool, cluster, "ExitCode") == ["0"], lines_of(work / "err.0")
    return lines_of(work / "out.0")


def test_fifty_jobs_wait_for_one_build_and_other_jobs_do_not_wait(pool, work):
    gate = f"os.system('timeout 90 sh -c \"until [ -e {work}/go ]; do sleep 0.1; done\"')"
    packages.project(work / "source", f"print(1, file=open('{work}/builds', 'a')); {gate}")
    (work / "requirements.txt").write_text("-e ./source\n")
    cluster = submit(pool, work, "executable = greeting", count=49)
    other = submit(pool, work, "executable = python", "arguments = -V", "output = version", "hold = true")
    until(lambda: "Building its environment" in pool.page(f"/jobs/{cluster}.48"))
    assert pool.run("caraway", "run", "echo", "free", cwd=work).stdout == "free\n"
    pool.run("condor_release", other)
    (work / "go").touch()
    until(lambda: not statuses(pool, cluster) + statuses(pool, other), 90)
    assert [lines_of(work / f"out.{number}") for number in range(49)] == [["hello"]] * 49
    assert lines_of(work / "version")[0].startswith("Python 3")
    assert lines_of(work / "builds") == ["1"]
    assert "requirements.txt" in pool.page(f"/jobs/{cluster}.0")


@pytest.mark.parametrize("transfer", ["NO", "YES"])
def test_the_files_that_it_names_go_with_it_and_a_change_to_one_gives_a_new_environment(pool, work, transfer):
    (work / "envs").mkdir()
    (work / "envs/gpu.txt").write_text("-r ../base.txt\r\n-c limits.txt\r\n", encoding="utf-16")
    (work / "base.txt").write_text("--no-index --find-links wheels\ngreeting\n")
    packages.wheel(work / "wheels", version="1.0", words="one")
    packages.wheel(work / "wheels", version="2.0", words="two")
    (work / "job").write_text(f"#!/usr/bin/env python\n{PRINT}\n")
    (work / "job").chmod(0o755)
    lines = ["executable = job", f"should_transfer_files = {transfer}", "getenv = true"]
    for limit, words in (("<2", "one"), ("<3", "two")):
        (work / "envs/limits.txt").write_text(f"greeting{limit}\n")
        assert output_of(pool, work, submit(pool, work, *lines, file="envs/gpu.txt")) == [words]
    assert not (work / "_condor_environment").exists()


def test_a_failed_build_holds_its_jobs_with_the_end_of_its_log_and_a_release_tries_again(pool, work):
    packages.project(work / "source", f"os.path.exists('{work}/fixed') or sys.exit('no compiler here')")
    (work / "requirements.txt").write_text("./source\n")
    cluster = submit(pool, work, "executable = greeting", count=3)
    until(lambda: statuses(pool, cluster) == [HELD] * 3)
    code, reason = read(pool, f"{cluster}.2", "HoldReasonCode", "HoldReason")
    assert code == "910"
    assert "Cannot build the environment of 'requirements.txt'" in reason
    assert "no compiler here" in reason
    (work / "fixed").touch()
    pool.run("condor_release", cluster)
    until(lambda: not statuses(pool, cluster))
    assert lines_of(work / "out.2") == ["hello"]


@pytest.mark.parametrize("flags", [[], ["-send", "train.py"]])
def test_caraway_run_finds_its_command_in_the_environment(pool, work, flags):
    (work / "requirements.txt").write_text(f"wheels/{packages.wheel(work / 'wheels').name}\n")
    (work / "train.py").write_text(PRINT)
    for command in (["python", "train.py"], ["greeting"]):
        done = pool.run("caraway", "run", "-env", "requirements.txt", *flags, *command, cwd=work)
        assert done.stdout == "hello\n"
    in_shell = pool.run("caraway", "shell", "-env", "requirements.txt", *flags, cwd=work, stdin="greeting\n")
    assert in_shell.stdout == "hello\n"
    assert {path.name for path in work.iterdir()} == {"requirements.txt", "train.py", "wheels"}


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")
def test_a_conda_environment_is_activated_as_conda_would(pool, work):
    files = {
        "bin/where": "#!/bin/sh\necho PREFIX\n",
        "etc/conda/activate.d/data.sh": "export DATA=PREFIX/share",
    }
    packages.channel(work / "channel", tool=files)
    text = "name: lab\nchannels: [./channel]\ndependencies:\n  - tool=1.0\nvariables:\n  LEVEL: 3.10\n"
    (work / "environment.yml").write_text(text)
    script(work / "job.sh", 'where; echo "$CONDA_PREFIX"; echo "$DATA $LEVEL"')
    lines = ["executable = job.sh", "should_transfer_files = YES"]
    prefix, *rest = output_of(pool, work, submit(pool, work, *lines, file="environment.yml"))
    assert rest == [prefix, f"{prefix}/share 3.10"]

    (work / "environment.yml").write_text(text.replace("tool=1.0", "tool=9"))
    cluster = submit(pool, work, *lines, file="environment.yml")
    reaches(pool, cluster, HELD)
    assert "tool =9" in read(pool, cluster, "HoldReason")[0]


def test_a_spooled_job_is_rerun_with_its_environment_though_its_folder_is_gone(pool, work):
    (work / "requirements.txt").write_text(f"wheels/{packages.wheel(work / 'wheels').name}\n")
    arguments = "arguments = \"-c 'import greeting; exit(7)'\""
    cluster = submit(pool, work, "executable = python", arguments, flags=["-spool"])
    until(lambda: read(pool, cluster, "JobStatus", "ExitCode") == ["4", "7"])
    work.rename(work.with_suffix(".gone"))
    rerun = pool.api("POST", f"/submissions/{latest_submission(pool)}/rerun", {})[1]
    assert archived(pool, rerun["cluster"], "ExitCode") == ["7"]


def test_the_manuals_example_runs_from_the_index_that_the_job_names(pool, work, monkeypatch):
    wheel = packages.wheel(work / "index/humanize", "humanize", "4.12.3")
    wheel.with_name("index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    monkeypatch.setitem(pool.env, "PIP_INDEX_URL", (work / "index").as_uri())
    example = all_blocks("docs/reference/software.md")
    first = next(at for at, block in enumerate(example) if block.file == "requirements.txt")
    packages_file, submit_file, commands = example[first : first + 3]
    submit_file = submit_file._replace(text=f"getenv = PIP_INDEX_URL\n{submit_file.text}")
    follow([packages_file, submit_file, commands], pool, work)
    pool.run("condor_wait", "-wait", 60, "count.log", cwd=work)
    assert "return value 0" in (work / "count.log").read_text()


def test_an_app_has_the_packages_that_its_user_lists(pool, work):
    packages.wheel(work)
    label = start_app(pool, "terminal", packages=f"--no-index\r\n-f {work}\r\ngreeting", folder="new")
    assert pool.run("condor_ssh_to_job", label, "greeting | tee said").stdout.split() == ["hello"]
    assert files_after(pool, label, "end") == ["said", "terminal.log"]
