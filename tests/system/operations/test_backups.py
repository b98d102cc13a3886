"""Backups of a running pool, restored on the other stack."""

import os
import sqlite3
import time
import zipfile
from contextlib import ExitStack

import pytest

from benchmarks.pools import running, until
from benchmarks.pools.caraway import CARAWAY, caraway_pool
from tests.support.commands import HELD_JOB, RUNNING, archived, lines_of, reaches, read, submit

pytestmark = [pytest.mark.long, pytest.mark.once("its pool moves to the full stack and back")]


ODD_NAME = os.fsdecode(b"r\xe9sultat 100%.txt")
STORY = ("ClusterId", "ProcId", "JobStatus", "ExitCode", "QDate", "Note", "HoldReason")


def restore(pool, file, home, *flags):
    return pool.run(CARAWAY, "restore", file, "--home", home, *flags, check=False)


def spool_of(home):
    paths = (home / "data/spool").glob("[uo]*/**/*")
    return {it.relative_to(home): (it.stat().st_mode, it.read_bytes()) for it in paths if it.is_file()}


def leave_a_file_in_the_spool(pool):
    text = "executable = /bin/cp\narguments = /bin/true result\nqueue"
    cluster = pool.api("POST", "/submissions", {"name": "copy", "description": text})[1]["cluster"]
    assert archived(pool, f"{cluster}.0", "ExitCode") == ["0"]
    return cluster


def save_a_template_with_a_file(pool):
    upload = pool.api("POST", "/uploads")[1]["id"]
    pool.api("PUT", f"/uploads/{upload}/files/seed", 42)
    return pool.api("POST", "/templates", {"name": "daily", "fields": {}, "upload": upload})[1]["id"]


def test_a_running_pool_moves_to_the_full_stack_and_back(kind, blank_home):
    with ExitStack() as closing:
        pool = closing.enter_context(running(kind, like=blank_home))
        top, work = pool.home.parent, pool.scratch()
        made = leave_a_file_in_the_spool(pool)
        template = save_a_template_with_a_file(pool)
        (next(pool.home.glob("data/spool/outputs/*/*/files")) / ODD_NAME).write_bytes(b"\0\xff")
        held = pool.submit(f'{HELD_JOB}+Note = "naïve \\"q\\"\t\\\\ x"\nqueue 3', work)
        going = submit(pool, work, "echo >> starts; sleep 600")
        story = pool.rows("condor_history", "-af", *STORY) + pool.rows("condor_q", held, "-af", *STORY)
        spooled, token = spool_of(pool.home), pool.token

        for moves, stack in enumerate(("caraway-full", "caraway"), 1):
            until(lambda moves=moves: len(lines_of(work / "starts")) == moves)
            reaches(pool, f"{going}.0", RUNNING)
            pool.manage("backup", file := top / "backup.zip")
            assert file.stat().st_mode & 0o777 == 0o600
            pool.stop()
            done = restore(pool, file, top / stack, *["--full"] * (stack == "caraway-full"))
            assert done.returncode == 0, done.stderr
            pool = closing.enter_context(caraway_pool(stack, top / stack, top / "pool.conf"))

            assert pool.token == token
            until(lambda pool=pool: read(pool, f"{going}.0", "HoldReasonCode") == ["900"])
            assert len(lines_of(work / "starts")) == moves
            assert pool.manage("take-over", "--release") == "This is the pool now.\n"
            assert pool.rows("condor_history", made, "-af", *STORY) == story[:1]
            assert pool.rows("condor_q", held, "-af", *STORY) == story[1:]
            assert spool_of(pool.home).items() >= spooled.items()
            assert pool.api("GET", f"/jobs/{made}.0/files")[0] == 200
            assert pool.api("GET", f"/templates/{template}")[1]["files"] == {"seed": 2}
            new = submit(pool, work, "true")
            assert archived(pool, f"{new}.0", "ExitCode") == ["0"]
            assert new > going + moves * 10_000
            assert int(pool.api("GET", "/events?cursor=now")[1]["next"]) > moves * 10**9
            pool.check()


@pytest.fixture(scope="module")
def stopped(kind, blank_home):
    with running(kind, like=blank_home) as pool:
        work = pool.scratch()
        leave_a_file_in_the_spool(pool)
        pool.manage("backup", work / "backup.zip")
        assert "already running" in restore(pool, work / "backup.zip", pool.home).stderr
        pool.stop()
        yield pool, work / "backup.zip"


def test_restore_never_overwrites_a_pool(stopped):
    pool, file = stopped
    before = spool_of(pool.home)
    done = restore(pool, file, pool.home)
    assert (done.returncode, "already a pool here" in done.stderr) == (1, True)
    assert spool_of(pool.home) == before != {}


def test_a_damaged_backup_is_refused_and_leaves_room_for_a_sound_one(stopped, tmp_path):
    pool, file = stopped
    (tmp_path / "cut").write_bytes(file.read_bytes()[:-100])
    with zipfile.ZipFile(file) as whole, zipfile.ZipFile(tmp_path / "partial", "w") as partial:
        for entry in whole.infolist():
            if entry.filename != "tables/scheduler_run":
                partial.writestr(entry, whole.read(entry))

    for name in ("cut", "partial"):
        done = restore(pool, tmp_path / name, tmp_path / "home")
        assert (done.returncode, "not a whole backup" in done.stderr) == (1, True), done.stderr

    assert restore(pool, file, tmp_path / "home").returncode == 0


def test_a_key_from_the_environment_is_kept_and_no_other_is_taken_for_it(stopped, tmp_path):
    pool, file, home = stopped[0], tmp_path / "backup.zip", tmp_path / "home"
    pool.run("env", f"CARAWAY_HOME={pool.home}", "CARAWAY_SECRET_KEY=$old", CARAWAY, "backup", file)
    done = pool.run("env", "CARAWAY_SECRET_KEY=new", CARAWAY, "restore", file, "--home", home, check=False)
    assert (done.returncode, "not the key of the backup" in done.stderr) == (1, True), done.stderr
    assert restore(pool, file, home).returncode == 0
    assert (home / "data/secret-key").read_text() == "$old"


def test_restore_refuses_a_database_that_a_server_is_using(stopped, tmp_path):
    pool, file = stopped
    (tmp_path / "data").mkdir()
    with sqlite3.connect(tmp_path / "data/caraway.sqlite3") as database:
        row = f"SELECT '7@head' AS name, {time.time() + 600} AS seen_at"
        database.execute(f"CREATE TABLE scheduler_serverprocess AS {row}")
    done = restore(pool, file, tmp_path)
    assert (done.returncode, "7@head, is using this database" in done.stderr) == (1, True), done.stderr


def test_a_backup_that_fails_keeps_the_last_one(stopped, tmp_path):
    pool, file = stopped
    before = file.read_bytes()
    done = pool.run("env", f"CARAWAY_HOME={tmp_path}", CARAWAY, "backup", file, check=False)
    assert (done.returncode, "no pool here" in done.stderr) == (1, True), done.stderr
    unmounted = f"CARAWAY_HOME={pool.home}", f"CARAWAY_SPOOL={tmp_path}"
    done = pool.run("env", *unmounted, CARAWAY, "backup", file, check=False)
    assert (done.returncode, "outputs is missing" in done.stderr) == (1, True), done.stderr
    assert file.read_bytes() == before
