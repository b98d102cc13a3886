"""What "Needs attention" and a job's page say when something has gone wrong, and the remedies they offer."""

import html

import pytest

from caraway import protocol
from console.overview import attention
from scheduler.files import agent_requests
from scheduler.models import Machine, Submission
from scheduler.operations import dags
from scheduler.submit.amendments import Changes
from tests.support.fake_dags import STEP
from tests.support.fake_pool import SLEEPER


def titles(user):
    return [entry.title for entry in attention.entries(user)]


def test_each_sees_their_own_entries_and_an_operator_everyones(busy, owner, outsider, operator):
    assert titles(owner) == ["1 job held on request", "1 of 10 jobs failed in mixed"]
    assert titles(operator) == ["1 job of ada held on request", "1 of 10 jobs failed in mixed"]
    assert titles(outsider) == []


def test_dismissed_failures_stay_away_until_another_job_fails(busy, ada, owner):
    address = attention.entries(owner)[-1].dismiss_url
    assert address in ada.get("/").text
    assert ada.post(address).status_code == 200
    assert titles(owner) == ["1 job held on request"]
    busy.finish("1.4", exit_code=1)
    ada.post(address)  # from a page that had yet to show the second
    assert titles(owner)[-1] == "2 of 10 jobs failed in mixed"
    assert ada.post("/api/v1/submissions/1/dismiss").status_code == 204
    assert titles(owner) == ["1 job held on request"]


def test_failures_that_are_rerun_need_no_more_attention(busy, ada, owner, client_of, outsider):
    fields = {"mode": "file", "text": f"# Was job 1.1\n{SLEEPER}queue", "reruns": 1}
    client_of(outsider).post("/submit/queue/", fields)
    assert titles(owner)[-1] == "1 of 10 jobs failed in mixed"
    ada.post("/submit/queue/", fields)
    assert titles(owner) == ["1 job held on request"]


def test_a_lost_machine_is_listed(grid, owner):
    grid.join()
    Machine.objects.update(lost=True, connection="")
    assert titles(owner) == ["The machine node1 is lost"]


def test_all_that_ran_out_of_memory_are_released_with_more(grid, ada, owner):
    grid.configure("use POLICY : Hold_If_Memory_Exceeded")
    grid.join()
    grid.submit(f"{SLEEPER}request_memory = 128\nqueue 3")
    grid.negotiate()
    for label in ("1.0", "1.1"):
        usage = protocol.Usage(peak_memory_kb=300 * 1024)
        grid.finish(label, ending=protocol.Ending.OUT_OF_MEMORY, usage=usage)
    grid.act("hold", "1.2")
    grid.negotiate()

    assert "Do that for all 2 like it" in ada.get("/jobs/1.0/").text
    entry = attention.entries(owner)[0]
    assert (entry.title, entry.action) == ("2 jobs ran out of memory", "Release with more memory")
    assert 'name="memory" value="600"' in ada.get(entry.action_url).text
    assert "Released 2 jobs." in ada.post(entry.action_url, {"memory": 600, "total": 2}).text
    assert [grid.value(f"1.{proc}", "RequestMemory") for proc in range(3)] == [600, 600, 128]
    assert titles(owner) == ["1 job held on request"]


def test_a_policy_shows_what_it_saw_and_a_loop_is_listed(grid, ada, owner, monkeypatch):
    monkeypatch.setattr("scheduler.policy.verdicts.LONGEST_PAUSE", 1e-9)
    grid.submit(f"{SLEEPER}+Size = 7\nperiodic_hold = Size > 5\nperiodic_release = true\nqueue")
    for _ in range(14):
        grid.sweep()
    page = html.unescape(ada.get("/jobs/1.0/").text)
    assert "<code>Size > 5</code>" in page
    assert "<code>Size = 7</code>" in page
    assert "1 job being held and released in a loop" in titles(owner)


@pytest.fixture
def failed_dag(grid, flow):
    """Its one job succeeded, and its second node has no submit file."""
    flow.submit("JOB a step.sub\nJOB b missing.sub\nPARENT a CHILD b")
    grid.finish("2.0")
    flow.settle()
    return flow


def test_a_dag_that_fails_with_no_failed_job_is_shown_to_have_failed(failed_dag, ada, owner, outsider):
    assert (titles(owner), titles(outsider)) == (["The DAG flow.dag failed"], [])
    assert "1 of 2 nodes done, 1 failed" in ada.get("/submissions/1/").text
    assert "flow.dag" in ada.get("/submissions/?show=failed").text
    waited, listed = (ada.get(f"/api/v1/submissions{rest}").json() for rest in ("/1/wait", ""))
    assert (waited["failed"], waited["dag_exit_code"], listed["submissions"][0]["dag_exit_code"]) == (0, 1, 1)
    ada.post(attention.entries(owner)[0].dismiss_url)
    assert titles(owner) == []


def test_a_dag_that_was_submitted_again_points_to_its_new_run(failed_dag, grid, ada, owner, monkeypatch):
    assert "Retry failed nodes" in ada.get("/submissions/1/").text
    failed_dag.write("missing.sub", f"{STEP}queue")
    failed_dag.submit()
    assert ada.get("/api/v1/submissions/2").json()["dag_exit_code"] is None
    grid.finish("4.0")
    failed_dag.settle()
    page = ada.get("/submissions/1/").text
    assert (titles(owner), "Submitted again as #2" in page, "Retry failed nodes" in page) == ([], True, False)
    assert ada.get("/api/v1/submissions/2").json()["dag_exit_code"] == 0

    monkeypatch.setattr(agent_requests, "ask", lambda machine, by, request: failed_dag.answer(request))
    warnings = dags.retry(owner, Submission.objects.get(id=1), Changes()).warnings
    assert warnings == ["flow.dag was run again as submission 2. What it did is repeated."]
