"""The compiler uses Django's private API, so an upgrade of Django could change what it gives."""

import inspect
import pkgutil
from importlib import import_module

import pytest
from django.db import transaction
from django.db.models import Model

from scheduler import compiled_queries
from scheduler.db import by_id
from scheduler.db.compiler import CompiledExists, CompiledQuery
from scheduler.models import (
    AgentRequest,
    AutoCluster,
    Cluster,
    Dag,
    Drain,
    Event,
    InteractiveRun,
    Job,
    Machine,
    Node,
    Notification,
    Reservation,
    Run,
    SiteRule,
    Slot,
    Submission,
    UserPriority,
    Watch,
)
from tests.support.commands import jobs
from tests.support.fake_pool import SLEEPER

NOW = 4e9


def all_queries():
    found = {}
    for module in pkgutil.iter_modules(compiled_queries.__path__, f"{compiled_queries.__name__}."):
        found |= inspect.getmembers(import_module(module.name), is_compiled)
    return found


def is_compiled(value):
    return isinstance(value, CompiledQuery | CompiledExists)


def comparable(rows):
    """Instances are equal if their ids are, so their fields and state are compared instead."""
    return [
        (type(row), vars(row) | {"_state": (row._state.db, row._state.adding)})
        if isinstance(row, Model)
        else row
        for row in rows
    ]


@pytest.fixture
def arguments(flow):
    """A value for each parameter name, on a database in which every compiled query finds something."""
    grid, machine = flow.grid, flow.machine
    grid.configure("GROUP_NAMES = ocean\nSOLVER_LIMIT = 2\nRESERVATION_DELAY = 60")
    flow.submit(jobs("a b c"))
    grid.submit(f"{SLEEPER}request_cpus = 4\nqueue 8")
    grid.negotiate()
    waiting = Job.objects.waiting().first()
    with transaction.atomic():  # undone afterwards, since these rows break the pool's invariants
        answered = AgentRequest.objects.create(machine=machine, request={}, answer={})
        pending = AgentRequest.objects.create(machine=machine, request={})
        Node.objects.filter(name="a").update(state=Node.State.READY, stale=True)
        Node.objects.filter(name="b").update(state=Node.State.SUBMITTING, agent_request=answered)
        Node.objects.filter(name="c").update(state=Node.State.WAITING, awaited=None)
        node = Node.objects.get(name="c")
        Dag.objects.update(due_at=0, postponed_until=NOW + 1, phase=Dag.Phase.CLOSING, closing_requests=[1])
        AutoCluster.objects.update(handover_until=NOW + 1, handover_terms={"barred_slots": [1]})
        Job.objects.filter(id=Job.objects.waiting().last().id).update(auto_cluster=None)
        Job.objects.filter(auto_cluster=None).update(due_at=1, deadline=2, has_policy=True)
        Cluster.objects.update(throttled=True)
        Submission.objects.filter(id=waiting.submission_id).update(finished_at=1)
        Watch.objects.create(submission_id=waiting.submission_id)
        Notification.objects.create(owner=grid.owner, route="mail", content={}, created_at=0, due_at=0)
        Run.objects.filter(id=Run.objects.latest("id").id).update(position=1)
        InteractiveRun.objects.create(run=Run.objects.latest("id"), seconds=1, used_at=0)
        Machine.objects.update(faults=[])
        Event.objects.update(logged_by=machine)
        Drain.objects.create(machine=machine, resume=True, at=0)
        Reservation.objects.create(
            slot=Slot.objects.get(), auto_cluster_id=waiting.auto_cluster_id, jobs=1, preempting=False
        )
        SiteRule.objects.create(kind=SiteRule.Kind.SUBMIT, name="small")
        UserPriority.objects.create(submitter="ada", factor=2)
        yield {
            "attempt": node.attempt,
            "auto_cluster_id": waiting.auto_cluster_id,
            "auto_cluster_ids": {waiting.auto_cluster_id},
            "category": "",
            "connection": machine.connection,
            "dag_id": flow.dag_id,
            "first_id": 1,
            "ids": {flow.dag_id, Slot.objects.get().id},
            "job_ids": [waiting.id, waiting.id + 1],
            "last_id": waiting.id,
            "machine_id": machine.id,
            "machine_ids": [machine.id],
            "node_id": node.id,
            "node_ids": [node.id],
            "now": NOW,
            "owner_id": grid.owner.id,
            "request_ids": [answered.id, pending.id],
            "state": node.state,
        }
        transaction.set_rollback(True)


def test_every_compiled_query_gives_the_rows_that_the_orm_gives(arguments):
    queries = all_queries()
    assert queries
    for name, query in queries.items():
        values = [arguments[parameter] for parameter in inspect.signature(query.queryset).parameters]
        expected = comparable(query.queryset(*values))
        assert expected, f"The fixture has no row for {name}"
        if isinstance(query, CompiledExists):
            assert query(*values) is True, name
        else:
            assert comparable(query(*values)) == expected, name
            assert comparable(query.first(1, *values)) == expected[:1], name


def test_no_compiled_query_for_existence_finds_anything_in_an_empty_pool(db):
    for name, query in all_queries().items():
        if isinstance(query, CompiledExists):
            values = [NOW for _ in inspect.signature(query.queryset).parameters]
            assert query(*values) is False, name


@pytest.mark.parametrize("model, deferred", [(Job, []), (Run, []), (Machine, ["hardware", "accounts"])])
def test_by_id_gives_what_in_bulk_gives_in_order_of_id(arguments, model, deferred):
    ids = [*model.objects.order_by("-id").values_list("id", flat=True)[:3], 10**15]
    expected = model.objects.defer(*deferred).order_by("id").in_bulk(ids)
    found = by_id(model, ids, *deferred)
    assert list(found) == list(expected) != []
    assert comparable(found.values()) == comparable(expected.values())
