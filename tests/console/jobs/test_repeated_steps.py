"""A step of a bulk action that is sent again, because its answer was lost."""

import pytest

from console.jobs.pages import bulk
from scheduler.jobs import queries
from scheduler.models import BulkAction, Event
from scheduler.operations import actions, progress
from tests.support.fake_pool import SLEEPER
from tests.support.forms import hidden_fields


@pytest.fixture
def ten(grid, monkeypatch):
    """Ten held jobs, which take three steps."""
    monkeypatch.setattr(queries, "BATCH", 4)
    monkeypatch.setattr(bulk, "STEP_SECONDS", 0)
    grid.submit(f"{SLEEPER}hold = true\nqueue 10")
    return grid


def finish(client, address, form, times=1):
    """Send each step so many times, and return the last answer."""
    while form:
        answer = [client.post(address, form) for _ in range(times)][-1]
        form = hidden_fields(answer)
    return answer.text


@pytest.mark.parametrize(
    ("action", "typed", "result"),
    [
        ("remove/", {}, "Removed 10 jobs."),
        ("release/", {}, "Released 10 jobs."),
        ("release/?state=held", {}, "Released 10 jobs."),
        ("priority/", {"priority": 3}, "Changed 10 jobs."),
    ],
)
def test_each_job_is_changed_and_counted_once(ada, ten, action, typed, result):
    address = f"/jobs/actions/{action}"
    events_before = Event.objects.count()
    assert result in finish(ada, address, hidden_fields(ada.get(address)) | typed, times=2)
    assert Event.objects.count() == events_before + 10


def test_a_job_that_is_left_alone_is_counted_once(ada, ten):
    ten.act("release", "1.8")
    address = "/jobs/actions/release/"
    answer = finish(ada, address, hidden_fields(ada.get(address)), times=2)
    assert "Released 9 of 10 jobs" in answer
    assert '<td class="number">1</td><td>Cannot release' in answer


def test_a_step_that_dies_between_two_transactions_goes_on_from_there(ada, ten, monkeypatch):
    address = "/jobs/actions/remove/"
    form = hidden_fields(ada.get(address))
    remove = actions.lifecycle.remove

    def die_at_the_second_chunk(ledger, job, reason):
        if BulkAction.objects.exists():
            raise MemoryError
        remove(ledger, job, reason)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(actions, "CHUNK", 2)
        patch.setattr(actions.lifecycle, "remove", die_at_the_second_chunk)
        ada.post(address, form)
    assert [ten.job(label).state_word for label in ("1.7", "1.8")] == ["held", "removed"]
    assert "Removed 10 jobs." in finish(ada, address, form)


def test_a_dialog_that_is_sent_again_with_another_value_applies_it(ada, ten):
    address = "/jobs/actions/priority/?id=1.0"
    form = hidden_fields(ada.get(address))
    for priority in (3, 4):
        assert "Changed 1 job." in finish(ada, address, form | {"priority": priority})
        assert ten.job("1.0").priority == priority


def test_a_dialog_that_is_opened_again_is_a_new_action(ada, ten):
    address = "/jobs/actions/release/?id=1.0"
    for _ in range(2):
        finish(ada, address, hidden_fields(ada.get(address)))
        assert ten.job("1.0").state_word == "idle"
        ten.act("hold", "1.0")


def test_progress_is_forgotten_after_a_week(ada, ten, clock):
    address = "/jobs/actions/remove/"
    finish(ada, address, hidden_fields(ada.get(address)))
    for days, kept in ((6, 1), (2, 0)):
        clock.move(days * 24 * 3600)
        progress.forget_old()
        assert BulkAction.objects.count() == kept
