"""Finding the jobs that match a filter: by an index where there is one, or else by a scan in short steps.

A scan keeps nothing on the server. Each step hands the browser what the next needs, so any web process can
take that one, and a scan ends when the browser stops asking.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from django import forms
from django.db.models import Q

from caraway.language.values import Value, display
from console.common.forms import PageForm, key_field
from console.jobs.filters import BY_ID, JobFilter
from scheduler import db
from scheduler.jobs import counts, queries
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

_SortKey = tuple[tuple[int, Any], int]
"""A job's rank, and then its key."""


class PositionForm(PageForm):
    """Where the table is: which page, and how far its scan has come."""

    after = key_field()
    scan = forms.RegexField(r"\A(\d{1,18}|done)\Z", required=False)
    found = forms.RegexField(rf"\A\d{{1,18}}( \d{{1,18}}){{0,{PAGE}}}\Z", required=False)
    scanned = key_field()
    of = key_field()
    stopped = forms.BooleanField(required=False)


@dataclass(frozen=True)
class Found:
    """The jobs that a search has found so far."""

    keys: list[int] = field(default_factory=list)
    """In the table's order, with one more than a page if there is a next."""
    cursor: str | None = None
    """Where an unfinished scan resumes. None once it has finished."""
    scanned: int = 0

    @classmethod
    def at(cls, position: dict[str, Any]) -> Found:
        """What the earlier steps found, from the cleaned fields of a PositionForm."""
        return cls(
            [int(key) for key in position["found"].split()],
            position["scan"] or None,
            position["scanned"] or 0,
        )


def batches(
    job_filter: JobFilter,
    expressions: Sequence[str] = (),
    *,
    cursor: str | None = None,
    unfinished: bool = False,
    newest_first: bool = True,
    may_grow: bool = False,
) -> Iterator[Batch]:
    """Every job that matches, by id, with the values of the expressions."""
    jobs = job_filter.candidates("unfinished" if unfinished or job_filter.unfinished else "all")
    columns = [*expressions, *(_SEARCHED if job_filter.q else ())]
    selection = job_filter.selection("all")
    for batch in queries.scan(
        job_filter.user, selection, jobs, columns, cursor=cursor, newest_first=newest_first, may_grow=may_grow
    ):
        yield _with_text(batch, job_filter.q, len(expressions)) if job_filter.q else batch


def _with_text(batch: Batch, text: str, kept_columns: int) -> Batch:
    """Keep the jobs that have the text in a column after the first `kept_columns`, and drop those columns."""
    needle = text.casefold()
    matches = [False] * len(batch.keys)
    for column in batch.values[kept_columns:]:
        hits = {value for value in set(column) if isinstance(value, str) and needle in value.casefold()}
        if hits:
            matches = [matched or value in hits for matched, value in zip(matches, column, strict=True)]
    values = [list(compress(column, matches)) for column in batch.values[:kept_columns]]
    return replace(batch, keys=list(compress(batch.keys, matches)), values=values)


def values_of(
    job_filter: JobFilter, keys: Sequence[int], expressions: Sequence[str]
) -> dict[int, list[Value]]:
    """The values of the expressions for each of these jobs, as far as the user may see them."""
    if not keys or not expressions:
        return {}
    rows, _, columns = Reader(job_filter.user).read(
        Job.objects.published().filter(id__in=keys), "", expressions
    )
    return {row[0]: values for row, *values in zip(rows, *columns, strict=True)}


def find(job_filter: JobFilter, after: int | None, so_far: Found) -> Found:
    """The page that follows the job `after`, or as much of it as one step finds."""
    if not job_filter.must_scan:
        return Found(_indexed(job_filter, after))
    scan = _in_id_order if job_filter.sort in BY_ID else _in_attribute_order
    deadline = time.monotonic() + STEP_SECONDS
    found = so_far
    for found in scan(job_filter, after, so_far):  # noqa: B007
        if time.monotonic() > deadline:
            break
    return found


def _indexed(job_filter: JobFilter, after: int | None) -> list[int]:
    """A page of keys, found by SQL alone. No index orders several states by id, so each takes a query."""
    descending = job_filter.sort == "-id"
    if job_filter.uses_state_index:
        jobs = job_filter.within_tab(replace(job_filter, state="").candidates("all"))
    else:
        jobs = job_filter.candidates("all")
    if after is not None:
        jobs = db.resumed(jobs, Q(id__lt=after) if descending else Q(id__gt=after))
    keys = jobs.order_by(job_filter.sort).values_list("id", flat=True)
    parts = [keys]
    if job_filter.uses_state_index:
        keys = keys.order_by("-state" if descending else "state", job_filter.sort)
        parts = [keys.filter(db.Leading("state", state.value)) for state in job_filter.states]
    return sorted((key for part in parts for key in part[: PAGE + 1]), reverse=descending)[: PAGE + 1]


def _in_id_order(job_filter: JobFilter, after: int | None, found: Found) -> Iterator[Found]:
    cursor = found.cursor
    if not cursor and after is not None:
        cursor = str(after)
    for batch in batches(job_filter, cursor=cursor, newest_first=job_filter.sort == "-id", may_grow=True):
        keys = (found.keys + batch.keys)[: PAGE + 1]
        found = Found(keys, None if len(keys) > PAGE else batch.cursor, found.scanned + batch.scanned)
        yield found
        if found.cursor is None:
            return


def _in_attribute_order(job_filter: JobFilter, after: int | None, found: Found) -> Iterator[Found]:
    """Scan every match, keeping the page's worth of jobs that sort first after the job `after`."""
    attribute = job_filter.sort.removeprefix("-")
    descending = job_filter.sort.startswith("-")
    known = values_of(job_filter, [*found.keys, after or 0], [attribute])
    sort_keys = {key: (_rank(value, descending), key) for key, (value,) in known.items()}
    best = [sort_keys[key] for key in found.keys if key in sort_keys]
    start = sort_keys.get(after or 0)
    for batch in batches(job_filter, [attribute], cursor=found.cursor, may_grow=True):
        values = batch.values[0]
        ranks = {value: _rank(value, descending) for value in set(values)}
        # `map` and `filter` keep this loop in C, since a scan may pass a million jobs through it
        entries: Iterable[_SortKey] = zip(map(ranks.__getitem__, values), batch.keys, strict=True)
        if start:
            entries = filter(start.__gt__ if descending else start.__lt__, entries)
        best = sorted([*best, *entries], reverse=descending)[: PAGE + 1]
        found = Found([key for _, key in best], batch.cursor, found.scanned + batch.scanned)
        yield found


def _rank(value: Value, descending: bool) -> tuple[int, Any]:
    """Numbers, then text. Jobs that lack the attribute come last in both directions."""
    if value is None or value != value:  # NaN cannot be ordered among the numbers
        return (-1, 0) if descending else (2, 0)
    return (0, value) if isinstance(value, (int, float)) else (1, display(value).casefold())


def size_of(job_filter: JobFilter) -> int:
    """How many rows match the states, owner and submission, from the totals of submissions.

    Over the history of many submissions it is an estimate, which has pruned jobs and lacks DAGs' controllers.
    """
    submissions = job_filter.submissions()
    if job_filter.submission:
        submission = submissions.first()
        found = counts.of_submission(submission) - counts.pruned_from(submission) if submission else Counter()
    else:
        found = counts.summed(submissions)
    size = sum(found[word] for word in job_filter.words)
    if job_filter.lists_controllers and (job_filter.submission or job_filter.unfinished):
        controllers = counts.only_controllers(Job.objects.published(), submissions)
        states = controllers.values_list("state", flat=True)
        size += sum(state in (job_filter.states or State) for state in states)
    return size
