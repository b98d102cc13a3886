"""What each of a user's actions must do to a job, as the manual says it.

The tests compare the scheduler with this, so it must never be derived from the transition table.
"""

from contextlib import contextmanager
from typing import NamedTuple

import pytest

from caraway.errors import Conflict
from caraway.protocol.hold_codes import HoldCode
from scheduler.models import Event, Job, Run, State
from scheduler.operations.actions import Action, Request, act_on_job

ON_A_MACHINE = {"running", "suspended"}
HELD = {"held", "held by its user"}
UNFINISHED = {"idle", *ON_A_MACHINE, *HELD}
IN_THE_QUEUE = {*UNFINISHED, "completed", "removed"}


class Expected(NamedTuple):
    request: Request
    allowed_when: set[str]
    state: State | None
    """None if the job's state stays as it is."""
    event: Event.Kind


ACTIONS = {
    "hold": Expected(Request(Action.HOLD, "Wait", 7), {"idle", *ON_A_MACHINE}, State.HELD, Event.Kind.HELD),
    "take over a hold": Expected(
        Request(Action.HOLD, "Mine", 8, take_over=True),
        UNFINISHED - {"held by its user"},
        State.HELD,
        Event.Kind.HELD,
    ),
    "release": Expected(Request(Action.RELEASE), HELD, State.IDLE, Event.Kind.RELEASED),
    "remove": Expected(Request(Action.REMOVE), IN_THE_QUEUE - {"removed"}, State.REMOVED, Event.Kind.REMOVED),
    "forget": Expected(Request(Action.FORGET), {"removed"}, None, Event.Kind.DISMISSED),
    "suspend": Expected(Request(Action.SUSPEND), {"running"}, State.SUSPENDED, Event.Kind.SUSPENDED),
    "continue": Expected(Request(Action.CONTINUE), {"suspended"}, State.RUNNING, Event.Kind.CONTINUED),
    "vacate": Expected(Request(Action.VACATE), ON_A_MACHINE, State.IDLE, Event.Kind.EVICTED),
    "edit": Expected(
        Request(Action.EDIT, attributes={"RequestMemory": "300"}), IN_THE_QUEUE, None, Event.Kind.EDITED
    ),
    "raise priority": Expected(Request(Action.PRIORITY, add=1), IN_THE_QUEUE, None, Event.Kind.EDITED),
}


def situation(job):
    """The job's state, with the two distinctions that decide what may be done to it."""
    if job.left_at is not None:
        return "in history"
    if job.hold_code == HoldCode.UserRequest:
        return "held by its user"
    return State(job.state).word


def allows(action, job):
    if action == "suspend" and job.run_id is None:  # its run has failed, and the blame is not yet settled
        return False
    return situation(job) in ACTIONS[action].allowed_when


def _states():
    return dict(Job.objects.values_list("id", "state"))


@contextmanager
def expecting(action, jobs):
    """The block must give each of these jobs the action's state and its one event, and touch no other job."""
    expected = ACTIONS[action]
    states = _states()
    if expected.state is not None:
        states |= {job.id: expected.state for job in jobs}
    last_event = Event.objects.latest("id")
    yield
    assert _states() == states
    new_events = Event.objects.filter(id__gt=last_event.id).values_list("job", "kind", "actor")
    assert sorted(new_events) == sorted((job.id, expected.event, job.owner.username) for job in jobs)


def records():
    """What anything that is refused or ignored must leave as it was."""
    return [list(model.objects.order_by("id").values_list()) for model in (Job, Run, Event)]


def check_action(action, job):
    """Act as the job's owner, assert that the outcome is the model's, and return whether it was done."""
    request = ACTIONS[action].request
    if allows(action, job):
        with expecting(action, [job]):
            act_on_job(job.owner, request, job.label)
        return True
    before = records()
    with pytest.raises(Conflict):
        act_on_job(job.owner, request, job.label)
    assert records() == before
    return False
