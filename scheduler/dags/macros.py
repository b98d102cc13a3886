"""The macros and options that a DAG passes to a node's submit file, scripts or sub-DAG."""

from __future__ import annotations

from typing import NamedTuple

from caraway.language.dag.workflow import Options
from caraway.language.submit import literal_text
from scheduler.dags.attempts import outcome_of, tally_of
from scheduler.dags.counts import count_nodes
from scheduler.models import Dag, InlineDescription, Node


class SubmitInput(NamedTuple):
    """The arguments of the submit language's `parse`."""

    file: str
    text: str | None
    before: list[str]
    append: list[str]


def _assignment(name: str, value: str) -> str:
    """A line of a submit file. A backslash at its end is escaped, or it would continue the line."""
    if value.endswith("\\"):
        value = value[:-1] + literal_text("\\")
    return f"{name} = {value}"


def assignments(variables: dict[str, str]) -> list[str]:
    return [_assignment(name, value) for name, value in variables.items()]


def with_queue(inline: str) -> str:
    """An inline description may leave out its queue statement."""
    has_queue = any(line.lower().split()[:1] == ["queue"] for line in inline.split("\n"))
    return inline if has_queue else f"{inline}\nqueue"


def subdag_options(dag: Dag, node: Node) -> Options:
    """The options that a sub-DAG inherits from its parent."""
    options = dag.parsed_options
    return Options(
        priority=priority_of(dag, node),
        always_run_post=options.always_run_post or None,  # None leaves it to the sub-DAG's CONFIG file
        use_dag_dir=options.use_dag_dir and bool(dag.access_point_id),  # the upload page always sets it
        force=options.force,
    )


def priority_of(dag: Dag, node: Node) -> int:
    """The DAG's priority plus the node's, kept within 32 bits."""
    return max(-(2**31), min(dag.parsed_options.priority + node.priority, 2**31 - 1))


def submit_input(dag: Dag, node: Node) -> SubmitInput:
    """A node's submit file or inline description, with DAGMan's macros and the node's VARS."""
    work = node.definition
    built_in = {
        "JOB": node.name,
        "DAG_NODE_NAME": node.name,
        "RETRY": node.attempt,
        "DAG_PARENT_NAMES": node.parent_names,
        "DAG_STATUS": int(dag.status),
        "FAILED_COUNT": count_nodes(dag, Node.State.FAILED),
        "DAGManJobId": dag.controller_id,
    }
    before = [
        *(f"{name} = {literal_text(str(value))}" for name, value in built_in.items()),
        *dag.inherited,
        *assignments(work.prepended),
    ]
    append = assignments(work.appended)
    if priority := priority_of(dag, node):
        append.append(f"priority = {priority}")
    text = None
    if work.inline is not None:
        text = with_queue(InlineDescription.objects.get(id=dag.node_key(work.inline)).text)
    return SubmitInput(work.file, text, before, append)


def script_command(dag: Dag, node: Node) -> list[str]:
    """The command of the script that the node is running, with $JOB, $RETURN and the like replaced.

    As in DAGMan, a macro is replaced only where it is a whole argument, and in any letter case.
    """
    script = node.definition.pre if node.state == Node.State.PRE else node.definition.post
    assert script is not None
    macros: dict[str, object] = {
        "$JOB": node.name,
        "$NODE": node.name,
        "$RETRY": node.attempt,
        "$MAX_RETRIES": node.definition.retries,
        "$DAGID": dag.controller_id,
        "$DAG_STATUS": int(dag.status),
        "$NODE_COUNT": dag.size,
        "$QUEUED_COUNT": count_nodes(dag, Node.State.SUBMITTING, Node.State.QUEUED),
        "$DONE_COUNT": count_nodes(dag, Node.State.DONE),
        "$FAILED_COUNT": count_nodes(dag, Node.State.FAILED),
        "$FUTILE_COUNT": count_nodes(dag, Node.State.FUTILE),
    }
    if node.state == Node.State.POST:
        tally = tally_of(node)
        outcome = outcome_of(node)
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
