"""The limits of interactive jobs, and what becomes of one however its run ends."""

import pytest

from caraway.errors import BadInput, Conflict, NotAllowed
from caraway.language.interactive import parse_duration
from caraway.protocol import Ended, Ending, Failure, Progress, Usage
from caraway.protocol.hold_codes import HoldCode
from scheduler.models import InteractiveRun, Notification, Run, State, Webhook
from scheduler.notifications.interactive import notify_of_warning
from scheduler.operations.interactive import end, extend
from scheduler.policy.interactive import enforce, time_left
from tests.support.fake_pool import SLEEPER

HOUR = 3600


class Session:
    """Job 1.0, interactive and started."""

    def __init__(self, grid, clock, settings="", lines=""):
        self.grid = grid
        self.clock = clock
        if settings:
            grid.configure(settings)
        self.agent = grid.join()
        grid.submit(f"{SLEEPER}+InteractiveJob = True\n{lines}\nqueue")
        grid.negotiate()
        self.run = self.job.run_id

    @property
    def job(self):
        return self.grid.job("1.0")

    def after(self, seconds):
        """Let time pass, and return the orders that the sweep then gives."""
        self.clock.now += seconds
        enforce(notify_of_warning)
        return self.agent.listen()

    def warnings(self):
        return [event.reason for event in self.job.events.filter(kind="warned").order_by("id")]

    def ends(self, ending=Ending.EXITED, **details):
        code = 0 if ending is Ending.EXITED else None
        self.agent.report(Ended(run=self.run, ending=ending, duration=1, exit_code=code, **details))
        assert not InteractiveRun.objects.exists()
        return self.job


@pytest.fixture
def start(grid, clock):
    return lambda settings="", lines="": Session(grid, clock, settings, lines)


def test_a_job_is_warned_once_and_completes_at_its_time_limit_whatever_its_exit_policy(start, grid, settings):
    settings.SENDS_MAIL = True
    Webhook.objects.create(owner=grid.owner, url="http://127.0.0.1/", secret="")
    session = start("EMAIL_DOMAIN = example.org", "+InteractiveTimeLimit = 7200\non_exit_remove = false")
    session.after(2 * HOUR - 601)
    assert (session.warnings(), time_left(session.job).warning) == ([], "")
    session.after(1)
    assert not session.after(599).stop
    advice = "Save your work, or extend it on its page or with `caraway extend 1.0`."
    assert session.warnings() == [f"Job 1.0 reaches its time limit in 10 min. {advice}"]
    sent = {each.route: each.mail_to for each in Notification.objects.all()}
    assert sent == {"mail": ["ada@example.org"], "webhook": []}
    orders = session.after(1)
    assert (orders.stop, orders.discard, orders.resumable) == ([session.run], [], [])
    job = session.ends()
    assert (job.state, job.failed) == (State.COMPLETED, False)
    assert grid.value("1.0", "InteractiveEndReason") == "It reached its time limit of 2 h."


def test_extending_moves_the_limit_and_its_warning_up_to_the_most(start, grid, outsider):
    session = start("INTERACTIVE_DEFAULT_TIME = 3600\nINTERACTIVE_MAX_TIME = 9000")
    session.after(HOUR - 10)
    with pytest.raises(NotAllowed):
        extend(outsider, "1.0")
    assert time_left(extend(grid.owner, "1.0")).warning == ""
    assert not session.after(HOUR).stop
    left = time_left(extend(grid.owner, "1.0"))
    assert (round(left.seconds_left), left.can_extend, len(session.warnings())) == (1810, False, 2)
    with pytest.raises(Conflict, match="at most 2 h 30 min"):
        extend(grid.owner, "1.0")
    assert session.after(1811).stop


def test_use_puts_off_the_idle_limit_and_a_late_warning_leaves_its_whole_notice(start, grid):
    session = start("INTERACTIVE_IDLE_TIME = 1800")
    session.after(1200)
    assert session.warnings() == ["Job 1.0 is not being used, and ends in 10 min unless it is."]
    session.agent.report(Progress(run=session.run, usage=Usage(), unasked=True, was_used=True))
    assert time_left(session.job).warning == ""
    assert not session.after(HOUR).stop  # the server was away
    assert not session.after(599).stop
    assert session.after(1).stop
    assert session.ends().state == State.COMPLETED
    assert grid.value("1.0", "InteractiveEndReason") == "It was not used for 30 min."


@pytest.mark.once("It is refused before anything is written")
@pytest.mark.parametrize("limit, cause", [("90000", "at most 24 h"), ("0", "at least 1"), ('"1h"', "plain")])
def test_a_time_limit_that_cannot_be_had_is_refused(grid, limit, cause):
    with pytest.raises(BadInput, match=cause):
        grid.submit(f"{SLEEPER}+InteractiveJob = true\n+InteractiveTimeLimit = {limit}\nqueue")


def test_no_edit_gets_round_the_limit_and_other_jobs_have_none(start, grid):
    session = start()
    for name in ("InteractiveJob", "interactivetimelimit"):
        with pytest.raises(BadInput, match="cannot be edited"):
            grid.act("edit", "1.0", attributes={name: "false"})
    grid.submit()
    grid.negotiate()
    assert session.after(100 * HOUR).stop == [session.run]
    with pytest.raises(Conflict, match="not an interactive job"):
        end(grid.owner, "2.0")


@pytest.mark.parametrize(
    "actions, ending, state, resumable",
    [
        ("vacate", Ending.EXITED, State.COMPLETED, False),
        ("vacate", Ending.STOPPED, State.HELD, False),
        ("", Ending.LOST, State.HELD, False),
        ("", Ending.OUT_OF_DISK, State.HELD, False),
        ("remove", Ending.EXITED, State.REMOVED, False),
        ("hold", Ending.EXITED, State.HELD, True),
        ("hold release", Ending.EXITED, State.IDLE, True),
    ],
)
def test_only_a_release_starts_a_job_again(start, grid, actions, ending, state, resumable):
    session = start()
    for action in actions.split():
        grid.act(action, "1.0")
    orders = session.agent.listen()
    assert (orders.discard, bool(orders.resumable)) == ([], resumable)
    assert session.ends(ending).state == state


def test_a_lost_job_completes_if_its_files_come_after_all(start):
    session = start()
    assert session.ends(Ending.LOST).hold_code == HoldCode.InteractiveJobLost
    assert session.ends(note="The machine's agent was shut down.").state == State.COMPLETED


def test_ending_wakes_a_suspended_job_and_holds_it_if_its_files_cannot_be_written(start, grid):
    session = start()
    grid.act("suspend", "1.0")
    assert end(grid.owner, "1.0").run.order == Run.Order.STOP
    end(grid.owner, "1.0")
    assert session.job.events.filter(kind="ending").count() == 1
    failure = Failure(reason="No room", code=HoldCode.TransferOutputError)
    assert session.ends(Ending.FAILED, failure=failure).hold_reason == "No room"


def test_ending_a_job_that_waits_removes_it(grid):
    grid.submit(f"{SLEEPER}+InteractiveJob = true\nqueue")
    assert end(grid.owner, "1.0").state == State.REMOVED


@pytest.mark.parametrize(
    "text, seconds", [("90m", 5400), ("1H 30m", 5400), ("1.5h", 5400), ("1:30:00", 5400)]
)
def test_a_length_of_time_is_read_with_its_units(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "90", "0s", "-1h", "1:30", "2 hours", "1h30"])
def test_a_length_of_time_that_could_be_misread_is_refused(text):
    with pytest.raises(BadInput, match="such as 90m"):
        parse_duration(text)
