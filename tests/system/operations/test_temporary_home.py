"""A pool whose home is among temporary files."""

import os
import shutil
import subprocess

import pytest


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="systemd is not installed")
def test_systemd_tmpfiles_ages_nothing_out_of_a_running_pools_home(pool, work):
    kept, aged = pool.home / "long-untouched", work / "long-untouched"
    for path in (kept, aged):
        path.touch()
        os.utime(path, (86400, 86400))
    rule = f"d {pool.home.parent} - - - mM:1000w"
    subprocess.run(["systemd-tmpfiles", "--clean", "-"], input=rule, text=True, check=True)
    assert (kept.exists(), aged.exists()) == (True, False)
