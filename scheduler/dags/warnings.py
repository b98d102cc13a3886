"""The warnings that a DAG's nodes draw as they are submitted, when no command is there to print them."""

from __future__ import annotations

import posixpath
import time

from caraway.language.dag.limits import MAX_WARNINGS
from caraway.protocol import WriteFile
from scheduler.dags.updates import progressing
from scheduler.models import Dag, Node

_LONGEST = 1000


def keep_warnings(loaded: Dag, node: Node, warnings: list[str]) -> None:
    """For its page and its FILE.dagman.out. A file that many nodes share is told of once."""
    if not _new(loaded, node, warnings):
        return
    with progressing(loaded.id) as progress:
        dag = progress.dag
        new = _new(dag, node, warnings)
        dag.warnings = loaded.warnings = [*dag.warnings, *new]
        if new and dag.access_point_id:
            stamp = time.strftime("%m/%d/%y %H:%M:%S", time.localtime(progress.ledger.now))
            path = posixpath.join(dag.directory, dag.chosen.report_path(dag.files[0]))
            text = "".join(f"{stamp} WARNING: {warning}\n" for warning in new)
            progress.send(WriteFile(path=path, text=text, append=True), expires_at=progress.ledger.now + 600)


def _new(dag: Dag, node: Node, warnings: list[str]) -> list[str]:
    told = {warning.partition(": ")[2] for warning in dag.warnings}
    texts = [warning[:_LONGEST].replace("\0", "") for warning in warnings]
    new = [f"Node {node.name}: {text}" for text in texts if text not in told]
    return new[: MAX_WARNINGS - len(dag.warnings)]
