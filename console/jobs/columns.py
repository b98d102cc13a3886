"""What the table's columns show, worked out for many jobs at once, for a scan to sort and search by."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from caraway.language.values import Value
from console.common import sweeps
from console.jobs import descriptions
from scheduler import db
from scheduler.jobs import counts
from scheduler.jobs.reader import Field
from scheduler.models import Submission, User
from scheduler.models.jobs import job_label


class Column(NamedTuple):
    reads: tuple[str, ...]
    """The attributes and fields that it is made of."""
    compute: Callable[..., Sequence[Value]]
    """Given a list of values for each of those, it returns the column's own. None is an empty cell."""


def reads_of(columns: Iterable[Column]) -> list[str]:
    return [name for column in columns for name in column.reads]


def computed(columns: Iterable[Column], values: Iterable[list[Any]]) -> list[Sequence[Value]]:
    """Each column's values, from those of their `reads_of`."""
    rest = iter(values)
    return [column.compute(*islice(rest, len(column.reads))) for column in columns]


def _by_row(function: Callable[..., Value], *reads: str) -> Column:
    """A column whose function is called once for each distinct combination of what it reads."""

    def compute(*values: list[Any]) -> list[Value]:
        rows = list(zip(*values, strict=True))
        results = {row: function(*row) for row in set(rows)}
        return list(map(results.__getitem__, rows))

    return Column(reads, compute)


def _names(model: type[Submission | User], field: str, ids: list[int]) -> list[Value]:
    names = dict(model._default_manager.filter(id__in=db.listed(set(ids))).values_list("id", field))
    return list(map(names.get, ids))


def _run_time(now: float, *fields: Any) -> float | None:
    return descriptions.run_seconds_at(now, *fields) or None


def _ending(failed: bool, exit_code: int | None, exit_signal: int | None) -> str | None:
    return descriptions.ending(exit_code, exit_signal) if failed else None


def _command_text(program: Value, old_arguments: Value, new_arguments: Value) -> str:
    """The command but for its quoting, which is slow to work out, and which the text filter ignores."""
    return f"{program or ''} {new_arguments or old_arguments or ''}"


def attribute(name: str) -> Column:
    return Column((name,), lambda values: values)


ID = _by_row(job_label, Field("id"))
STATE = attribute(counts.COLUMN)
_SUBMISSION = Column((Field("submission_id"),), partial(_names, Submission, "name"))
_OWNER = Column((Field("owner_id"),), partial(_names, User, "username"))
_COMMAND = _by_row(lambda *values: sweeps.command_from(*values) or None, *sweeps.COMMAND_ATTRIBUTES)
_SORTS = {
    "id": attribute(Field("id")),
    "job.state": STATE,
    "job.submission": _SUBMISSION,
    "job.owner": _OWNER,
    "job.command": _COMMAND,
}
SORT_NAMES = (*_SORTS, "job.run_time")
"""Those of the table's own columns. The dot keeps them apart from the names of attributes."""

SEARCHED = (
    _SUBMISSION,
    _OWNER,
    _by_row(_command_text, *sweeps.COMMAND_ATTRIBUTES),
    _by_row(_ending, Field("failed"), "ExitCode", "ExitSignal"),
    _by_row(lambda name: f"Node {name}" if name else None, "DAGNodeName"),
    *map(attribute, ("JobBatchName", "Owner", "HoldReason", "RemoveReason")),
    *map(attribute, ("RemoteHost", "LastRemoteHost")),
)


def sorted_by(name: str) -> Column:
    """The column for one of SORT_NAMES, or for an attribute. Run times are all taken at this moment."""
    if name == "job.run_time":
        fields = map(Field, ("state", "deadline", "wall_seconds", "started_at"))
        return _by_row(partial(_run_time, time.time()), *fields)
    return _SORTS.get(name) or attribute(name)
