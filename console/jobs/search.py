"""Finding the jobs that match a filter: by an index where there is one, or else by a scan in short steps.

A scan keeps nothing on the server. Each step hands the browser what the next needs, so any web process can
take that one, and a scan ends when the browser stops asking.
"""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from django import forms
from django.db.models import Q

from caraway.language.values import Value, display
from console.common import matches, sweeps
from console.common.forms import PageForm, key_field
from console.common.matches import Matches
from console.jobs import columns, text_filter
from console.jobs.filters import BY_ID, JobFilter
from scheduler import db
from scheduler.jobs import counts, queries
from scheduler.jobs.queries import Batch
from scheduler.jobs.reader import Reader
from scheduler.models import Job, State
from scheduler.models.jobs import PROCS_PER_CLUSTER, JobQuerySet

PAGE = 50
STEP_SECONDS = 1.0
MOST_READ_TO_COUNT = 20_000  # jobs, past which a count of a text's or a constraint's matches stops short
_JOB_ID = re.compile(r"\d\.\d")

_SortKey = tuple[tuple[int, Any], int]
"""A job's rank, and then its key."""


class PositionForm(PageForm):
    """Where the table is: which page, and how far its scan has come."""

    after = key_field()
    scan = forms.RegexField(r"\A(\d{1,18}|done)\Z", required=False)
    found = forms.RegexField(rf"\A\d{{1,18}}( \d{{1,18}}){{0,{PAGE}}}\Z", required=False)
    scanned = key_field()
    of = key_field()
    matched = key_field()
    stopped = forms.BooleanField(required=False)
    count_all = forms.BooleanField(required=False)


@dataclass(frozen=True)
class Found:
    """The jobs that a search has found so far."""

    keys: list[int] = field(default_factory=list)
    """In the table's order, with one more than a page if there is a next."""
    cursor: str | None = None
    """Where an unfinished scan resumes. None once it has finished."""
    scanned: int = 0
    matched: int | None = 0
    """How many of the scanned jobs match, on any page. None if the search leaves some jobs unread."""

    @classmethod
    def at(cls, position: dict[str, Any]) -> Found:
        """What the earlier steps found, from the cleaned fields of a PositionForm."""
        return cls(
            [int(key) for key in position["found"].split()],
            position["scan"] or None,
            position["scanned"] or 0,
            position["matched"] if position["scan"] else 0,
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
    searched = _searched(job_filter) if job_filter.q else []
    read = [*expressions, *columns.reads_of(searched)]
    selection = job_filter.selection("all")
    for batch in queries.scan(
        job_filter.user, selection, jobs, read, cursor=cursor, newest_first=newest_first, may_grow=may_grow
    ):
        yield _with_text(batch, job_filter, searched, len(expressions)) if searched else batch


def _searched(job_filter: JobFilter) -> list[columns.Column]:
    """The columns in which any part of a text is found, and then those in which only whole words are."""
    ids = [columns.ID] if _JOB_ID.search(job_filter.q) else []
    return [*columns.SEARCHED, columns.STATE, *ids, *map(columns.attribute, job_filter.columns)]


def _with_text(batch: Batch, job_filter: JobFilter, searched: list[columns.Column], kept: int) -> Batch:
    """Keep the jobs that match the text, and their first `kept` values. The rest are for `searched`."""
    cells = columns.computed(searched, batch.values[kept:])
    in_part = len(columns.SEARCHED)
    texts = [*cells[:in_part], _telling_settings(job_filter, batch.keys)]
    rows = sorted(text_filter.matching_rows(job_filter.q, texts, cells[in_part:]))
    keys, *values = (list(map(column.__getitem__, rows)) for column in (batch.keys, *batch.values[:kept]))
    return replace(batch, keys=keys, values=values)


def _telling_settings(job_filter: JobFilter, keys: list[int]) -> list[Value]:
    """For each job, the setting that its row shows under a command which its siblings share."""
    attributes = sweeps.telling_attributes({key // PROCS_PER_CLUSTER for key in keys})
    if not attributes:
        return []
    names = sorted(set(attributes.values()))
    chosen = {key: name for key in keys if (name := attributes.get(key // PROCS_PER_CLUSTER))}
    values = values_of(job_filter, list(chosen), names)
    shown = {
        key: f"{sweeps.setting_of(chosen[key])} = {display(value)}"
        for key, row in values.items()
        if (value := row[names.index(chosen[key])]) is not None
    }
    return list(map(shown.get, keys))


def values_of(
    job_filter: JobFilter, keys: Sequence[int], expressions: Sequence[str]
) -> dict[int, list[Value]]:
    """The values of the expressions for each of these jobs, as far as the user may see them."""
    if not keys or not expressions:
        return {}
    rows, _, read = Reader(job_filter.user).read(
        Job.objects.published().filter(id__in=db.listed(keys)), "", expressions
    )
    return {row[0]: values for row, *values in zip(rows, *read, strict=True)}


def find(job_filter: JobFilter, after: int | None, so_far: Found, count_all: bool = False) -> Found:
    """The page that follows the job `after`, or as much of it as one step finds."""
    if not (job_filter.must_scan or count_all):
        keys = _indexed(job_filter, after)
        return Found(keys, matched=len(keys) if after is None and len(keys) <= PAGE else None)
    scan = _in_id_order if job_filter.sort in BY_ID and not count_all else _in_column_order
    deadline = time.monotonic() + STEP_SECONDS
    found = so_far
    for found in scan(job_filter, after, so_far):  # noqa: B007
        if time.monotonic() > deadline:
            break
    return found


def _indexed(job_filter: JobFilter, after: int | None) -> list[int]:
    """A page of keys, found by SQL alone."""
    descending = job_filter.sort == "-id"
    order = [job_filter.sort]
    if job_filter.uses_state_index:
        order.insert(0, "-state" if descending else "state")
    keys: list[int] = []
    for jobs in _index_ranges(job_filter):
        if after is not None:
            jobs = db.resumed(jobs, Q(id__lt=after) if descending else Q(id__gt=after))
        keys += jobs.order_by(*order).values_list("id", flat=True)[: PAGE + 1]
    return sorted(keys, reverse=descending)[: PAGE + 1]


def _index_ranges(job_filter: JobFilter) -> list[JobQuerySet]:
    """The matches, in parts that an index finds. No index orders several states by id, so each is a part."""
    if not job_filter.uses_state_index:
        return [job_filter.candidates("all")]
    jobs = job_filter.within_tab(replace(job_filter, state="").candidates("all"))
    return [jobs.filter(db.Leading("state", state.value)) for state in job_filter.states]


def _in_id_order(job_filter: JobFilter, after: int | None, found: Found) -> Iterator[Found]:
    cursor = found.cursor
    if not cursor and after is not None:
        cursor = str(after)
    for batch in batches(job_filter, cursor=cursor, newest_first=job_filter.sort == "-id", may_grow=True):
        keys = (found.keys + batch.keys)[: PAGE + 1]
        is_full = len(keys) > PAGE
        skips_some = after is not None or (is_full and batch.cursor is not None)
        matched = None if skips_some else _matched_with(found, batch)
        found = Found(keys, None if is_full else batch.cursor, found.scanned + batch.scanned, matched)
        yield found
        if found.cursor is None:
            return


def _matched_with(found: Found, batch: Batch) -> int | None:
    return None if found.matched is None else found.matched + len(batch.keys)


def _in_column_order(job_filter: JobFilter, after: int | None, found: Found) -> Iterator[Found]:
    """Scan every match, keeping the page's worth of jobs that sort first after the job `after`."""
    column = columns.sorted_by(job_filter.sort.removeprefix("-"))
    descending = job_filter.sort.startswith("-")
    known = values_of(job_filter, [*found.keys, after or 0], column.reads)
    cells = column.compute(*zip(*known.values(), strict=True)) if known else ()
    sort_keys = {key: (_rank(value, descending), key) for key, value in zip(known, cells, strict=True)}
    best = [sort_keys[key] for key in found.keys if key in sort_keys]
    start = sort_keys.get(after or 0)
    for batch in batches(job_filter, column.reads, cursor=found.cursor, may_grow=True):
        values = column.compute(*batch.values)
        ranks = {value: _rank(value, descending) for value in set(values)}
        # `map` and `filter` keep this loop in C, since a scan may pass a million jobs through it
        entries: Iterable[_SortKey] = zip(map(ranks.__getitem__, values), batch.keys, strict=True)
        if start:
            entries = filter(start.__gt__ if descending else start.__lt__, entries)
        best = sorted([*best, *entries], reverse=descending)[: PAGE + 1]
        keys = [key for _, key in best]
        found = Found(keys, batch.cursor, found.scanned + batch.scanned, _matched_with(found, batch))
        yield found


def _rank(value: Value, descending: bool) -> tuple[int, Any]:
    """Numbers, then text. Jobs that lack the attribute come last in both directions."""
    if value is None or value != value:  # NaN cannot be ordered among the numbers
        return (-1, 0) if descending else (2, 0)
    return (0, value) if isinstance(value, (int, float)) else (1, display(value).casefold())


def count(job_filter: JobFilter, found: Found, controllers_in_view: int) -> tuple[Matches, int]:
    """How many jobs match, and how many DAG controllers besides, after a search that has finished.

    Where neither the page nor the totals of submissions tell them apart, controllers pass as jobs.
    """
    if found.matched == len(found.keys) <= PAGE:
        return Matches(len(found.keys) - controllers_in_view), controllers_in_view
    # No total is summed over history, which would take longer as history grows
    if not job_filter.narrows_submissions and (job_filter.submission or job_filter.unfinished):
        return Matches(_jobs_in_totals(job_filter)), _controllers(job_filter)
    return _count_rows(job_filter, found), 0


def _count_rows(job_filter: JobFilter, found: Found) -> Matches:
    """On a huge table it may only be a lower bound."""
    if found.matched is not None:
        return Matches(found.matched)
    if job_filter.q or job_filter.constraint:
        return _count_by_scan(job_filter, at_least=len(found.keys))
    return matches.count(*_index_ranges(job_filter))


def _count_by_scan(job_filter: JobFilter, at_least: int) -> Matches:
    matched = 0
    scanned = 0
    for batch in batches(job_filter):
        matched += len(batch.keys)
        scanned += batch.scanned
        if batch.cursor and scanned >= MOST_READ_TO_COUNT:
            return Matches(max(matched, at_least), exact=False)
    return Matches(matched)


def size_of(job_filter: JobFilter) -> int:
    """How many rows match the states, owner and submission, from the totals of submissions.

    Over the history of many submissions it is an estimate, which has pruned jobs and lacks DAGs' controllers.
    """
    return _jobs_in_totals(job_filter) + _controllers(job_filter)


def _jobs_in_totals(job_filter: JobFilter) -> int:
    submissions = job_filter.submissions()
    if job_filter.submission:
        submission = submissions.first()
        found = counts.of_submission(submission) - counts.pruned_from(submission) if submission else Counter()
    else:
        found = counts.summed(submissions)
    return sum(found[word] for word in job_filter.words)


def _controllers(job_filter: JobFilter) -> int:
    if not (job_filter.lists_controllers and (job_filter.submission or job_filter.unfinished)):
        return 0
    controllers = counts.only_controllers(Job.objects.published(), job_filter.submissions())
    states = controllers.values_list("state", flat=True)
    return sum(state in (job_filter.states or State) for state in states)
