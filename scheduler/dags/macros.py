"""What a node's submit description and scripts are told of the node and its DAG."""

from __future__ import annotations

from typing import NamedTuple

from caraway.language.dag.workflow import Options
from caraway.language.submit import literal_text
from scheduler.dags.attempts import outcome_of, tally_of
from scheduler.dags.updates import S, count
from scheduler.models import Dag, InlineDescription, Node


class Wording(NamedTuple):
    """The arguments of the submit language's `parse`."""

    file: str
    text: str | None
    before: list[str]
    append: list[str]


def _line(name: str, value: str) -> str:
    """A last backslash would continue the line."""
    return f"{name} = {value[:-1]}{literal_text(value[-1])}" if value.endswith("\\") else f"{name} = {value}"


def subdag_options(dag: Dag, node: Node) -> Options:
    """What a sub-DAG takes from its parent."""
    chosen = dag.chosen
    return Options(
        priority=priority_of(dag, node),
        always_run_post=chosen.always_run_post or None,  # or its own CONFIG could not turn it on
        use_dag_dir=chosen.use_dag_dir and bool(dag.access_point_id),  # the upload page always sets it
        force=chosen.force,
    )


def priority_of(dag: Dag, node: Node) -> int:
    return max(-(2**31), min(dag.chosen.priority + node.priority, 2**31 - 1))


def wording(dag: Dag, node: Node) -> Wording:
    work = node.task
    facts = {
        "JOB": node.name,
        "DAG_NODE_NAME": node.name,
        "RETRY": node.attempt,
        "DAG_PARENT_NAMES": node.parent_names,
        "DAG_STATUS": int(dag.status),
        "FAILED_COUNT": count(dag, S.FAILED),
        "DAGManJobId": dag.controller_id,
    }
    before = [
        *(f"{name} = {literal_text(str(value))}" for name, value in facts.items()),
        *dag.inherited,
        *(_line(name, value) for name, value in work.prepended.items()),
    ]
    append = [_line(name, value) for name, value in work.appended.items()]
    if priority := priority_of(dag, node):
        append.append(f"priority = {priority}")
    text = None
    if work.inline is not None:
        text = InlineDescription.objects.get(id=dag.node_key(work.inline)).text
        if not any(line.lower().split()[:1] == ["queue"] for line in text.split("\n")):
            text += "\nqueue"
    return Wording(work.file, text, before, append)


def script_command(dag: Dag, node: Node) -> list[str]:
    """A macro is replaced only where it is a whole argument, in any letter case."""
    script = node.task.pre if node.state == S.PRE else node.task.post
    assert script is not None
    macros: dict[str, object] = {
        "$JOB": node.name,
        "$NODE": node.name,
        "$RETRY": node.attempt,
        "$MAX_RETRIES": node.task.retries,
        "$DAGID": dag.controller_id,
        "$DAG_STATUS": int(dag.status),
        "$NODE_COUNT": dag.size,
        "$QUEUED_COUNT": count(dag, S.SUBMITTING, S.QUEUED),
        "$DONE_COUNT": count(dag, S.DONE),
        "$FAILED_COUNT": count(dag, S.FAILED),
        "$FUTILE_COUNT": count(dag, S.FUTILE),
    }
    if node.state == S.POST:
        tally, outcome = tally_of(node), outcome_of(node)
        codes = sorted(tally.exit_codes.items())
        macros |= {
            "$RETURN": outcome.job,
            "$PRE_SCRIPT_RETURN": -1 if outcome.pre is None else outcome.pre,
            "$SUCCESS": outcome.job == 0,
            "$CLUSTERID": tally.cluster or -1,
            "$JOBID": f"{tally.cluster or -1}.{tally.submitted - 1}",
            "$JOB_COUNT": tally.submitted,
            "$JOB_ABORT_COUNT": tally.removed,
            "$EXIT_CODES": ",".join(str(code) for code, _ in codes),
            "$EXIT_CODE_COUNTS": ",".join(f"{code}:{jobs}" for code, jobs in codes),
        }
    program, *arguments = script.command
    return [program, *(str(macros.get(word.upper(), word)) for word in arguments)]
