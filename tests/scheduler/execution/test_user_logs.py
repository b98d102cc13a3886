import htcondor2
import pytest

from scheduler import waits
from scheduler.execution import user_logs
from scheduler.models import Machine
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def home(grid):
    return grid.join(is_access_point=True).machine


def drain(machine, cursor=(0, 0), batches=99):
    feed, entries = user_logs.LogFeed(Machine.objects.get(id=machine.id), cursor), []
    while batches and (batch := feed.next_batch()) is not None:
        entries += batch
        batches -= 1
        feed.confirm()
    return entries


def read(entries, folder):
    (folder / "log").write_text("".join(entry.text for entry in entries))
    return list(htcondor2.JobEventLog(str(folder / "log")).events(0))


def test_an_answer_about_jobs_waits_for_their_events_to_be_written(grid, home, api, monkeypatch):
    monkeypatch.setattr(user_logs, "CATCH_UP_SECONDS", 60)
    written = []
    monkeypatch.setattr(waits, "sleep", lambda _: written.extend(drain(home)))
    grid.submit(f"{SLEEPER}log = /w/log\nqueue", access_point=home)
    api.ok("POST", "/jobs/query", {})
    api.ok("POST", "/jobs/1.0/hold")
    api.ok("POST", "/jobs/actions/remove", {"all": True})
    assert [entry.text[:3] for entry in written] == ["000", "012", "009"]


def test_an_access_point_that_is_stuck_does_not_stop_answers(grid, home, api, monkeypatch):
    monkeypatch.setattr(user_logs, "CATCH_UP_SECONDS", 0.05)
    grid.submit(f"{SLEEPER}log = /w/log\nqueue", access_point=home)
    assert api.ok("GET", "/jobs/1.0")["state"] == "idle"


@pytest.mark.parametrize("case", ["another user's event", "long stuck, with a fresh event"])
def test_nobody_else_waits_for_a_stuck_access_point(grid, home, clock, outsider, case):
    grid.submit(f"{SLEEPER}log = /w/log\nqueue", access_point=home)
    assert next(user_logs.catch_up(grid.owner), None) is not None
    if case == "another user's event":
        assert list(user_logs.catch_up(outsider)) == []
    else:
        clock.move(user_logs.CATCH_UP_SECONDS)
        grid.act("hold", "1.0")
        assert list(user_logs.catch_up(grid.owner)) == []


def test_htcondor_reads_every_kind_of_event(grid, home, tmp_path):
    grid.submit(f"{SLEEPER}log = /w/log\nmax_retries = 1\nqueue 2", access_point=home)
    grid.negotiate()
    for action in ("suspend", "continue", "vacate", "hold", "release"):
        grid.act(action, "1.0", reason="first line\n...\n005 (001.000.000) forged")
        grid.negotiate()
    grid.finish("1.0", signal=9)
    grid.negotiate()
    grid.finish("1.0", exit_code=3)
    grid.act("remove", "1.1")
    events = read(drain(home), tmp_path)
    assert [event.type for event in events if event.proc == 0] == [0, 1, 10, 11, 4, 1, 4, 12, 13, 1, 4, 1, 5]
    assert [event.type for event in events if event.proc == 1] == [0, 1, 4, 9]
    assert [event["ReturnValue"] for event in events if event.type == 5] == [3]


@pytest.mark.parametrize("written", range(1, 15))
def test_a_feed_goes_on_from_any_entry(grid, home, monkeypatch, written):
    monkeypatch.setattr(user_logs, "BATCH", 2)
    grid.submit(f'{SLEEPER}log = /w/log\n+DAGManNodesLog = "/w/nodes"\nqueue 5', access_point=home)
    grid.act("hold", "1.2")
    grid.act("remove", "1.2")
    whole = drain(home)
    assert len(whole) == 14
    Machine.objects.update(logged_through=0)
    assert drain(home, whole[written - 1].cursor) == whole[written:]


def test_an_owner_with_no_unix_account_is_told_that_there_will_be_no_log(grid, home, outsider):
    receipt = grid.submit(f"{SLEEPER}log = /w/log\nqueue", by=outsider, access_point=home)
    assert "Unix account" in receipt.warnings[0] and drain(home) == []
