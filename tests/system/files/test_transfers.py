"""Files between machines in different FileSystemDomains, and what a job's account may touch."""

import dataclasses
import json
import os
import random
import subprocess
from contextlib import closing

import pytest

from benchmarks.pools import running, until
from benchmarks.pools.link import Link
from tests.support.commands import COMPLETED, HELD, HOLD, archived, lines_of, populate, reaches, read, script
from tests.support.rest_calls import call

pytestmark = pytest.mark.long

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts and mount disks")

FAR = 'requirements = TARGET.Machine == "far"'
NEAR = 'requirements = TARGET.Machine != "far" && TARGET.Machine != "cramped"'
EITHER_WAY = pytest.mark.parametrize("place", [NEAR, FAR], ids=["copied directly", "through the server"])


@pytest.fixture(scope="module")
def site(kind, blank_home):
    with running(kind, "NUM_CPUS = 4", blank_home) as pool, closing(Link(pool.url)) as link:
        pool.add_agent("far", "--url", link.url)
        yield pool, link


@pytest.fixture
def pool(site):
    yield site[0]
    site[0].run("condor_rm", "-all", "-constraint", "true", check=False)
    site[0].check()


@pytest.fixture(scope="module")
def user(site):
    """The pool as someone sees it whose jobs run as `nobody`."""
    code = (
        "from scheduler.models import Token, User;"
        "user = User.objects.create_user('nora', unix_account='nobody');"
        "print(Token.objects.issue(user=user, name='test')[1])"
    )
    token = site[0].manage("shell", "-c", code).split()[-1]
    return dataclasses.replace(site[0], env=site[0].env | {"CARAWAY_TOKEN": token})


def start(pool, work, body, *lines, count=1, flags=()):
    script(work / "job.sh", body)
    head = ["executable = job.sh", "should_transfer_files = YES", "output = out", "error = err", "log = log"]
    return pool.submit("\n".join([*head, *lines, f"queue {count}"]), work, *flags)


def finish(pool, work, *arguments, **options):
    cluster = start(pool, work, *arguments, **options)
    pool.run("condor_wait", "-wait", 90, work / "log")
    return cluster


def hold(pool, cluster):
    reaches(pool, cluster, HELD)
    reason, code, subcode = read(pool, cluster, *HOLD)
    return reason, int(code), int(subcode)


def test_folders_programs_and_remaps_go_there_and_back(pool, work):
    populate(work, {"in/deep/words": "quiet\n"})
    script(work / "in/shout", "tr a-z A-Z")
    body = "mkdir -p made/sub; in/shout < in/deep/words > made/sub/loud; cp in/shout tool; pwd"
    lines = ["transfer_input_files = in/deep/words, in/shout", "preserve_relative_paths = true"]
    lines += ["transfer_output_files = made/sub/loud, tool", 'transfer_output_remaps = "tool = bin/copy"']
    finish(pool, work, body, FAR, *lines)
    assert lines_of(work / "made/sub/loud") == ["QUIET"]
    assert os.access(work / "bin/copy", os.X_OK)
    (scratch,) = lines_of(work / "out")
    until(lambda: not os.path.exists(scratch))


def test_an_input_that_a_cluster_shares_crosses_the_network_once(site, pool, work):
    size, link = 4 << 20, site[1]
    (work / "shared").write_bytes(random.Random(1).randbytes(size))
    before = link.bytes_from_server
    body = f"cmp shared {work}/shared; same=$?; echo spoilt >> shared; exit $same"
    cluster = finish(
        pool, work, body, FAR, "transfer_input_files = shared", 'transfer_output_files = ""', count=10
    )
    assert size < link.bytes_from_server - before < 1.5 * size
    until(lambda: pool.rows("condor_history", cluster, "-af", "ExitCode") == ["0"] * 10)


def test_a_transfer_that_the_network_cuts_is_made_again_and_lands_whole(site, pool, work):
    size, link = 64 << 20, site[1]
    (work / "big").write_bytes(random.Random(2).randbytes(size))
    before = link.bytes_from_server
    link.resets_at = before + size // 2
    cluster = start(pool, work, "cp big copy", FAR, "transfer_input_files = big")
    assert archived(pool, cluster, "ExitCode", "NumJobStarts") == ["0", "1"]
    assert link.bytes_from_server - before >= 1.5 * size
    assert (work / "copy").read_bytes() == (work / "big").read_bytes()


@EITHER_WAY
def test_a_crash_before_an_output_is_named_as_the_cause_and_its_error_comes_back(pool, work, place):
    body = "touch partial; echo 'no catalogue' >&2; exit 7"
    reason, code, _ = hold(pool, start(pool, work, body, place, "transfer_output_files = summary, partial"))
    assert "exited with code 7 before it had made its output 'summary'" in reason
    assert (code, lines_of(work / "err"), (work / "partial").exists()) == (12, ["no catalogue"], True)


def test_a_missing_input_is_blamed_on_the_access_point(pool, work):
    populate(work, {"gone": ""})
    cluster = start(pool, work, "true", FAR, "transfer_input_files = gone", "hold = true")
    (work / "gone").unlink()
    pool.run("condor_release", cluster)
    reason, *codes = hold(pool, cluster)
    assert f"at the access point: cannot read '{work}/gone'" in reason
    assert codes == [13, 2]


@EITHER_WAY
def test_a_full_disk_under_one_output_holds_the_job_and_no_output_lands(pool, work, place):
    populate(work, {"a": "old\n"})
    cluster = start(pool, work, "echo new | tee a b", place, 'transfer_output_remaps = "b = /dev/full"')
    reason, *codes = hold(pool, cluster)
    assert "No space left" in reason
    assert (codes, lines_of(work / "a"), lines_of(work / "out")) == ([12, 28], ["old"], ["new"])
    assert not list(work.glob(".*"))


@EITHER_WAY
def test_outputs_that_cannot_be_written_are_delivered_on_release_without_a_new_run(pool, work, place):
    (work / "result").mkdir()
    too_quick = "on_exit_hold = time() - JobCurrentStartDate < 1"
    body = f"echo ran >> {work}/runs; echo 42 | tee result; sleep 1; exit 3"
    cluster = start(pool, work, body, place, too_quick)
    assert hold(pool, cluster)[1:] == (12, 21)
    pool.run("condor_release", cluster)
    assert "without a new run" in hold(pool, cluster)[0]
    (work / "result").rmdir()
    (work / "out").unlink()
    pool.run("condor_release", cluster)
    ending = archived(pool, cluster, "ExitCode", "NumJobStarts", "NumHolds", "UndeliveredRun")
    assert ending == ["3", "1", "2", "undefined"]
    assert [lines_of(work / name) for name in ("result", "out", "runs")] == [["42"], ["42"], ["ran"]]


def test_a_job_whose_arguments_change_runs_again_though_its_outputs_were_kept(pool, work):
    (work / "result").mkdir()
    cluster = start(pool, work, 'echo "$1" > result', FAR, "arguments = first")
    hold(pool, cluster)
    (work / "result").rmdir()
    pool.run("condor_qedit", cluster, "Args", '"second"')
    pool.run("condor_release", cluster)
    assert archived(pool, cluster, "NumJobStarts") == ["2"]
    assert lines_of(work / "result") == ["second"]


@as_root
def test_a_full_scratch_disk_holds_the_job_and_the_machine_offers_room_once_there_is_some(pool, work):
    disk = pool.scratch()
    mounting = ("unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=4m none {disk} && exec "$@"', "sh")
    agent = pool.add_agent("cramped", "--scratch", disk, through=mounting)
    (work / "big").write_bytes(bytes(5 << 20))
    lines = ['requirements = TARGET.Machine == "cramped"', "transfer_input_files = big", "request_disk = 1"]
    reason, *codes = hold(pool, start(pool, work, "true", *lines))
    assert "at execution point cramped: cannot write 'big': No space left" in reason
    assert codes == [13, 28]
    pool.run("nsenter", "--mount", "--target", agent.pid, "mount", "-o", "remount,size=64m", disk)
    until(
        lambda: pool.rows(
            "condor_status", "-constraint", 'Machine == "cramped" && Disk > 60000', "-af", "Name"
        )
    )
    agent.stop()


@pytest.mark.parametrize("flags", [(), ("-spool",)], ids=["to the access point", "to the spool"])
def test_output_is_followed_live_from_another_machine_to_the_jobs_end(pool, work, flags):
    body = f"echo first; until test -e {work}/gate; do sleep 0.1; done; echo second"
    cluster = start(pool, work, body, FAR, flags=flags)
    command = ["condor_tail", "-follow", f"{cluster}.0"]
    followed = work / "followed"
    with followed.open("w") as file, subprocess.Popen(command, env=pool.env, stdout=file) as tail:
        try:
            until(lambda: pool.run("condor_tail", f"{cluster}.0", check=False).stdout == "first\n")
            until(lambda: followed.read_text() == "first\n")
            (work / "gate").touch()
            assert (tail.wait(60), followed.read_text()) == (0, "first\nsecond\n")
        finally:
            tail.kill()


def test_a_spooled_jobs_log_comes_with_its_outputs_and_only_once(pool, work):
    cluster = start(pool, work, "echo made > result", FAR, flags=["-spool"])
    reaches(pool, cluster, COMPLETED)
    for _ in range(2):
        pool.run("condor_transfer_data", f"{cluster}.0")
    numbers = [line[:3] for line in lines_of(work / "log") if line[:1].isdigit() and line[:3] != "006"]
    assert (numbers, lines_of(work / "result")) == (
        ["000", "013", "040", "040", "001", "040", "040", "005"],
        ["made"],
    )


@as_root
def test_an_admin_who_fetches_a_users_outputs_does_not_write_where_the_user_says(pool, user, work):
    own = pool.scratch()
    remap = f'transfer_output_remaps = "result = {own}/planted"'
    cluster = start(user, work, "echo made > result", FAR, remap, flags=["-spool"])
    reaches(user, cluster, COMPLETED)
    users_files = {path: path.read_bytes() for path in work.iterdir()}
    pool.run("condor_transfer_data", f"{cluster}.0", cwd=own)
    assert os.listdir(own) == [f"{cluster}.0"]
    assert {path: path.read_bytes() for path in work.iterdir()} == users_files
    assert lines_of(own / f"{cluster}.0/result") == ["made"]


def test_streamed_output_grows_at_the_access_point(pool, work):
    body = f"echo first; until test -e {work}/gate; do sleep 0.1; done; echo second"
    cluster = start(pool, work, body, FAR, "stream_output = true")
    until(lambda: lines_of(work / "out") == ["first"])
    (work / "gate").touch()
    archived(pool, cluster, "ExitCode")
    assert lines_of(work / "out") == ["first", "second"]


def test_an_evicted_run_hands_its_work_to_the_next(pool, work):
    body = f"test -e saved && exec cat saved; echo halfway > saved; touch {work}/begun; exec sleep 600"
    cluster = start(pool, work, body, FAR, "when_to_transfer_output = ON_EXIT_OR_EVICT")
    until((work / "begun").exists)
    pool.run("condor_vacate_job", cluster)
    archived(pool, cluster, "ExitCode")
    assert lines_of(work / "out") == ["halfway"]


@as_root
@EITHER_WAY
@pytest.mark.parametrize(("body", "line", "expected"), [
    pytest.param("cp secret stolen", "transfer_input_files = {vault}/secret", 13, id="input by name"),
    pytest.param("cp link stolen", "transfer_input_files = link", 13, id="input by link"),
    pytest.param("ln -s {vault}/secret stolen", "transfer_output_files = stolen", 12, id="output by link"),
    pytest.param("true", "transfer_output_files = {vault}/secret", 12, id="output by name"),
    pytest.param("echo x > a", 'transfer_output_remaps = "a = {vault}/secret"', 12, id="remap"),
    pytest.param("echo x > link", "", 12, id="landing on a link"),
])  # fmt: skip
def test_no_name_link_or_remap_reaches_what_the_account_may_not(user, work, place, body, line, expected):
    vault = user.scratch()
    populate(vault, {"secret": "root's own\n"})
    vault.chmod(0o700)
    (work / "link").symlink_to(vault / "secret")
    cluster = start(user, work, body.format(vault=vault), place, line.format(vault=vault), "log = /dev/null")
    assert hold(user, cluster)[1] == expected
    assert [(path.name, path.read_text()) for path in vault.iterdir()] == [("secret", "root's own\n")]
    assert not {"stolen", "secret"} & set(os.listdir(work))


@as_root
def test_output_cannot_be_followed_through_a_link_to_what_the_account_may_not_read(user, work):
    secret = user.home / "env.sh"
    body = f"ln -sf {secret} _condor_stdout; touch {work}/begun; exec sleep 600"
    cluster = start(user, work, body, FAR, "log = /dev/null")
    until((work / "begun").exists)
    answer = until(lambda: (done := user.run("condor_tail", f"{cluster}.0", check=False)).returncode and done)
    assert (answer.stdout, "Permission denied" in answer.stderr) == ("", True)


@as_root
@pytest.mark.once("it is about the agent's rights")
def test_a_running_jobs_folder_is_read_as_its_account(user, work):
    body = f"echo a > open; echo b > shut; chmod 0 shut; touch {work}/begun; exec sleep 600"
    folder = f"/jobs/{start(user, work, body, FAR, 'log = /dev/null')}.0/folder"
    until(lambda: (work / "begun").exists() and call(user, "GET", folder).ok)
    assert {"open", "shut"} <= {entry["name"] for entry in call(user, "GET", folder).json()["entries"]}
    assert call(user, "GET", f"{folder}/open").text == "a\n"
    assert "Permission denied" in call(user, "GET", f"{folder}/shut").json()["error"]


@as_root
def test_a_job_cannot_read_tokens_the_servers_data_or_another_accounts_scratch(pool, user, work):
    neighbour = pool.scratch()
    start(pool, neighbour, f"echo mine > note; pwd > {neighbour}/place; exec sleep 600", FAR)
    (other_scratch,) = until(lambda: lines_of(neighbour / "place"))
    agent = pool.home.parent / "far"
    pid = (agent / "agent.pid").read_text().strip()
    data = next(path for path in (pool.home / "data").iterdir() if path.is_file())
    private = [agent / "connection.json", pool.home / "env.sh", data, f"{other_scratch}/note"]
    private += [f"/proc/{pid}/environ", f"/proc/{pid}/fd"]
    assert all(map(os.path.exists, private))
    body = f"""id -un; for path in {" ".join(map(str, private))}; do test -r $path && echo $path; done
        ls /proc/self/fd | xargs; (env; cat /proc/{pid}/cmdline /proc/$PPID/cmdline) > seen"""
    archived(user, start(user, work, body, FAR, "log = /dev/null"), "ExitCode")
    assert lines_of(work / "out") == ["nobody", "0 1 2 3"]  # 3 is the folder that ls is reading
    token = json.loads((agent / "connection.json").read_text())["token"]
    assert token not in (work / "seen").read_text()
    assert (work / "seen").owner() == "nobody"


@pytest.mark.parametrize("lines", [["stream_output = true"], ["stream_error = true"], ["error = ./out"]])
def test_two_streams_that_name_one_file_both_reach_it(pool, work, lines):
    finish(pool, work, "echo one; echo two >&2", NEAR, "error = out", *lines)
    assert lines_of(work / "out") == ["one", "two"]


def test_a_job_has_its_own_scratch_folder_though_it_copies_the_environment_of_another(pool, work):
    finish(
        pool,
        work,
        'test "$_CONDOR_SCRATCH_DIR" = "$PWD" && echo own',
        "environment = _CONDOR_SCRATCH_DIR=/other",
    )
    assert lines_of(work / "out") == ["own"]


def test_a_file_that_a_job_names_stdout_does_not_hide_behind_the_stream(pool):
    text = "shell = echo made > stdout; echo hi\nqueue"
    receipt = pool.api("POST", "/submissions", {"description": text})[1]
    archived(pool, receipt["cluster"], "ExitCode")
    listed = pool.api("GET", f"/jobs/{receipt['cluster']}.0/files")[1]["files"]
    assert {it["name"]: it["size"] for it in listed} == {"stdout": 5, "_condor_stdout": 3, "stderr": 0}


@EITHER_WAY
def test_a_retry_appends_to_a_streamed_output_that_is_not_to_be_erased(pool, work, place):
    lines = ("stream_output = true", "erase_output_and_error_on_restart = false", "max_retries = 2")
    finish(pool, work, "echo run; exit 1", place, *lines)
    assert lines_of(work / "out") == ["run"] * 3
