"""What follows when one of a node's steps ends: the next step, another attempt, or the node's end."""

from __future__ import annotations

import posixpath

from django.db.models import Q

from caraway.language.dag.workflow import Kind
from caraway.protocol import WriteFile
from scheduler import db
from scheduler.compiled_queries.dags import nodes_with_parents_done
from scheduler.dags.attempts import NOT_SUBMITTED, REMOVED, SKIPPED, Outcome, ending, outcome_of, stored
from scheduler.dags.updates import Progress, S
from scheduler.models import Dag, Node

_KEPT_OUTPUT = 4000  # characters
_READ_AHEAD = 500  # nodes, so that a long chain of descendants does not take a query for each


def script_ended(
    progress: Progress, node: Node, code: int, error: str = "", printed: str = "", job: int | None = None
) -> None:
    """`error` is why it could not be run. `job` is the one that failed, for a script that ran as a job."""
    work, before = node.task, node.state == S.PRE
    script = work.pre if before else work.post
    assert script is not None
    progress.end_step(node)
    if script.debug_file and printed:
        path = posixpath.join(progress.dag.directory, work.directory, script.debug_file)
        progress.send(WriteFile(path=path, text=printed, append=True), expires_at=progress.ledger.now + 600)
    if _stopping(progress):
        progress.move(node, S.STOPPED, ended_at=progress.ledger.now)
        return
    if code == script.defer_status:
        progress.move(node, S.DEFERRED, not_before=progress.ledger.now + script.defer_seconds)
        return
    outcome = outcome_of(node)
    if code:
        how = f"could not be run: {error.rstrip('.')}" if error else ending(code)
        outcome.reason = f"Its {'PRE' if before else 'POST'} script {how}."
        outcome.output, outcome.script_job = printed[-_KEPT_OUTPUT:].replace("\0", ""), job
    if before:
        outcome.pre = code
        _after_pre(progress, node, outcome, code)
    else:
        outcome.post = code
        _conclude(progress, node, outcome, code)


def _after_pre(progress: Progress, node: Node, outcome: Outcome, code: int) -> None:
    work = node.task
    if code == work.pre_skip:
        _succeed(progress, node, outcome)
    elif code and code != work.abort_on and work.post and progress.dag.chosen.always_run_post:
        outcome.job = SKIPPED
        progress.move(node, S.POST_DUE, outcome=stored(outcome))
    elif code:
        _conclude(progress, node, outcome, code)
    else:
        progress.move(node, S.READY, outcome=stored(outcome))


def job_ended(progress: Progress, node: Node, code: int, error: str = "") -> None:
    """`error` is why it could not be submitted."""
    progress.end_step(node)
    outcome = outcome_of(node)
    outcome.job = code
    if code:
        what = "Its sub-DAG" if node.kind == Kind.SUBDAG else "Its job"
        outcome.reason = f"{what} could not be submitted: {error}" if error else f"{what} {ending(code)}."
    if _stopping(progress) and (code == REMOVED or node.task.post):
        progress.move(node, S.STOPPED, ended_at=progress.ledger.now)
    elif node.task.post:
        progress.move(node, S.POST_DUE, outcome=stored(outcome))
    else:
        _conclude(progress, node, outcome, code)


def _stopping(progress: Progress) -> bool:
    return progress.dag.phase == Dag.Phase.STOPPING


def _conclude(progress: Progress, node: Node, outcome: Outcome, code: int) -> None:
    work, dag = node.task, progress.dag
    if code == work.abort_on and dag.phase == Dag.Phase.RUNNING:
        dag.exit_code = code % 256 if work.abort_return is None else work.abort_return
        dag.status = Dag.Status.OK if work.abort_return == 0 else Dag.Status.ABORTED
        dag.phase = Dag.Phase.STOPPING
        dag.reason = f"Node {node.name} ended with {code}, which aborts the DAG."
    hopeless = code == work.unless_exit or outcome.job == NOT_SUBMITTED or _stopping(progress)
    if not code:
        _succeed(progress, node, outcome)
    elif node.attempt < work.retries and not hopeless:
        progress.move(node, S(node.opening), attempt=node.attempt + 1, tally=None, outcome=None)
    else:
        progress.move(node, S.FAILED, outcome=stored(outcome), ended_at=progress.ledger.now)
        if not _stopping(progress):  # what stopped it has set the status
            dag.status = dag.status or Dag.Status.NODE_FAILED
        _give_up_on(progress, node.children)


def _succeed(progress: Progress, node: Node, outcome: Outcome) -> None:
    codes = Outcome(outcome.pre, outcome.job, outcome.post)
    progress.move(node, S.DONE, outcome=stored(codes), ended_at=progress.ledger.now)
    if not _stopping(progress):
        _release(progress, node.children)


def _release(progress: Progress, children: list[int]) -> None:
    """Waiting nodes are never loaded, so these queries need not see the changes yet to be written."""
    if not children:
        return
    keys = [progress.dag.node_key(number) for number in children]
    db.update(Node, {key: {} for key in keys}, "waiting_on = waiting_on - 1")
    for key, kind, category, opening in nodes_with_parents_done(keys):
        progress.move_unloaded(key, kind, category, S.WAITING, opening)
        if kind == Kind.JOIN:
            _release(progress, Node.objects.values_list("children", flat=True).get(id=key))


def _give_up_on(progress: Progress, children: list[int]) -> None:
    """Mark as futile all that waits, however indirectly, for a failed node."""
    if not children:
        return
    progress.write_nodes()
    read: dict[int, tuple[str, str, list[int]]] = {}
    frontier = set(map(progress.dag.node_key, children))
    reached = set(frontier)
    while frontier:
        for chunk in db.chunks(sorted(frontier - read.keys()), 5000):
            ahead = Q(id__range=(chunk[-1], chunk[-1] + min(len(reached) - 1, _READ_AHEAD)))
            rows = Node.objects.filter(Q(id__in=chunk) | ahead).values_list("id", "state", "kind", "children")
            read |= {row[0]: row[1:] for row in rows}
        following = set[int]()
        for key in frontier:
            state, kind, below = read[key]
            if state == S.WAITING:
                progress.move_unloaded(key, kind, "", state, S.FUTILE)
                following.update(map(progress.dag.node_key, below))
        frontier = following - reached
        reached |= frontier
