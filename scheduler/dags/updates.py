"""The unit of work through which a DAG changes: its nodes, its counts and its controller's ad, together."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db.models import ForeignKey, QuerySet

from caraway.language.dag.workflow import Kind
from caraway.language.values import Ad
from caraway.protocol import Request
from scheduler import db, signals
from scheduler.db import by_id
from scheduler.files import agent_requests
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Dag, Job, Node, State
from scheduler.models.jobs import job_key

ACTOR = "DAG"
S = Node.State
UNDER_WAY = (S.PRE_DUE, S.PRE, S.READY, S.SUBMITTING, S.QUEUED, S.POST_DUE, S.POST, S.DEFERRED)
_PUBLISHED_COUNTS = ("submitted", "idle", "running", "held", "completed")
JOB_COUNTS = (*_PUBLISHED_COUNTS, "failed")
_NODE_COUNTS = {
    "Done": (S.DONE,),
    "Prerun": (S.PRE_DUE, S.PRE),
    "Queued": (S.SUBMITTING, S.QUEUED),
    "Postrun": (S.POST_DUE, S.POST),
    "Holdrun": (),
    "Ready": (S.READY, S.DEFERRED),
    "Unready": (S.WAITING, S.STOPPED),
    "Failed": (S.FAILED,),
    "Futile": (S.FUTILE,),
}
_THROTTLED_AS = {S.READY.value: "ready", S.SUBMITTING.value: "queued", S.QUEUED.value: "queued"}
_CHANGING = ("phase", "status", "exit_code", "reason", "due_at", "ended_at")
_CHANGING_JSON = ("counts", "jobs", "throttles", "closing_requests", "warnings")


def count(dag: Dag, *states: str) -> int:
    return sum(dag.counts.get(state, 0) for state in states)


def add_to_counts(dag: Dag, state: str, category: str, step: int) -> None:
    dag.counts[state] = dag.counts.get(state, 0) + step
    if category and state in _THROTTLED_AS:
        dag.throttles[category][_THROTTLED_AS[state]] += step


def attributes_of(dag: Dag) -> Ad:
    numbers = {
        "DAG_NodesTotal": dag.size,
        **{f"DAG_Nodes{name}": count(dag, *states) for name, states in _NODE_COUNTS.items()},
        **{f"DAG_Jobs{name.capitalize()}": dag.jobs.get(name, 0) for name in _PUBLISHED_COUNTS},
        "DAG_Status": int(dag.status),
        "DAG_InRecovery": 0,
    }
    return {name: str(number) for name, number in numbers.items()}


def load_dag(dag_id: int) -> Dag:
    return by_id(Dag, [dag_id])[dag_id]


def controller_of(dag: Dag) -> Iterable[Job]:
    return by_id(Job, [job_key(dag.controller_id or 0, 0)]).values()


def attach(dag: Dag, *relations: str) -> None:
    """Read related rows by prepared queries, where Django would compile one for each."""
    for name in relations:
        field = Dag._meta.get_field(name)
        assert isinstance(field, ForeignKey)
        if (key := getattr(dag, field.attname)) and not field.is_cached(dag):
            field.set_cached_value(dag, by_id(field.remote_field.model, [key])[key])


class Progress:
    def __init__(self, ledger: Ledger, dag: Dag) -> None:
        self.ledger, self.dag = ledger, dag
        (self.controller,) = ledger.load(controller_of(dag))
        self._saved = self._state()
        self._changes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self._spent_agent_requests: list[int] = []

    def _state(self) -> dict[str, Any]:
        """The DAG's columns that change, as they are stored."""
        plain = {name: getattr(self.dag, name) for name in _CHANGING}
        plain |= {"phase": str(self.dag.phase), "status": int(self.dag.status)}
        return plain | {name: db.as_json(getattr(self.dag, name)) for name in _CHANGING_JSON}

    @property
    def may_submit(self) -> bool:
        """Once it is removed, only its FINAL node may be."""
        if self.controller.state == State.REMOVED:
            return (
                self.dag.phase == Dag.Phase.FINAL
                and self.dag.status == Dag.Status.REMOVED
                and self.controller.in_queue
            )
        return self.controller.state != State.HELD

    def nodes(self) -> QuerySet[Node]:
        """With all changes so far."""
        self.write_nodes()
        return Node.objects.filter(dag=self.dag)

    def write_nodes(self) -> None:
        for columns in self._changes.values():
            for name in ("tally", "outcome"):
                if columns.get(name) is not None:
                    columns[name] = db.as_json(columns[name])
        db.update(Node, self._changes)
        self._changes.clear()

    def change(self, node: Node, **columns: Any) -> None:
        node.__dict__.update(columns)
        self._changes[node.id].update(columns)

    def move(self, node: Node, state: Node.State, **columns: Any) -> None:
        self.move_unloaded(node.id, node.kind, node.category, node.state, state)
        self.change(node, state=state.value, **columns)

    def move_unloaded(self, key: int, kind: str, category: str, old: str, new: str) -> None:
        """For the many nodes that one ending can reach, which would be slow to load."""
        self._changes[key]["state"] = str(new)
        if kind != Kind.JOIN:
            add_to_counts(self.dag, str(old), category, -1)
            add_to_counts(self.dag, str(new), category, +1)

    def count_jobs(self, steps: Counter[str]) -> None:
        self.dag.jobs = {name: self.dag.jobs.get(name, 0) + steps[name] for name in JOB_COUNTS}

    def send(self, request: Request, expires_at: float | None = None) -> int:
        assert self.dag.access_point_id is not None
        attach(self.dag, "owner")
        machine, owner = self.dag.access_point_id, self.dag.owner
        return agent_requests.send(machine, owner, request, wakes=signals.ADVANCE_DAGS, expires_at=expires_at)

    def end_step(self, node: Node) -> None:
        """Stop waiting for the node's agent request or cluster. A script that still runs is killed."""
        if node.agent_request_id:
            self._spent_agent_requests.append(node.agent_request_id)
        self.change(node, agent_request_id=None, awaited_id=None, stale=False, not_before=0)

    def look_again(self, at: float = 0) -> None:
        self.dag.due_at = at if self.dag.due_at is None else min(at, self.dag.due_at)

    def flush(self) -> None:
        self.write_nodes()
        if self._spent_agent_requests:
            agent_requests.forget(self._spent_agent_requests)
        attributes = attributes_of(self.dag)
        if not attributes.items() <= self.controller.attributes.items():
            attributes["DAG_AdUpdateTime"] = str(int(self.ledger.now))
            lifecycle.show_dag_status(self.ledger, self.controller, attributes)
        if changed := {name: value for name, value in self._state().items() if value != self._saved[name]}:
            db.update(Dag, {self.dag.id: changed})
            signals.announce(signals.JOBS)


@contextmanager
def progressing(dag_id: int) -> Iterator[Progress]:
    with open_ledger(ACTOR) as ledger:
        progress = Progress(ledger, load_dag(dag_id))
        yield progress
        progress.flush()
