"""The one way to change a DAG: its nodes, its counts and its controller's ad change in one transaction."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypedDict, Unpack

from django.db.models import ForeignKey, QuerySet

from caraway.language.dag.workflow import Kind
from caraway.protocol import Request
from scheduler import db, signals
from scheduler.dags.counts import JOB_COUNTS, add_to_counts, status_attributes
from scheduler.db import by_id
from scheduler.files import agent_requests
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Dag, Job, Node, State
from scheduler.models.jobs import job_key

ACTOR = "DAG"
OPTIONAL_WRITE_SECONDS = 600  # after this, a write of a warning or a script's output is given up
_PLAIN_COLUMNS = ("phase", "status", "exit_code", "reason", "due_at", "ended_at")
_JSON_COLUMNS = ("counts", "jobs", "throttles", "closing_requests", "warnings")


class NodeColumns(TypedDict, total=False):
    """The columns of a node that may change. Its state changes only by `DagUpdate.move`."""

    attempt: int
    agent_request_id: int | None
    awaited_id: int | None
    stale: bool
    not_before: float
    tally: object
    outcome: object
    began_at: float | None
    started_at: float | None
    ended_at: float | None


def load_dag(dag_id: int) -> Dag:
    return by_id(Dag, [dag_id])[dag_id]


def controller_of(dag: Dag) -> Iterable[Job]:
    return by_id(Job, [job_key(dag.controller_id or 0, 0)]).values()


def load_related(dag: Dag, *relations: str) -> None:
    """Load the DAG's related rows with compiled queries. Django would compile a query for each access."""
    for name in relations:
        field = Dag._meta.get_field(name)
        assert isinstance(field, ForeignKey)
        if (key := getattr(dag, field.attname)) and not field.is_cached(dag):
            field.set_cached_value(dag, by_id(field.remote_field.model, [key])[key])


class DagUpdate:
    """Changes to one DAG, gathered in memory inside the ledger's transaction and written by `flush`.

    The DAG's own columns are changed by assigning to `dag`. Its nodes are changed by `change` and `move`.
    """

    def __init__(self, ledger: Ledger, dag: Dag) -> None:
        self.ledger = ledger
        self.dag = dag
        (self.controller,) = ledger.load(controller_of(dag))
        self._saved = self._dag_columns()
        self._node_changes: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self._finished_request_ids: list[int] = []

    def _dag_columns(self) -> dict[str, Any]:
        """The DAG's columns that change, as they are stored."""
        plain = {name: getattr(self.dag, name) for name in _PLAIN_COLUMNS}
        plain |= {"phase": str(self.dag.phase), "status": int(self.dag.status)}
        return plain | {name: db.as_json(getattr(self.dag, name)) for name in _JSON_COLUMNS}

    @property
    def may_submit(self) -> bool:
        """Whether a node may be submitted: none while the DAG is held, and only FINAL after removal."""
        if self.controller.state == State.REMOVED:
            return (
                self.dag.phase == Dag.Phase.FINAL
                and self.dag.status == Dag.Status.REMOVED
                and self.controller.in_queue
            )
        return self.controller.state != State.HELD

    def nodes(self) -> QuerySet[Node]:
        """The DAG's nodes. Pending changes are written first, so that a query sees them."""
        self.write_nodes()
        return Node.objects.filter(dag=self.dag)

    def write_nodes(self) -> None:
        for columns in self._node_changes.values():
            for name in ("tally", "outcome"):
                if columns.get(name) is not None:
                    columns[name] = db.as_json(columns[name])
        db.update(Node, self._node_changes)
        self._node_changes.clear()

    def change(self, node: Node, **columns: Unpack[NodeColumns]) -> None:
        node.__dict__.update(columns)
        self._node_changes[node.id].update(columns)

    def move(self, node: Node, state: Node.State, **columns: Unpack[NodeColumns]) -> None:
        """Put a node in a new state, and adjust the DAG's counts to match."""
        self.move_unloaded(node.id, node.kind, node.category, node.state, state)
        node.state = state.value
        self.change(node, **columns)

    def move_unloaded(self, key: int, kind: str, category: str, old: str, new: str) -> None:
        """`move`, for a node that is not loaded. One node's end can affect too many others to load."""
        self._node_changes[key]["state"] = str(new)
        if kind != Kind.JOIN:
            add_to_counts(self.dag, str(old), category, -1)
            add_to_counts(self.dag, str(new), category, +1)

    def count_jobs(self, changes: Counter[str]) -> None:
        self.dag.jobs = {name: self.dag.jobs.get(name, 0) + changes[name] for name in JOB_COUNTS}

    def send(self, request: Request, expires_at: float | None = None) -> int:
        """Send a request to the DAG's access point, and return its id. The answer wakes the engine."""
        assert self.dag.access_point_id is not None
        load_related(self.dag, "owner")
        return agent_requests.send(
            self.dag.access_point_id,
            self.dag.owner,
            request,
            wakes=signals.ADVANCE_DAGS,
            expires_at=expires_at,
        )

    def stop_waiting(self, node: Node) -> None:
        """Stop waiting for the node's agent request or cluster. A script that still runs is killed."""
        if node.agent_request_id:
            self._finished_request_ids.append(node.agent_request_id)
        self.change(node, agent_request_id=None, awaited_id=None, stale=False, not_before=0)

    def schedule_pass(self, at: float = 0) -> None:
        """Have the engine return to this DAG no later than `at`. The default is at once."""
        self.dag.due_at = at if self.dag.due_at is None else min(at, self.dag.due_at)

    def flush(self) -> None:
        self.write_nodes()
        if self._finished_request_ids:
            agent_requests.forget(self._finished_request_ids)
        attributes = status_attributes(self.dag)
        if not attributes.items() <= self.controller.attributes.items():
            attributes["DAG_AdUpdateTime"] = str(int(self.ledger.now))
            lifecycle.show_dag_status(self.ledger, self.controller, attributes)
        changed = {name: value for name, value in self._dag_columns().items() if value != self._saved[name]}
        if changed:
            db.update(Dag, {self.dag.id: changed})
            signals.announce(signals.JOBS)


@contextmanager
def open_update(dag_id: int) -> Iterator[DagUpdate]:
    """Open a transaction in which to change the DAG. The changes are written as the block ends."""
    with open_ledger(ACTOR) as ledger:
        update = DagUpdate(ledger, load_dag(dag_id))
        yield update
        update.flush()
