"""Each node is submitted once and no rows are left over, wherever the server is cut short."""

import copy
import sys
import time
from itertools import count

import pytest
from django.db import connection

from caraway.errors import BadInput, Conflict
from caraway.protocol import Answer
from scheduler.dags import engine, node_jobs, storage
from scheduler.files import agent_requests
from scheduler.models import Dag, Node
from scheduler.submit import clusters
from tests.support.commands import chain, jobs
from tests.support.isolation import rounds


@pytest.mark.django_db(transaction=True)
def test_a_refused_dag_leaves_no_rows(flow):
    flow.submit(jobs("a"))
    with pytest.raises(Conflict, match=r"flow\.dag is already running, as job 1\.0"):
        flow.accept()
    with pytest.raises(BadInput, match="cannot queue jobs"):
        flow.accept(append=["x = 1\nqueue 2"])
    assert (Dag.objects.count(), Node.objects.count()) == (1, 1)


def test_nodes_left_by_a_server_that_died_while_storing_them_are_cleared_away(flow, monkeypatch):
    with monkeypatch.context() as dying, pytest.raises(SystemExit):
        dying.setattr(clusters, "submit", lambda *_, **__: sys.exit())
        dying.setattr(storage, "discard_if_hidden", lambda _: None)
        flow.accept(chain("a b"))
    assert not engine.has_work()
    Dag.objects.update(created_at=0)
    storage.discard_abandoned()
    assert (Dag.objects.count(), Node.objects.count()) == (0, 0)


def dying_after(statements):
    executed = count()

    def wrapper(execute, sql, *rest):
        if "advisory" not in sql and next(executed) == statements:
            raise SystemExit
        return execute(sql, *rest)

    return wrapper


@pytest.mark.django_db(transaction=True)
def test_each_node_is_submitted_once_wherever_the_task_is_cut_short(flow):
    """A worker can be killed at any statement, and the one after it finds only what was committed."""
    flow.accept(jobs("a b c d e") + "PARENT a CHILD b c d\nPARENT b c d CHILD e")
    deaths = 0
    lifetime = 0  # each worker lasts a few statements longer than the last, until one finishes its pass
    for _ in rounds():
        if flow.dag.ended_at:
            break
        try:
            with connection.execute_wrapper(dying_after(lifetime)):
                engine.advance()
        except SystemExit:
            deaths += 1
            lifetime += 5
        else:
            lifetime = 0
        flow.run_agent_requests()
        flow.grid.negotiate()
        for name in flow.running():
            flow.grid.finish(flow.label(name))
    assert deaths > 5
    assert (flow.submitted(), flow.values("ExitCode DAG_JobsSubmitted")) == (list("abcde"), [0, 5])


@pytest.mark.django_db(transaction=True)
def test_two_workers_that_read_the_same_node_submit_it_once(flow, monkeypatch):
    flow.accept(jobs("a"))
    engine.advance()
    flow.run_agent_requests()
    read_by_both = list(node_jobs.submittable_nodes(flow.dag))
    answers = node_jobs.agent_requests.answers([read_by_both[0].agent_request_id])
    monkeypatch.setattr(node_jobs, "submittable_nodes", lambda _: copy.deepcopy(read_by_both))
    monkeypatch.setattr(node_jobs.agent_requests, "answers", lambda _: answers)
    node_jobs.submit_nodes(flow.dag_id)
    node_jobs.submit_nodes(flow.dag_id)
    assert flow.submitted() == ["a"]


def test_a_fault_in_one_dag_postpones_it_and_holds_up_no_other(flow, clock, transactional_db):
    flow.accept(jobs("a"))
    Node.objects.update(work={"retries": "many"})
    (flow.folder / "other").mkdir()
    broken, flow.folder = flow.dag, flow.folder / "other"
    flow.accept(jobs("b", "../step.sub"))
    engine.advance()
    broken.refresh_from_db()
    assert broken.postponed_until > time.time()
    assert flow.states() == {"b": "submitting"}


def test_an_agent_request_takes_only_the_first_answer_of_its_own_machine(flow):
    flow.accept(jobs("a b"))
    engine.advance()
    asked = list(Node.objects.values_list("agent_request", flat=True))
    for machine, text in (
        (flow.machine.id + 1, "a stranger's"),
        (flow.machine.id, "first"),
        (flow.machine.id, "late"),
    ):
        agent_requests.record_answers(machine, dict.fromkeys([*asked, 999], Answer(text=text)))
    assert agent_requests.answers([*asked, 999]) == {
        asked[0]: Answer(text="first"),
        asked[1]: Answer(text="first"),
    }
