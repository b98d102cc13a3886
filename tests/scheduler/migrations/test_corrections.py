"""What an upgrade puts right in the data of a release."""

import json
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.apps import apps

from caraway import protocol
from scheduler import migrations
from scheduler.accounts import keys
from scheduler.files import agent_requests
from scheduler.models import AgentRequest, Event, Job, State, Submission
from tests.support.fake_pool import SLEEPER

(_FILE,) = Path(migrations.__file__).parent.glob("*_correct_lost_jobs_and_seal_keys.py")
correction = import_module(f"{migrations.__name__}.{_FILE.stem}")
(_FILE,) = Path(migrations.__file__).parent.glob("*_count_deferred_jobs_as_idle.py")
recount = import_module(f"{migrations.__name__}.{_FILE.stem}")
BEFORE_RENAMING = SimpleNamespace(get_model=lambda _, name: {"Errand": AgentRequest}[name])


@pytest.mark.parametrize("stored_in_clear", [False, True])
def test_keys_in_a_description_are_encrypted_however_its_json_is_spaced(grid, stored_in_clear):
    machine = grid.join().machine
    key = agent_requests.send(machine.id, grid.owner, protocol.ResolveSubmit(file="a.sub", directory="/"))
    text = json.dumps({"private": {"/secret": "sesame"}}, separators=(",", ":"))
    agent_requests.record_answers(machine.id, {key: protocol.Answer(text=text)})
    if stored_in_clear:
        AgentRequest.objects.update(answer={"text": text})
        correction.seal_descriptions(BEFORE_RENAMING, None)
    assert "sesame" not in str(AgentRequest.objects.get().answer)
    correction.seal_descriptions(BEFORE_RENAMING, None)
    assert keys.unguarded(agent_requests.answers([key])[key].text) == text


def test_a_deferred_job_that_was_counted_as_running_in_its_slot_becomes_idle(grid):
    grid.join()
    grid.submit(f"{SLEEPER}deferral_time = CurrentTime + 200 * ProcId\ndeferral_window = 100\nqueue 2")
    grid.negotiate()
    Submission.objects.update(idle=0, running=2)
    recount.count_them_as_idle(apps, None)
    assert Submission.objects.values_list("idle", "running").get() == (1, 1)


def test_a_job_that_was_recorded_as_removed_for_want_of_history_becomes_unknown(grid, monkeypatch):
    monkeypatch.setattr(correction, "FIRST_MIRRORED_KEY", 0)
    grid.submit(f"{SLEEPER}queue 2")
    grid.act("remove", "1.0")
    grid.act("remove", "1.1")
    Job.objects.filter(id=grid.job("1.0").id).update(remove_reason=correction.LOST)
    correction.mark_lost_jobs_unknown(apps, None)
    assert (grid.job("1.0").state, grid.job("1.0").events.get().kind) == (State.UNKNOWN, Event.Kind.VANISHED)
    assert Submission.objects.values_list("removed", "unknown").get() == (1, 1)


def test_an_unanswered_read_of_an_earlier_release_is_sent_to_no_agent(grid):
    machine = grid.join().machine
    kept = agent_requests.send(machine.id, grid.owner, protocol.WriteFile(path="/a", text=""), expires_at=4e9)
    AgentRequest.objects.create(machine=machine, request={"type": "ReadFile", "path": "/a"}, expires_at=4e9)
    import_module(f"{migrations.__name__}.0042_reads_on_streams").forget_unanswered_reads(apps, None)
    assert [each.id for each in agent_requests.Feed(machine.id).next_message().new] == [kept]
