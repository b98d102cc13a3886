"""A slot's uid goes to the next job, of any user, and must not bring the last job's folder with it."""

import asyncio
import errno
import os
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest

from caraway.agent import scratch
from caraway.agent.accounts import AccountFinder, describe_accounts
from caraway.agent.runs import leftovers, slot_uids
from caraway.agent.runs.blame import SelfCheck
from caraway.agent.runs.manager import Runs
from caraway.agent.runs.private_folders import SPARES
from caraway.agent.supervisor.client import Exit
from caraway.agent.supervisor.leases import Leases
from caraway.protocol import Orders, RunSpec

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts")

ACCOUNTS = AccountFinder(describe_accounts(allow_root=False, run_others_as_self=False), first_slot_uid=60900)


@pytest.fixture
def space(tmp_path, monkeypatch):
    monkeypatch.setattr(slot_uids, "RECORDS", str(tmp_path / "uids"))
    monkeypatch.setattr(slot_uids.processes, "any_runs_as", lambda uid: False)
    monkeypatch.setattr(leftovers, "clear", Mock())
    with tempfile.TemporaryDirectory() as parent:  # other accounts cannot reach tmp_path
        os.chmod(parent, 0o755)
        yield scratch.ScratchSpace(tmp_path, Path(parent))


def run_folders(space):
    return [name for name in os.listdir(space.root) if name != SPARES]


def next_job_can_read(path):
    with ACCOUNTS.find(None, 1).acting():
        return os.access(path, os.R_OK, effective_ids=True)


def run_a_job(space, meanwhile=lambda runs, note: None):
    """Whether its note could be read when its result was reported."""
    note, readable = Path(space.root, "run_1/note"), []

    async def job(runs):
        with ACCOUNTS.find(None, 1).acting():
            note.write_text("private")
            note.parent.chmod(0o777)
        assert next_job_can_read(note)
        meanwhile(runs, note)
        return Exit(status=0)

    async def main():
        supervisor = Mock(leases=Leases(), watches={}, start=lambda *_: job(runs))
        supervisor.leases.renew(2.0**31, 60)
        outbox = Mock(journal=Mock(entries={}), ended=report)
        runs = Runs(supervisor, ACCOUNTS, space, outbox, Mock())
        runs.obey(Orders(start=[RunSpec(id=1, job="1.0", executable="/bin/true")]))
        await asyncio.gather(*runs.tasks)

    def report(result, can_wait):
        assert result.exit_code == 0
        readable.append(next_job_can_read(note))

    asyncio.run(main())
    return readable.pop()


def test_a_folder_is_taken_from_its_account_before_the_result_is_reported_and_then_deleted(space):
    assert not run_a_job(space)
    assert run_folders(space) == []


def test_a_folder_that_cannot_be_taken_from_its_account_is_deleted_first(space, monkeypatch):
    refusal = Mock(side_effect=OSError(errno.ENOSPC, "full"))
    assert not run_a_job(space, lambda *_: monkeypatch.setattr(os, "chown", refusal))
    assert refusal.called


def test_a_folder_that_the_disk_would_not_delete_goes_once_the_disk_works(space, monkeypatch):
    with monkeypatch.context() as read_only:
        read_only.setattr(scratch, "remove_tree", lambda path: None)
        run_a_job(space)
    assert run_folders(space) == ["run_1"]
    SelfCheck(space).check()
    assert run_folders(space) == []


def test_a_result_is_reported_though_no_process_can_be_started_to_delete_its_folder(space, monkeypatch):
    def exhaust(runs, note):
        (note.parent / "inner").mkdir()
        monkeypatch.setattr(scratch.subprocess, "run", Mock(side_effect=BlockingIOError))

    assert not run_a_job(space, exhaust)
    check = SelfCheck(space)
    check.check()
    assert (check.scratch_error, run_folders(space)) == ("", ["run_1"])


def test_an_agent_starts_again_on_a_read_only_disk_and_clears_up_once_it_works(space, tmp_path, monkeypatch):
    os.mkdir(f"{space.root}/run_1")
    space._end_exemption()  # as when its agent is killed
    with monkeypatch.context() as read_only:
        read_only.setattr(scratch, "remove_tree", lambda path: None)
        read_only.setattr(tempfile, "mkdtemp", Mock(side_effect=OSError(errno.EROFS, "Read-only")))
        check = SelfCheck(scratch.ScratchSpace(tmp_path, space.parent))
        check.check()
        assert "Read-only" in check.scratch_error
    check.check()
    assert check.scratch_error == ""
    assert [list(root.iterdir()) for root in space.parent.iterdir()] == [[]]


def test_a_run_that_the_server_has_given_up_loses_its_folder_at_once(space):
    """The server ended it with its lease, so the slot's next job may start before it has wound up."""

    def give_up(runs, note):
        runs.give_up([1])
        assert not next_job_can_read(note)

    assert not run_a_job(space, give_up)


def test_nothing_is_touched_through_a_space_whose_name_another_account_took(space, tmp_path):
    (victim := tmp_path / "victim").mkdir(mode=0o750)
    (victim / "file").touch()

    def take_the_name(_, note):
        scratch.remove_tree(str(note.parent))
        note.parent.symlink_to(victim)
        os.chown(space.root, 60601, 60601)

    run_a_job(space, take_the_name)
    assert (os.listdir(victim), victim.stat().st_mode & 0o777) == (["file"], 0o750)
