"""Writes the text of a rescue file, in a form that HTCondor's DAGMan can resume from too."""

from __future__ import annotations

import time

from caraway.language.dag.lines import quote_name


def rescue_text(file: str, at: float, total: int, done: list[str], failed: list[str]) -> str:
    head = [
        "Rescue DAG file, created after running",
        f"  the {' '.join(file.splitlines())} DAG file",
        f"Created {time.strftime('%m/%d/%Y %H:%M:%S', time.gmtime(at))} UTC",
        "Rescue DAG version: 2.1.0",
        "",
        f"Total number of Nodes: {total}",
        f"Nodes premarked DONE: {len(done)}",
        f"Nodes that failed: {len(failed)}",
        f"  {','.join([*failed, '<ENDLIST>'])}",
    ]
    lines = [*(f"# {line}".rstrip() for line in head), "", *(f"DONE {quote_name(name)}" for name in done)]
    return "\n".join(lines) + "\n"
