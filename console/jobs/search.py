"""Finding the jobs that a filter takes: by an index where there is one, or else by a scan in short steps.

A scan keeps nothing on the server. Each step hands the browser what the next needs, so any web process can
take that one, and a scan ends when the browser stops asking.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from django import forms
from django.db.models import Q, Sum

from caraway.language.values import Value, display
from console.common.forms import PageForm, key_field
from console.jobs.filters import BY_ID, JobFilter
from scheduler import db
from scheduler.jobs import queries
from scheduler.jobs.queries import Batch
from scheduler.jobs.reader import Reader
from scheduler.models import Job, State

PAGE = 50
STEP_SECONDS = 1.0
_SEARCHED = (
    "JobBatchName",
    "Owner",
    "Cmd",
    "Args",
    "Arguments",
    "HoldReason",
    "RemoteHost",
    "LastRemoteHost",
)


class PlaceForm(PageForm):
    """Where the table is: which page, and how far its scan has come."""

    after = key_field()
    scan = forms.RegexField(r"\A(\d{1,18}|done)\Z", required=False)
    found = forms.RegexField(rf"\A\d{{1,18}}( \d{{1,18}}){{0,{PAGE}}}\Z", required=False)
    scanned = key_field()
    of = key_field()
    stopped = forms.BooleanField(required=False)


@dataclass(frozen=True)
class Found:
    keys: list[int] = field(default_factory=list)
    """In the table's order, with one more than a page if there is a next."""
    cursor: str | None = None
    """From which an unfinished scan goes on."""
    scanned: int = 0

    @classmethod
    def at(cls, place: dict[str, Any]) -> Found:
        """What the steps before found, from the fields of a PlaceForm."""
        return cls([int(key) for key in place["found"].split()], place["scan"] or None, place["scanned"] or 0)


def batches(
    wanted: JobFilter,
    expressions: Sequence[str] = (),
    *,
    cursor: str | None = None,
    unfinished: bool = False,
    newest_first: bool = True,
    may_grow: bool = False,
) -> Iterator[Batch]:
    """Every job that matches, by id, with the values of the expressions."""
    jobs = wanted.candidates("unfinished" if unfinished or wanted.unfinished else "all")
    columns = [*expressions, *(_SEARCHED if wanted.q else ())]
    selection = wanted.selection("all")
    for batch in queries.scan(
        wanted.user, selection, jobs, columns, cursor=cursor, newest_first=newest_first, may_grow=may_grow
    ):
        yield _with_text(batch, wanted.q, len(expressions)) if wanted.q else batch


def _with_text(batch: Batch, text: str, kept_columns: int) -> Batch:
    needle, met = text.casefold(), [False] * len(batch.keys)
    for column in batch.values[kept_columns:]:
        if hits := {value for value in set(column) if isinstance(value, str) and needle in value.casefold()}:
            met = [before or value in hits for before, value in zip(met, column, strict=True)]
    values = [list(compress(column, met)) for column in batch.values[:kept_columns]]
    return replace(batch, keys=list(compress(batch.keys, met)), values=values)


def values_of(wanted: JobFilter, keys: Sequence[int], expressions: Sequence[str]) -> dict[int, list[Value]]:
    """As far as the user may see them."""
    if not keys or not expressions:
        return {}
    rows, _, columns = Reader(wanted.user).read(Job.objects.published().filter(id__in=keys), "", expressions)
    return {row[0]: values for row, *values in zip(rows, *columns, strict=True)}


def find(wanted: JobFilter, after: int | None, so_far: Found) -> Found:
    """The page that follows the job `after`, or as much of it as one step finds."""
    if not wanted.must_scan:
        return Found(_indexed(wanted, after))
    steps = _in_id_order if wanted.sort in BY_ID else _in_attribute_order
    ends = time.monotonic() + STEP_SECONDS
    for so_far in steps(wanted, after, so_far):  # noqa: B007, B020
        if time.monotonic() > ends:
            break
    return so_far


def _indexed(wanted: JobFilter, after: int | None) -> list[int]:
    """No index gives several states in the order of their ids, so those take a query each."""
    descending = wanted.sort == "-id"
    jobs = (replace(wanted, state="") if wanted.goes_by_state else wanted).candidates("all")
    if after is not None:
        jobs = db.resumed(jobs, Q(id__lt=after) if descending else Q(id__gt=after))
    keys = jobs.order_by(wanted.sort).values_list("id", flat=True)
    parts = [keys]
    if wanted.goes_by_state:
        keys = keys.order_by("-state" if descending else "state", wanted.sort)
        parts = [keys.filter(db.Leading("state", state.value)) for state in wanted.states]
    return sorted((key for part in parts for key in part[: PAGE + 1]), reverse=descending)[: PAGE + 1]


def _in_id_order(wanted: JobFilter, after: int | None, found: Found) -> Iterator[Found]:
    cursor = found.cursor or (None if after is None else str(after))
    for batch in batches(wanted, cursor=cursor, newest_first=wanted.sort == "-id", may_grow=True):
        keys = (found.keys + batch.keys)[: PAGE + 1]
        found = Found(keys, None if len(keys) > PAGE else batch.cursor, found.scanned + batch.scanned)
        yield found
        if found.cursor is None:
            return


def _in_attribute_order(wanted: JobFilter, after: int | None, found: Found) -> Iterator[Found]:
    attribute, descending = wanted.sort.removeprefix("-"), wanted.sort.startswith("-")
    known = values_of(wanted, [*found.keys, after or 0], [attribute])
    places = {key: (_rank(value, descending), key) for key, (value,) in known.items()}
    best, start = [places[key] for key in found.keys if key in places], places.get(after or 0)
    for batch in batches(wanted, [attribute], cursor=found.cursor, may_grow=True):
        ranks = {value: _rank(value, descending) for value in set(batch.values[0])}
        entries = zip(map(ranks.__getitem__, batch.values[0]), batch.keys, strict=True)
        later = filter(start.__gt__ if descending else start.__lt__, entries) if start else entries
        best = sorted([*best, *later], reverse=descending)[: PAGE + 1]
        found = Found([key for _, key in best], batch.cursor, found.scanned + batch.scanned)
        yield found


def _rank(value: Value, descending: bool) -> tuple[int, Any]:
    """Numbers, then text. Jobs that lack the attribute come last in both directions."""
    if value is None or value != value:  # NaN has no place among the numbers
        return -1 if descending else 2, 0
    return (0, value) if isinstance(value, (int, float)) else (1, display(value).casefold())


def size_of(wanted: JobFilter) -> int:
    """How many jobs the states, owner and submission take. It adds up totals, and reads no job."""
    columns = ["failed"] if wanted.state == "failed" else [state.word for state in wanted.states or State]
    sums = wanted.submissions().aggregate(*map(Sum, columns))
    return sum(total or 0 for total in sums.values())
