"""Inviting a person from the server's shell, with nothing but the pool's home to go by."""

import subprocess
import zipfile

import pytest
from playwright.sync_api import expect

from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.pool import clean_environment
from tests.browser.steps import click

pytestmark = pytest.mark.once("it is about the commands' options and the pages")


@pytest.fixture
def in_other_shell(pool, tmp_path):
    """Runs a server command with --home, in a shell that is set up for another pool."""
    other = {"CARAWAY_HOME": str(tmp_path / "other"), "CARAWAY_URL": "http://other.invalid"}

    def run(*arguments):
        command = [CARAWAY, *arguments, "--home", pool.home]
        return subprocess.check_output(command, env=clean_environment() | other, text=True)

    yield run
    assert not (tmp_path / "other").exists()


def test_an_invitation_says_that_jobs_need_a_unix_account(in_other_shell, open_as, pool):
    printed = in_other_shell("invite", "newcomer")
    assert "Unix account" in printed
    link = printed.split()[-1]
    assert link.startswith(pool.url)
    page = open_as(None)
    page.goto(link)
    expect(page.locator("#unix-account")).to_contain_text("An admin sets the Unix account")
    for field in page.locator("input[type=password]").all():
        field.fill("ice cores 77")
    click(page, "Save and sign in")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")


@pytest.mark.config("NUM_CPUS = 1")  # the shared pool's spool has all that earlier tests left
def test_a_backup_is_of_the_pool_that_home_names(in_other_shell, pool, tmp_path):
    in_other_shell("backup", tmp_path / "pool.zip")
    with zipfile.ZipFile(tmp_path / "pool.zip") as backup:
        assert backup.read("secrets/secret-key") == (pool.home / "data/secret-key").read_bytes()
