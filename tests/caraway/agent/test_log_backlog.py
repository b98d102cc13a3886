"""Events for a user log that cannot be written wait for it."""

import errno
import threading

import pytest

from benchmarks.pools.pool import until
from caraway.agent.user_logs import file_calls, log_backlog, writer
from tests.caraway.agent.test_stored_state import ACCOUNTS, Crash, entries, write_until


@pytest.fixture
def restart(tmp_path):
    return lambda: writer.UserLogs(tmp_path / "state", ACCOUNTS)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "absent/log"


def test_events_wait_for_a_missing_folder_across_restarts_and_arrive_in_order(log, restart):
    restart().write(entries(log, 1))
    restart().write(entries(log, 2, 3))
    logs = restart()
    assert [(it.path, it.error) for it in logs.errors] == [(str(log), "No such file or directory")]
    log.parent.mkdir()
    logs.write([])
    assert (log.read_text(), logs.errors, restart().errors) == ("event 1\nevent 2\nevent 3\n", [], [])


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.ENOTCONN])
def test_no_refusal_loses_an_event(tmp_path, restart, monkeypatch, number):
    log, logs = tmp_path / "log", restart()
    write_until(OSError(number, "refused"), 0, logs, entries(log, 1), monkeypatch)
    logs.write(entries(log, 2))
    assert log.read_text() == "event 1\nevent 2\n"


@pytest.mark.parametrize("call", ["_length_of", "_append_once"])
def test_a_mount_that_hangs_delays_no_other_log_and_doubles_no_event(
    tmp_path, log, restart, monkeypatch, call
):
    mounted, real = threading.Event(), getattr(writer, call)

    def hanging(target):
        if getattr(target, "path", target) == str(log):
            mounted.wait(30)
        return real(target)

    def is_written(path, text):
        logs.write([])
        return path.exists() and path.read_text() == text and str(path) not in [it.path for it in logs.errors]

    monkeypatch.setattr(writer, call, hanging)
    monkeypatch.setattr(file_calls, "PATIENCE_SECONDS", 0.3)
    log.parent.mkdir()
    logs, other = restart(), tmp_path / "log"
    logs.write(entries(log, 1) + entries(other, 2))
    logs.write(entries(log, 3) + entries(other, 4))
    until(lambda: is_written(other, "event 2\nevent 4\n"))
    assert [(it.path, it.error) for it in logs.errors] == [(str(log), "The file system does not answer")]
    mounted.set()
    until(lambda: is_written(log, "event 1\nevent 3\n"))


def test_an_event_that_reads_like_an_earlier_one_is_still_written(tmp_path, log, restart):
    (tmp_path / "away").mkdir()
    (tmp_path / "away/log").write_text("event 1\n")
    logs = restart()
    logs.write(entries(log, 1))
    (tmp_path / "away").rename(log.parent)
    logs.write([])
    assert log.read_text() == "event 1\nevent 1\n"


def test_a_crash_just_after_events_joined_the_backlog_does_not_double_them(log, restart, monkeypatch):
    logs, add = restart(), log_backlog.Backlog.add

    def add_and_crash(*arguments):
        add(*arguments)
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(log_backlog.Backlog, "add", add_and_crash)
        logs.write(entries(log, 1))
    log.parent.mkdir()
    restart().write(entries(log, 1, 2))
    assert log.read_text() == "event 1\nevent 2\n"


def test_what_waits_is_not_rewritten_with_each_event_of_another_log(tmp_path, log, restart):
    logs = restart()
    logs.write(entries(log, *range(1, 10_000)))
    before = logs.backlog.path.stat().st_mtime_ns
    logs.write(entries(tmp_path / "log", 10_000))
    assert (tmp_path / "log").read_text() == "event 10000\n"
    assert (logs.backlog.path.stat().st_mtime_ns, logs.path.stat().st_size < 100) == (before, True)


@pytest.mark.parametrize("limit", ["LARGEST_LOG", "LARGEST_ACCOUNT"])
def test_past_a_limit_the_latest_events_are_dropped_and_that_is_said(log, restart, monkeypatch, limit):
    monkeypatch.setattr(log_backlog, limit, 20)
    logs = restart()
    for number in (1, 2, 3):
        logs.write(entries(log, number))
    logs.write([])
    assert [it.events_dropped for it in logs.errors] == [True]
    log.parent.mkdir()
    logs.write([])
    assert log.read_text() == "event 1\nevent 2\n"


def test_setting_the_clock_forward_drops_no_event(log, restart, clock):
    logs = restart()
    logs.write(entries(log, 1))
    clock.move(2 * log_backlog.KEPT_SECONDS)  # while the steady clock stays
    logs.write([])
    assert len(logs.backlog.logs) == 1


def test_a_log_that_is_gone_for_good_is_first_not_shown_and_then_forgotten(log, restart, clock, monkeypatch):
    monkeypatch.setattr("caraway.clock.steady_time", clock.read)
    logs = restart()
    logs.write(entries(log, 1))
    clock.move(log_backlog.SHOWN_SECONDS + 1)
    logs.write([])
    assert (logs.errors, len(logs.backlog.logs)) == ([], 1)
    clock.move(log_backlog.KEPT_SECONDS)
    logs.write([])
    assert restart().backlog.logs == {}
