"""An admin's mistakes get one clear line, and spoil nothing."""

import os
import runpy
import subprocess

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command

from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.pool import clean_environment
from console import settings as module
from console.common.home import Home

FULL = {"DATABASE_URL": "postgresql:///caraway", "REDIS_URL": "redis://127.0.0.1/0"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "caraway"),
        ("REDIS_URL", "127.0.0.1:6379"),
        ("CARAWAY_REQUESTS_PER_MINUTE", "6,000"),
        ("CARAWAY_REQUESTS_PER_MINUTE", "-1"),
        ("CARAWAY_TIME_ZONE", "Paris"),
        ("CARAWAY_LOG_LEVEL", "loud"),
    ],
)
def test_a_faulty_setting_is_named(monkeypatch, tmp_path, name, value):
    for each in (FULL | {"CARAWAY_HOME": str(tmp_path), name: value}).items():
        monkeypatch.setenv(*each)
    with pytest.raises(ImproperlyConfigured, match=name):
        runpy.run_path(module.__file__)


@pytest.mark.parametrize(
    ("given", "words"), [({"DATABASE_URL": FULL["DATABASE_URL"]}, "Set both"), ({}, "Check CARAWAY_HOME")]
)
def test_a_command_that_finds_no_pool_says_so_without_a_traceback(tmp_path, given, words):
    environment = {name: it for name, it in os.environ.items() if name not in FULL}
    environment |= given | {"CARAWAY_HOME": str(tmp_path), "DJANGO_SETTINGS_MODULE": "console.settings"}
    done = subprocess.run([CARAWAY, "invite", "eve"], env=environment, capture_output=True, text=True)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert not list(tmp_path.rglob("*.sqlite3"))


@pytest.mark.parametrize("command", [["invite", "eve"], ["backup", "pool.zip"], ["doctor"]])
def test_a_command_says_how_to_start_a_stopped_full_pool(tmp_path, command):
    home = Home(tmp_path / "home")
    home.stack_file.write_text(
        f"DATABASE_URL=postgresql:///x?host={tmp_path}\nREDIS_URL=unix://{tmp_path}/x\n"
    )
    environment = clean_environment() | {"CARAWAY_HOME": str(home.path)}
    done = subprocess.run([CARAWAY, *command], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, "caraway up --full" in done.stdout + done.stderr) == (1, True), done
    assert "_URL" not in done.stdout + done.stderr


def test_a_backup_replaces_neither_the_pool_nor_what_is_not_a_file(settings, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, words in (
        (settings.HOME.private / "backup.zip", "holds the pool itself"),
        (tmp_path / "pipe", "Name a file"),
        (tmp_path / "missing/backup.zip", "There is no folder"),
    ):
        with pytest.raises(CommandError, match=words):
            call_command("backup", path)
