"""A reserved uid passes to another user with nothing of the last one's.

Each scenario runs in namespaces of its own, where the folders that every account may write to are empty.
"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from caraway.agent.runs import leftovers
from tests.support.paths import ROOT
from tests.support.real_agent import RealAgent

FIRST_UID = 61000
OPEN_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
WAITING = "touch /var/tmp/live; until test -e /var/tmp/gate; do sleep 0.02; done; rm /var/tmp/live"


async def job(agent, owner, script):
    ended = await agent.run("/bin/sh", "-ec", script, account=None, owner=owner, error="/run/errors")
    assert ended.exit_code == 0, (ended, Path("/run/errors").read_text())


async def appears(path):
    async with asyncio.timeout(60):
        while not os.path.exists(path):
            await asyncio.sleep(0.02)


async def files_and_ipc_objects_go_before_the_next_user_comes(agent, _):
    before = [os.listdir(folder) for folder in OPEN_FOLDERS]
    for folder in OPEN_FOLDERS:
        await job(agent, "ada", f"cd {folder}; umask 77; mkdir -p a/b; touch a/b/c ./-d; chmod 0 a/b a")
    await job(agent, "ada", "ipcmk -M 4096 -p 600; ipcmk -S 1 -p 600; ipcmk -Q -p 600; test -e /var/tmp/a")
    await job(agent, "bob", "! ipcs | grep 0x")
    assert [os.listdir(folder) for folder in OPEN_FOLDERS] == before


async def a_file_in_somebody_elses_folder_is_kept_but_shut_to_the_next_user(agent, _):
    subprocess.run(["install", "-d", "-m", "777", "/var/tmp/project/results"], check=True)
    await job(agent, "ada", "cd /var/tmp/project/results; umask 77; echo 42 > out; ln -s /run/errors link")
    await job(agent, "ada", "ln -s /var/tmp/project/results /var/tmp/link")
    await job(agent, "bob", "! cat /var/tmp/project/results/out")
    assert Path("/var/tmp/project/results/out").read_text() == "42\n"
    assert os.stat("/run/errors").st_uid == 0


async def one_users_jobs_cost_no_search(agent, _):
    await job(agent, "ada", "true")
    with patch.object(leftovers, "clear") as clear:
        await job(agent, "ada", "true")
    assert not clear.called


async def two_agents_never_share_a_uid_at_once(agent, other):
    first = asyncio.create_task(job(agent, "ada", f"umask 77; {WAITING}"))
    await appears("/var/tmp/live")
    await job(other, "bob", "test -e /var/tmp/live; ! cat /var/tmp/live")
    Path("/var/tmp/gate").touch()
    await first


async def a_namesake_in_another_pool_is_another_user(agent, other):
    await job(agent, "ada", "touch /var/tmp/note")
    await job(other, "ada", "test ! -e /var/tmp/note")


async def a_uid_that_still_has_a_process_is_left_alone(agent, _):
    with subprocess.Popen(["/bin/sh", "-ec", WAITING], user=FIRST_UID + 1) as stray:
        try:
            await appears("/var/tmp/live")
            await job(agent, "bob", f"test -e /var/tmp/live; test $(id -u) = {FIRST_UID + 2}")
        finally:
            Path("/var/tmp/gate").touch()
    assert stray.returncode == 0


SCENARIOS = [
    files_and_ipc_objects_go_before_the_next_user_comes,
    a_file_in_somebody_elses_folder_is_kept_but_shut_to_the_next_user,
    one_users_jobs_cost_no_search,
    two_agents_never_share_a_uid_at_once,
    a_namesake_in_another_pool_is_another_user,
    a_uid_that_still_has_a_process_is_left_alone,
]


def empty_the_open_folders():
    """The checkout and its Python may be under one of them, and stay."""
    needed = {path: os.open(path, os.O_PATH) for path in (ROOT, Path(sys.prefix))}
    for folder in (*OPEN_FOLDERS, "/run"):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=True)
    for path, descriptor in needed.items():
        if not path.exists():
            path.mkdir(parents=True)
            bind = ["mount", "--no-canonicalize", "--bind", f"/proc/self/fd/{descriptor}", path]
            subprocess.run(bind, check=True, pass_fds=[descriptor])


async def play(name):
    empty_the_open_folders()
    os.close(os.open("/run/errors", os.O_CREAT))
    os.chmod("/run", 0o755)
    os.chmod("/run/errors", 0o666)
    with RealAgent(Path("/run/one"), FIRST_UID) as agent, RealAgent(Path("/run/two"), FIRST_UID) as other:
        await globals()[name](agent, other)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts")
@pytest.mark.parametrize("name", [scenario.__name__ for scenario in SCENARIOS])
def test_scenario(name):
    program = (
        f"import asyncio, tests.caraway.agent.test_slot_uids as module; asyncio.run(module.play({name!r}))"
    )
    private = ["unshare", "--mount", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
    subprocess.run([*private, sys.executable, "-c", program], cwd=ROOT, check=True)
