"""Warnings about nodes' submit files, which are read after condor_submit_dag has returned."""

from __future__ import annotations

from caraway.language.dag.limits import MAX_WARNINGS
from scheduler.dags.reports import append_to_report
from scheduler.dags.updates import (
    OPTIONAL_WRITE_SECONDS,
    open_update,
)
from scheduler.models import Dag, Node

_MAX_LENGTH = 1000


def record_warnings(loaded: Dag, node: Node, warnings: list[str]) -> None:
    """Add warnings to the DAG's page and FILE.dagman.out. One that many nodes share is added once."""
    if not _unseen_warnings(loaded, node, warnings):
        return
    with open_update(loaded.id) as update:
        dag = update.dag
        new = _unseen_warnings(dag, node, warnings)
        dag.warnings = loaded.warnings = [*dag.warnings, *new]
        if new and dag.access_point_id:
            lines = [f"WARNING: {warning}" for warning in new]
            update.send(
                append_to_report(dag, lines, update.ledger.now),
                expires_at=update.ledger.now + OPTIONAL_WRITE_SECONDS,
            )


def _unseen_warnings(dag: Dag, node: Node, warnings: list[str]) -> list[str]:
    seen = {warning.partition(": ")[2] for warning in dag.warnings}
    texts = [warning[:_MAX_LENGTH].replace("\0", "") for warning in warnings]
    new = [f"Node {node.name}: {text}" for text in texts if text not in seen]
    return new[: MAX_WARNINGS - len(dag.warnings)]
