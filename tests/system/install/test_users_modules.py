"""A user's own modules, named like Caraway's or Python's, on PYTHONPATH and in the current folder."""

import os
import subprocess
import sys

import pytest

from benchmarks.pools import caraway, running
from benchmarks.pools.pool import clean_environment
from tests.support.commands import script

NAMES = "scheduler console caraway queue random logging json celery redis django psutil yaml celeryconfig"


@pytest.fixture
def users_folder(tmp_path):
    for name in NAMES.split():
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('the user has a {name}.py of their own')\n")
    return tmp_path


def test_the_script_starts_with_the_current_folder_on_pythonpath(users_folder):
    environment = clean_environment() | {"PYTHONPATH": os.pathsep}
    said = subprocess.check_output(
        [caraway.CARAWAY, "--version"], cwd=users_folder, env=environment, text=True
    )
    assert said.startswith("caraway ")


def test_a_pool_started_among_them_runs_jobs_which_get_the_users_pythonpath(
    kind, blank_home, users_folder, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(users_folder))
    wrapper = script(users_folder / "start", f'cd {users_folder} && exec {caraway.CARAWAY} "$@"')
    monkeypatch.setattr(caraway, "CARAWAY", str(wrapper))
    with running(kind, "", blank_home) as pool:
        assert pool.env["PYTHONPATH"] == str(users_folder)
        done = pool.run(
            "caraway", "run", sys.executable, "-c", "import scheduler", cwd=users_folder, check=False
        )
        assert done.stderr == "the user has a scheduler.py of their own\n"
        assert pool.rows("condor_history", "-af", "ExitCode") == ["1"]
        pool.check()
