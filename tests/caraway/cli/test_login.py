"""A user on another machine: no env.sh, and a host that is no access point."""

import dataclasses
import stat

import pytest

from benchmarks.pools.caraway import CARAWAY
from tests.support.commands import COMPLETED, reaches, script


@pytest.fixture
def laptop(pool, work):
    commands = work / ".local/share/caraway/bin"
    env = {"HOME": str(work), "PATH": f"{commands}:/usr/bin:/bin", "CARAWAY_ACCESS_POINT": "laptop"}
    return dataclasses.replace(pool, env=env)


def test_login_gives_commands_that_submit_and_fetch_until_logout(pool, laptop, work):
    assert "Signed in" in laptop.run(CARAWAY, "login", pool.url, stdin=f"\ufeff{pool.token}\r\n").stdout
    assert stat.S_IMODE((work / ".config/caraway/login.json").stat().st_mode) == 0o600
    script(work / "greet.sh", "echo hello")
    cluster = laptop.submit("executable = greet.sh\noutput = said\nqueue", work)
    reaches(laptop, cluster, COMPLETED)
    laptop.run("condor_transfer_data", cluster, cwd=work)
    assert (work / "said").read_text() == "hello\n"
    laptop.run("caraway", "logout")
    assert "caraway login" in laptop.run("condor_q", check=False).stderr


def test_a_wrong_token_is_not_saved(pool, laptop, work):
    done = laptop.run(CARAWAY, "login", pool.url, stdin="wrong\n", check=False)
    assert done.returncode == 1
    assert "token" in done.stderr
    assert not (work / ".config").exists()
