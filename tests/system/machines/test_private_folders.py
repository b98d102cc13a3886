"""Jobs with a /tmp and /dev/shm of their own, and with the folders of MOUNT_UNDER_SCRATCH."""

import os
import pwd
import tempfile
from pathlib import Path

import pytest

from caraway.agent.runs import private_folders
from caraway.protocol import MachineSettings
from caraway.protocol.hold_codes import HoldCode
from tests.support.real_machine import RealMachine

GATE = "until [ -e $WORK/go ]; do sleep 0.05; done"
# A new namespace may get an old one's number, but not its tmpfs's time of birth
WHICH_NAMESPACE = "stat -c %z /dev/shm"


@pytest.fixture
def host(reachable_folder):
    """A machine on the host alone, since these need no cgroup."""
    with RealMachine(reachable_folder) as started:
        yield started


@pytest.fixture
def in_tmp():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.fixture
def unhurried(monkeypatch):
    monkeypatch.setattr(private_folders, "REUSE_SECONDS", 600)


def test_jobs_under_slot_uids_share_neither_tmp_nor_shm(machine, in_tmp):
    name = in_tmp.name + "-mine"
    script = f"ls -A /tmp /dev/shm | grep -v '^/\\|^$'; echo $$ | tee /tmp/{name} /dev/shm/{name}; {GATE}"
    jobs = []
    for _ in range(2):
        jobs.append(machine.start(f"{script}; cat /tmp/{name} /dev/shm/{name}", account=None))
        jobs[-1].lines(1)
    assert not any(os.path.exists(f"{folder}/{name}") for folder in ("/tmp", "/dev/shm"))
    (machine.work / "go").touch()
    for job in jobs:
        assert job.wait().exit_code == 0
        assert job.output.split() == job.lines(1) * 3


def test_a_job_of_a_named_account_sees_the_machines_folders(host, in_tmp):
    host.run(f"test -d {in_tmp}", account="nobody")


def test_an_untouched_namespace_serves_the_next_run_and_counts_in_its_scratch_folder(host, unhurried):
    first = host.run(WHICH_NAMESPACE, account=None)
    script = f"{WHICH_NAMESPACE}; echo x > /tmp/x; find . -name x"
    assert host.run(script, account=None) == f"{first}./.private/tmp/x\n"


@pytest.mark.parametrize("script", [
    "touch /tmp/left",
    "mkdir /dev/shm/left",
    "mv .private elsewhere; mkdir -p .private/tmp; touch .private/tmp/left",
])  # fmt: skip
def test_the_next_run_finds_nothing_that_a_job_left(host, unhurried, script):
    host.run(script, account=None)
    assert host.run("touch /tmp/new; find /tmp /dev/shm . -name left", account=None) == ""
    host.until(lambda: not list(Path(host.agent.space.root).glob("*/*")))


def test_a_spare_namespace_is_ended_when_no_run_comes(host, unhurried, monkeypatch):
    host.run("true", account=None)
    spares = Path(host.agent.space.root, private_folders.SPARES)
    assert os.listdir(spares) == ["0"]
    host.run(f"! touch {spares}/0/tmp/planted", account="nobody")
    monkeypatch.setattr(private_folders, "steady_time", lambda: 2.0**40)
    expiring = host.call(
        host.agent.supervisor.loop.create_task, host.agent.runs.preparer.private_folders.expire()
    )
    host.until(expiring.done)
    assert os.listdir(spares) == []


def test_scratch_folders_and_the_program_are_kept_where_they_lie_beneath_tmp(in_tmp, reachable_folder):
    (in_tmp / "other").touch()
    program = in_tmp / "program"
    program.write_text(f'#!/bin/sh\ntouch "$TMPDIR/x"; test "$(/bin/pwd)" = "$TMPDIR" && ls x {in_tmp}')
    program.chmod(0o755)
    with RealMachine(in_tmp / "machine") as machine:
        assert machine.run([program], account=None).split() == ["x", f"{in_tmp}:", "machine", "program"]


@pytest.mark.parametrize("account", ["nobody", "root", None])
def test_mount_under_scratch_keeps_each_folder_in_the_scratch_folder(host, in_tmp, account):
    script = f"test ! -e {in_tmp} && touch /tmp/a /var/tmp/b && echo $TMPDIR tmp/a* var/tmp/b*"
    folders = ["/tmp", "/var/tmp/", "/no/such/folder"]
    assert host.run(script, account=account, mount_under_scratch=folders) == "/tmp tmp/a var/tmp/b\n"


def test_a_working_folder_beneath_a_private_one_is_the_machines(host, in_tmp):
    script = f"touch relative {in_tmp}/full ../{in_tmp.name}-private"
    host.run(script, account="nobody", directory=str(in_tmp), mount_under_scratch=["/tmp"])
    assert sorted(os.listdir(in_tmp)) == ["full", "relative"]
    assert not os.path.exists(f"{in_tmp}-private")


def test_a_folder_that_the_job_runs_in_is_not_replaced(host, in_tmp):
    host.run("touch result", account="nobody", directory=str(in_tmp), mount_under_scratch=[str(in_tmp)])
    assert os.listdir(in_tmp) == ["result"]
    assert host.start("true", account=None, directory="/tmp").wait().failure.code == HoldCode.IwdError


def test_an_admin_can_give_every_job_its_own_shm(host, in_tmp):
    host.order(settings=MachineSettings(private_dev_shm=True))
    host.run(f"touch /dev/shm/{in_tmp.name}", account="nobody")
    assert not os.path.exists(f"/dev/shm/{in_tmp.name}")


def test_a_link_among_the_inputs_is_not_followed(host, in_tmp, monkeypatch):
    create = host.agent.space.create

    def with_link(spec, account):
        folder = create(spec, account)
        os.symlink(in_tmp, f"{folder}/var")
        return folder

    monkeypatch.setattr(host.agent.space, "create", with_link)
    failure = host.start("true", account="nobody", mount_under_scratch=["/var/tmp"]).wait().failure
    assert failure.reason.startswith("Cannot give the job its own /var/tmp")
    assert os.listdir(in_tmp) == []


def test_a_link_in_place_of_the_private_folders_is_deleted_and_not_followed(host, in_tmp, unhurried):
    (in_tmp / "precious").touch()
    host.run(f"mv .private elsewhere; ln -s {in_tmp} .private", account=None)
    host.until(lambda: not list(Path(host.agent.space.root).glob("*/*")))
    assert os.listdir(in_tmp) == ["precious"]


def test_no_descriptor_of_the_agents_leads_into_a_jobs_folders(host):
    """The agent opens the paths that jobs name, and one could name /proc/self/fd/7/secret."""
    job = host.start(f"echo x | tee /tmp/secret /dev/shm/secret; {GATE}", account=None)
    job.lines(1)
    reached = [it for it in os.listdir("/proc/self/fd") if os.path.exists(f"/proc/self/fd/{it}/secret")]
    (host.work / "go").touch()
    assert (job.wait().exit_code, reached) == (0, [])


def test_a_users_link_cannot_have_a_folder_of_roots_replaced(host, in_tmp):
    link, target = in_tmp / "cache", in_tmp / "target"
    target.mkdir()
    link.symlink_to("target")
    fields = {"account": "nobody", "mount_under_scratch": [str(link)]}
    host.run(f"touch {target}/x", **fields)
    nobody = pwd.getpwnam("nobody").pw_uid
    os.lchown(link, nobody, -1)
    assert "a link that is not root's" in host.start("true", **fields).wait().failure.reason
    os.chown(target, nobody, -1)
    host.run(f"touch {target}/x", **fields)
    assert os.listdir(target) == []


@pytest.mark.parametrize("field", ["input", "directory"])
def test_a_job_cannot_name_a_path_through_a_folder_that_the_agent_has_open(host, in_tmp, field):
    """As the agent has each job's, while it counts their disk space."""
    inner = in_tmp / "closed" / "inner"
    inner.parent.mkdir(0o700)
    inner.mkdir()
    (inner / "secret").write_text("hush")
    descriptor = os.open(inner, os.O_RDONLY)
    try:
        path = f"/proc/self/fd/{descriptor}" + ("/secret" if field == "input" else "")
        job = host.start("cat - secret", account="nobody", **{field: path})
        assert "Permission denied" in job.wait().failure.reason
    finally:
        os.close(descriptor)
