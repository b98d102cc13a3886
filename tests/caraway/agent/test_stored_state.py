"""What an agent keeps on disk, across its own crashes."""

import asyncio
import errno
import itertools
import os
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from caraway.agent.accounts import AccountFinder, describe_accounts
from caraway.agent.home import Home
from caraway.agent.journal import Journal
from caraway.agent.user_logs import log_tasks, writer
from caraway.private_files import write_atomically
from caraway.protocol import Ended, Ending, LogEntry, LogWritten, encode

ACCOUNTS = AccountFinder(describe_accounts(allow_root=True, run_others_as_self=False))
ME = ACCOUNTS.rules.own


class Crash(BaseException):
    pass


def entries(log, *numbers):
    return [LogEntry((number, 0), ME, str(log), f"event {number}\n") for number in numbers]


@pytest.fixture
def restart(tmp_path):
    return lambda: writer.UserLogs(tmp_path / "state", ACCOUNTS)


def write_until(error, room, logs, batch, monkeypatch):
    """The log takes so many bytes, and then the error strikes."""

    def append(wanted):
        with open(wanted.path, "ab") as log:
            log.write(wanted.data[:room])
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(writer, "_append_once", append)
        logs.write(batch)


@pytest.mark.parametrize("written", [0, 3, 8, 16], ids=["nothing", "mid-event", "one event", "everything"])
def test_each_event_is_logged_once_wherever_the_agent_crashed(tmp_path, restart, monkeypatch, written):
    log = tmp_path / "log"
    restart().write(entries(log, 1))
    with pytest.raises(Crash):
        write_until(Crash, written, restart(), entries(log, 2, 3), monkeypatch)
    assert restart().write(entries(log, 1, 2, 3, 4)) == (4, 0)
    assert log.read_text() == "event 1\nevent 2\nevent 3\nevent 4\n"


def test_events_for_a_full_disk_wait_and_keep_their_order(tmp_path, restart, monkeypatch):
    log, logs = tmp_path / "log", restart()
    write_until(OSError(errno.ENOSPC, "full"), 3, logs, entries(log, 1), monkeypatch)
    logs.write(entries(log, 2))
    assert log.read_text() == "event 1\nevent 2\n"


def test_a_log_that_cannot_be_written_does_not_hold_up_another(tmp_path, restart):
    os.mkfifo(tmp_path / "pipe")
    broken = entries(tmp_path / "absent/log", 1) + entries(tmp_path / "pipe", 2)
    logs = restart()
    logs.write(broken + entries(tmp_path / "log", 3))
    assert ((tmp_path / "log").read_text(), logs.state.appends) == ("event 3\n", [])


def test_results_outlive_the_agent_and_a_line_that_was_cut_short(tmp_path):
    def crash_after(run):
        journal = Journal(tmp_path / "results")
        journal.add(Ended(run=run, ending=Ending.EXITED, exit_code=run))
        journal.file.write(b'\n[12.5,{"type":"End')
        journal.file.close()
        return [result.exit_code for result in journal.unacknowledged()]

    assert [crash_after(1), crash_after(2)] == [[1], [1, 2]]


def disk_is_full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_failed_write_leaves_the_file_as_it_was_and_no_draft(tmp_path, monkeypatch):
    write_atomically(tmp_path / "state", b"old")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "state", b"new")
    assert [(path.read_bytes(), path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [
        (b"old", 0o600)
    ]


def test_an_agent_removes_the_draft_that_a_crash_left(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=Crash))
    with pytest.raises(Crash):
        write_atomically(tmp_path / "state", b"new")
    Home(tmp_path).lock()
    assert os.listdir(tmp_path) == ["agent.pid"]


@pytest.mark.parametrize("good_saves", [0, 1], ids=["before appending", "after appending"])
def test_user_logs_wait_for_room_on_the_agents_own_disk(tmp_path, restart, monkeypatch, caplog, good_saves):
    log, rotated, saves = tmp_path / "log", tmp_path / "rotated", itertools.count(-good_saves)

    def save(path, data):
        if next(saves) in range(3):
            if log.exists():
                log.rename(rotated)  # so that the log cannot tell what it has had
            disk_is_full()
        write_atomically(path, data)

    async def converse():
        batches = asyncio.Queue()
        batches.put_nowait(entries(log, 1, 2))
        with pytest.raises(EOFError):
            await log_tasks.write_batches(restart(), socket, batches)

    socket = SimpleNamespace(send=Mock(side_effect=EOFError))
    monkeypatch.setattr(writer, "write_atomically", save)
    monkeypatch.setattr(log_tasks, "RETRY_SECONDS", 0)
    asyncio.run(converse())
    socket.send.assert_called_once_with(encode(LogWritten(cursor=(2, 0))))
    assert [path.read_text() for path in (log, rotated) if path.exists()] == ["event 1\nevent 2\n"]
    assert restart().state == writer.State((2, 0))
    assert caplog.text.count("No space left on device") == 1
