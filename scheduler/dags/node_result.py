"""What follows when a node's PRE script, job or POST script ends: its next part, a retry, or its end."""

from __future__ import annotations

import posixpath

from django.db.models import Q

from caraway.language.dag.workflow import Kind
from caraway.protocol import WriteFile
from scheduler import db
from scheduler.compiled_queries.dags import nodes_with_parents_done
from scheduler.dags.attempts import (
    NOT_SUBMITTED,
    REMOVED,
    SKIPPED,
    Outcome,
    as_column,
    describe_exit,
    outcome_of,
)
from scheduler.dags.updates import (
    OPTIONAL_WRITE_SECONDS,
    DagUpdate,
)
from scheduler.models import Dag, Node

_KEPT_OUTPUT = 4000  # characters
_READ_AHEAD = 500  # nodes, so that a long chain of descendants does not take a query for each


def script_ended(
    update: DagUpdate, node: Node, code: int, error: str = "", output: str = "", job: int | None = None
) -> None:
    """Record the exit code of the node's PRE or POST script, and move the node on.

    `error` says why the script could not be run. `job` is the id of the failed job, if it ran as one.
    """
    work = node.definition
    is_pre = node.state == Node.State.PRE
    script = work.pre if is_pre else work.post
    assert script is not None
    update.stop_waiting(node)
    if script.debug_file and output:
        path = posixpath.join(update.dag.directory, work.directory, script.debug_file)
        update.send(
            WriteFile(path=path, text=output, append=True),
            expires_at=update.ledger.now + OPTIONAL_WRITE_SECONDS,
        )
    if _is_stopping(update):
        update.move(node, Node.State.STOPPED, ended_at=update.ledger.now)
        return
    if code == script.defer_status:
        update.move(node, Node.State.DEFERRED, not_before=update.ledger.now + script.defer_seconds)
        return
    outcome = outcome_of(node)
    if code:
        how = f"could not be run: {error.rstrip('.')}" if error else describe_exit(code)
        outcome.reason = f"Its {'PRE' if is_pre else 'POST'} script {how}."
        outcome.output = output[-_KEPT_OUTPUT:].replace("\0", "")
        outcome.script_job = job
    if is_pre:
        outcome.pre = code
        _after_pre(update, node, outcome, code)
    else:
        outcome.post = code
        _conclude(update, node, outcome, code)


def _after_pre(update: DagUpdate, node: Node, outcome: Outcome, code: int) -> None:
    work = node.definition
    if code == work.pre_skip:
        _succeed(update, node, outcome)
    elif code and code != work.abort_on and work.post and update.dag.parsed_options.always_run_post:
        outcome.job = SKIPPED
        update.move(node, Node.State.POST_DUE, outcome=as_column(outcome))
    elif code:
        _conclude(update, node, outcome, code)
    else:
        update.move(node, Node.State.READY, outcome=as_column(outcome))


def job_ended(update: DagUpdate, node: Node, code: int, error: str = "") -> None:
    """Record the exit code of the node's job, and move the node on. `error`: why it was not submitted."""
    update.stop_waiting(node)
    outcome = outcome_of(node)
    outcome.job = code
    if code:
        what = "Its sub-DAG" if node.kind == Kind.SUBDAG else "Its job"
        outcome.reason = (
            f"{what} could not be submitted: {error}" if error else f"{what} {describe_exit(code)}."
        )
    if _is_stopping(update) and (code == REMOVED or node.definition.post):
        update.move(node, Node.State.STOPPED, ended_at=update.ledger.now)
    elif node.definition.post:
        update.move(node, Node.State.POST_DUE, outcome=as_column(outcome))
    else:
        _conclude(update, node, outcome, code)


def _is_stopping(update: DagUpdate) -> bool:
    return update.dag.phase == Dag.Phase.STOPPING


def _conclude(update: DagUpdate, node: Node, outcome: Outcome, code: int) -> None:
    """End an attempt whose last part gave `code`, applying ABORT-DAG-ON, RETRY and UNLESS-EXIT."""
    work = node.definition
    dag = update.dag
    if code == work.abort_on and dag.phase == Dag.Phase.RUNNING:
        dag.exit_code = code % 256 if work.abort_return is None else work.abort_return
        dag.status = Dag.Status.OK if work.abort_return == 0 else Dag.Status.ABORTED
        dag.phase = Dag.Phase.STOPPING
        dag.reason = f"Node {node.name} ended with {code}, which aborts the DAG."
    rules_out_retry = code == work.unless_exit or outcome.job == NOT_SUBMITTED or _is_stopping(update)
    if not code:
        _succeed(update, node, outcome)
    elif node.attempt < work.retries and not rules_out_retry:
        update.move(node, Node.State(node.opening), attempt=node.attempt + 1, tally=None, outcome=None)
    else:
        update.move(node, Node.State.FAILED, outcome=as_column(outcome), ended_at=update.ledger.now)
        if not _is_stopping(update):  # an abort or a removal has set the status already
            dag.status = dag.status or Dag.Status.NODE_FAILED
        _mark_futile(update, node.children)


def _succeed(update: DagUpdate, node: Node, outcome: Outcome) -> None:
    codes = Outcome(outcome.pre, outcome.job, outcome.post)
    update.move(node, Node.State.DONE, outcome=as_column(codes), ended_at=update.ledger.now)
    if not _is_stopping(update):
        _release_children(update, node.children)


def _release_children(update: DagUpdate, children: list[int]) -> None:
    """Count one more parent done for each child, and start the children that wait for no other.

    The query need not see pending changes, since no waiting node is loaded and changed in memory.
    """
    if not children:
        return
    keys = [update.dag.node_key(number) for number in children]
    db.update(Node, {key: {} for key in keys}, "waiting_on = waiting_on - 1")
    for key, kind, category, opening in nodes_with_parents_done(keys):
        update.move_unloaded(key, kind, category, Node.State.WAITING, opening)
        if kind == Kind.JOIN:
            _release_children(update, Node.objects.values_list("children", flat=True).get(id=key))


def _mark_futile(update: DagUpdate, children: list[int]) -> None:
    """Mark every waiting descendant of a failed node as futile, breadth first."""
    if not children:
        return
    update.write_nodes()
    rows_by_id: dict[int, tuple[str, str, list[int]]] = {}
    frontier = set(map(update.dag.node_key, children))
    reached = set(frontier)
    while frontier:
        for chunk in db.chunks(sorted(frontier - rows_by_id.keys()), 5000):
            ahead = Q(id__range=(chunk[-1], chunk[-1] + min(len(reached) - 1, _READ_AHEAD)))
            rows = Node.objects.filter(Q(id__in=chunk) | ahead).values_list("id", "state", "kind", "children")
            rows_by_id |= {row[0]: row[1:] for row in rows}
        following = set[int]()
        for key in frontier:
            state, kind, grandchildren = rows_by_id[key]
            if state == Node.State.WAITING:
                update.move_unloaded(key, kind, "", state, Node.State.FUTILE)
                following.update(map(update.dag.node_key, grandchildren))
        frontier = following - reached
        reached |= frontier
