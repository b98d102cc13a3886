"""`condor_q -analyze` and `-better-analyze`: the pool's answer to why each job waits."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator

from caraway.cli import output_flags
from caraway.cli.job_status import COMPLETED, HELD, REMOVED, RUNNING, SUSPENDED
from caraway.cli.output import format_time, one_line
from caraway.client.rest import Client
from caraway.errors import Conflict, NotAllowed
from caraway.language.old_strings import to_old

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from caraway.cli.output_flags import Row

COLUMNS = ["JobStatus", "HoldReason"]
_STATES = {
    RUNNING: "is running",
    REMOVED: "is removed",
    COMPLETED: "is completed",
    HELD: "is held",
    SUSPENDED: "is suspended",
}
_UNITS = {"memory": " MB", "disk": " KB"}


def print_analyses(client: Client, rows: Iterable[Row], in_full: bool) -> None:
    """Print why each job is not running. The rows hold a job's id and then COLUMNS."""
    for label, status, hold_reason in rows:
        output_flags.print_lines(_analysis(client, label, status, hold_reason, in_full))


def _analysis(
    client: Client, label: str, status: int, hold_reason: str | None, in_full: bool
) -> Iterator[str]:
    head = "\n{}.{:0>3}:  ".format(*label.split("."))
    if status in _STATES:
        yield f"{head}Job {_STATES[status]}." + (f"\n\nHold reason: {hold_reason}" if hold_reason else "")
        return
    try:
        why = client.get(f"/jobs/{label}/why")
    except (Conflict, NotAllowed) as refusal:
        yield f"{head}{refusal}"
        return
    due = f" It is due at {format_time(why['due_at'])}." if why["due_at"] else ""
    yield head + one_line(why["sentence"]) + due
    if survey := why["survey"]:
        if in_full and survey["machines"]:
            yield from _clause_tables(survey)
        yield from _machine_counts(survey)
    if why["holders"]:
        yield "\nIn use by:"
        yield from (f"  {holder['amount']:6g} {one_line(holder['submitter'])}" for holder in why["holders"])
    if fix := why["fix"]:
        edits = [word for name, text in fix["attributes"].items() for word in (name, to_old(text))]
        command = ["condor_qedit", label, *edits] if edits else ["condor_on", fix["turn_on"]]
        yield f"\nTo let it run: {one_line(fix['label'])}\n    {shlex.join(command)}"


def _clause_tables(survey: Any) -> Iterator[str]:
    """The tables of -better-analyze: machines by clause of Requirements, and requests against slots."""
    yield "\nThe Requirements expression reduces to these conditions:\n"
    yield "        Machines  With those\nStep     Matched       above  Condition"
    yield "-----  ---------  ----------  ---------"
    for step, clause in enumerate(survey["clauses"]):
        label = f"[{step}]"
        yield f"{label:5}  {clause['machines']:9}  {clause['together']:10}  {one_line(clause['text'])}"
        if clause["hint"]:
            yield " " * 30 + one_line(clause["hint"])
    yield f"\n{'Resource':12} {'Asked':>16} {'Largest slot':>16}"
    for size in survey["sizes"]:
        asked, largest = (
            f"{size[name]:.0f}{_UNITS.get(size['resource'], '')}" for name in ("asked", "largest")
        )
        yield f"{size['resource']:12} {asked:>16} {largest:>16}"


def _machine_counts(survey: Any) -> Iterator[str]:
    plural = "" if survey["machines"] == 1 else "s"
    yield f"\nOf {survey['machines']} machine{plural},"
    yield f"  {survey['machines'] - survey['wanted']:6} are rejected by your job's requirements"
    yield f"  {survey['wanted'] - survey['suitable']:6} reject your job because of their own requirements"
    yield f"  {survey['suitable'] - survey['open']:6} match but are off, draining, set aside or not connected"
    yield f"  {survey['open']:6} are able to run your job"
    for objection in survey["objections"]:
        machines = objection["machines"]
        more = f" and {len(machines) - 3} more" if len(machines) > 3 else ""
        yield f"\n{', '.join(machines[:3])}{more}: {one_line(objection['text'])}"
