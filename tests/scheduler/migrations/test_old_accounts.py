"""What becomes of the accounts, usage and secrets that release 0.1.0 stored."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.database


@pytest.fixture(scope="module")
def migrated():
    """In a process of its own, which has a database of its own."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.scheduler.migrations.old_accounts"],
        env=os.environ | {"DJANGO_SETTINGS_MODULE": "tests.settings"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_stored_name_becomes_a_group_and_a_user(migrated):
    found = {name: (*asked, *migrated["runs"][name]) for name, asked in migrated["auto_clusters"].items()}
    assert found == {  # as its jobs ask, and then as its runs are charged
        "ada": ("", "ada", "", "ada"),
        "made-up.ada": ("made-up", "ada", "", "ada"),
        "deleted.ada": ("deleted", "ada", "", "ada"),
        "nice-user.ada": ("nice-user", "ada", "nice-user", "ada"),
        "ocean.ada": ("ocean", "ada", "ocean", "ada"),
        "OCEAN.ada": ("OCEAN", "ada", "ocean", "ada"),
        "ocean": ("ocean", "ada", "ocean", "ada"),
        "ocean.eve": ("", "ocean.eve", "", "ocean.eve"),
        "john.smith": ("john", "smith", "", "smith"),
        "ocean.guest": ("ocean", "guest", "ocean", "guest"),
        "tides.olga": ("tides", "olga", "", "tides.olga"),
    }


def test_usage_under_made_up_names_goes_to_its_user_and_none_is_lost(migrated):
    hours = {("nice-user", "ada"): 1, ("ocean", "ada"): 3, ("ocean", "guest"): 1}
    hours |= {("", "ocean.eve"): 1, ("", "smith"): 1, ("", "tides.olga"): 1}
    priorities = {(group, user): (real, used / 3600) for group, user, real, used in migrated["priorities"]}
    assert priorities == {name: (0.5 + 2 * each, each) for name, each in (hours | {("", "ada"): 3}).items()}
    reported = {(group, user): used / 3600 for group, user, used in migrated["usage"]}
    assert reported == hours | {("", "ada"): 2, ("deleted", "ada"): 1}


def test_the_id_of_a_pruned_run_is_not_given_out_again(migrated):
    """An agent that remembers the id would take the upgraded database for an older copy."""
    assert migrated["last_run"] == migrated["pruned_run"]


def test_only_accounts_that_came_by_the_proxy_are_linked(migrated):
    assert migrated["linked"] == {name: name for name in ("by-proxy", "admin-by-proxy")}


def test_enabling_a_user_who_was_disabled_before_the_upgrade_revives_nothing(migrated):
    assert (migrated["tokens"], migrated["signed_out"]) == (["active"], ["disabled"])


def test_the_environments_of_pruned_jobs_go_at_once_and_other_copied_ones_when_they_expire(migrated):
    copied = '"PATH=/bin TOKEN=hunter2"'
    assert migrated["environments"][:4] == [
        [None, ""],
        [None, ""],
        [copied, ""],
        [copied, "getenv = true\nqueue"],
    ]
    assert migrated["expired"] == [None, None, '""', '""', '"THREADS=4"']


def test_an_erased_secret_is_in_none_of_sqlites_files(migrated):
    assert migrated["files_with_secret"] == []
