"""Reading jobs: rows of chosen expressions, whole ads, and counts."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from django.db.models import Count, Q, Sum

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.values import Ad
from scheduler import db
from scheduler.accounts import access
from scheduler.jobs.ads import whole_ad
from scheduler.jobs.counts import WAITS_IN_SLOT, only_controllers
from scheduler.jobs.ledger import with_clusters
from scheduler.jobs.reader import Reader, Row, text_length
from scheduler.jobs.selection import Selection, candidates, find_job
from scheduler.models import Cluster, Job, State, Submission, User
from scheduler.models.jobs import FINISHED, JobQuerySet

BATCH = 5000  # jobs that a scan reads at once
GROWTH = 4  # the factor by which a scan's batches grow
QUICK_SECONDS = 0.1  # only a scan that reads BATCH jobs in this time may use larger batches
MAX_COLUMNS = 200
MAX_ROWS = 100_000  # in one page
MAX_ADS = 2000  # in one page
MAX_TEXT = 20_000_000  # characters in a batch or a page, whose rows each repeat their cluster's values
PAGE_SECONDS = 2.0  # after this, a page is returned with the rows found so far and a cursor


@dataclass(frozen=True)
class Batch:
    """One step of a scan."""

    keys: list[int]
    """The jobs that met the selection."""
    values: list[list[Any]]
    """For each expression, its value in each of those jobs."""
    scanned: int
    """How many jobs were read, whether or not they met it."""
    cursor: str | None
    """Where the next batch starts, or None after the last."""
    most_text: int
    """An upper bound on the number of characters in the values."""


def controlled_job(user: User, label: str) -> Job:
    """The job with that id, if the user may read it in full."""
    job = find_job(label)
    access.require_control(user, job)
    return job


def check_columns(expressions: Sequence[str]) -> None:
    if len(expressions) > MAX_COLUMNS:
        raise BadInput(f"At most {MAX_COLUMNS} columns can be asked for at once.")
    for text in expressions:
        classads.check(text)


def scan(
    user: User | None,
    selection: Selection,
    jobs: JobQuerySet,
    expressions: Sequence[str] = (),
    *,
    raw: bool = False,
    cursor: str | None = None,
    newest_first: bool = False,
    limit: int | None = None,
    may_grow: bool = False,
) -> Iterator[Batch]:
    """Evaluate the selection's constraint and the expressions over `jobs`, which are its `candidates`.

    Jobs come in order of id, or for history with the latest to leave the queue first. With a `user`, other
    people's jobs show only their summary attributes. With `raw`, attributes are given as source text.
    `may_grow` allows larger batches, which are quicker, to a caller that does little with each job.
    """
    check_columns(expressions)
    order = _Order(is_history=selection.scope == "history", newest_first=newest_first)
    reader = Reader(user, order.extra_columns)
    jobs = jobs.order_by(*order.fields)
    size = min(limit or BATCH, BATCH)
    while True:
        began = time.monotonic()
        rest = db.resumed(jobs, order.after(cursor)) if cursor else jobs
        rows, matching, values = reader.read(rest[:size], selection.constraint, expressions, raw)
        resume_after = rows[-1] if len(rows) == size else None

        # Cut the batch short if its text is too long, or it has more rows than were asked for
        longest_row = sum(max(map(text_length, set(column)), default=0) for column in values)
        size = min(size, max(MAX_TEXT // (longest_row + 1), 1))
        wanted = size if limit is None else min(size, limit)
        if len(matching) > wanted:
            matching = matching[:wanted]
            values = [column[:wanted] for column in values]
            resume_after = matching[-1]
        if limit is not None:
            limit -= len(matching)

        cursor = order.cursor_after(resume_after) if resume_after else None
        was_quick = time.monotonic() - began < QUICK_SECONDS * size / BATCH
        yield Batch([row[0] for row in matching], values, len(rows), cursor, longest_row * len(matching))
        if cursor is None or limit == 0:
            return
        largest = BATCH * GROWTH if may_grow and was_quick else BATCH
        size = min(size * GROWTH, largest)


@dataclass(frozen=True)
class _Order:
    """The order of a scan, and its cursors: a job's key, or for history `key:left_at`."""

    is_history: bool
    newest_first: bool

    @property
    def fields(self) -> list[str]:
        if self.is_history:
            return ["-left_at", "-id"]
        return ["-id"] if self.newest_first else ["id"]

    @property
    def extra_columns(self) -> list[str]:
        return ["left_at"] if self.is_history else []

    def cursor_after(self, row: Row) -> str:
        if not self.is_history:
            return str(row[0])
        key, _owner_id, left_at, *_ = row
        return f"{key}:{left_at!r}"

    def after(self, cursor: str) -> Q:
        key_text, _, left_at_text = cursor.partition(":")
        try:
            key = int(key_text[:18])  # more digits might not fit in 64 bits
            left_at = float(left_at_text) if self.is_history else 0
        except ValueError:
            raise BadInput("The cursor is not one that this list gave out.") from None
        if self.is_history:
            return Q(left_at__lte=left_at) & (Q(left_at__lt=left_at) | Q(id__lt=key))
        return Q(id__lt=key) if self.newest_first else Q(id__gt=key)


def page(
    user: User,
    selection: Selection,
    columns: Sequence[str] | None,
    *,
    raw: bool = False,
    limit: int = MAX_ROWS,
    cursor: str | None = None,
    newest_first: bool = False,
) -> tuple[list[tuple[Any, ...]], str | None]:
    """One page of rows, and the cursor of the next page if there is one.

    A row is a job's key and then the value of each column, or with no `columns` its key and its whole ad.
    """
    limit = min(limit, MAX_ADS if columns is None else MAX_ROWS)
    deadline = time.monotonic() + PAGE_SECONDS
    jobs = candidates(selection, user)
    first_cursor = cursor
    rows: list[tuple[Any, ...]] = []
    characters = 0
    for batch in scan(
        user, selection, jobs, columns or (), raw=raw, cursor=cursor, newest_first=newest_first, limit=limit
    ):
        if columns is None:
            found = {job.id: job for job in with_clusters(Job.objects.filter(id__in=batch.keys))}
            rows += [(key, visible_ad(user, found[key])) for key in batch.keys if key in found]
            fitting = _ads_that_fit(rows)
            if fitting < len(rows):  # read a shorter page, so that the cursor is that of its last job
                return page(
                    user, selection, None, limit=fitting, cursor=first_cursor, newest_first=newest_first
                )
        else:
            rows += zip(batch.keys, *batch.values, strict=True)
        cursor = batch.cursor
        characters += batch.most_text
        if time.monotonic() > deadline or characters > MAX_TEXT:
            break
    return rows, cursor


def _ads_that_fit(rows: list[tuple[Any, ...]]) -> int:
    totals = list(accumulate(sum(map(len, ad.values())) for _, ad in rows))
    return max(bisect_right(totals, MAX_TEXT), 1)


def visible_ad(user: User, job: Job) -> Ad:
    """The job's whole ad if the user controls it, and otherwise only its summary attributes."""
    ad = whole_ad(job)
    if access.controls(user, job.owner_id):
        return ad
    return {name: text for name, text in ad.items() if name.lower() in access.SUMMARY_ATTRIBUTES}


def totals(user: User, selection: Selection) -> dict[str, int]:
    """How many of the selected jobs have each JobStatus, as condor_q counts them."""
    jobs = candidates(selection, user)
    counts = Counter[int]()
    if selection.constraint:
        for batch in scan(user, selection, jobs, ["JobStatus"]):
            counts.update(batch.values[0])
    elif _is_a_whole_queue(selection):
        counts = _count_from_totals(jobs, user if selection.mine else None)
    else:
        counts = _count_by_state(jobs)
    return {state.word: counts[state] for state in State}


def _count_by_state(jobs: JobQuerySet) -> Counter[int]:
    return Counter(dict(jobs.order_by().values_list(db.unindexed("state")).annotate(Count("id"))))


def _is_a_whole_queue(selection: Selection) -> bool:
    """Whether the selection is this pool's whole queue, or all of the user's own jobs in it."""
    narrowed = selection.ids or selection.owners or selection.states or selection.pool
    bounds = {selection.submission, selection.since, selection.until}
    return selection.scope == "queue" and not narrowed and bounds == {None}


def _count_from_totals(jobs: JobQuerySet, owner: User | None) -> Counter[int]:
    """Count the queue without reading it, by adding up the totals of unfinished submissions.

    DAG controllers, and finished jobs that are still in the queue, are not in those, and are counted apart.
    So are deferred jobs that wait in their slots, which those count as idle.
    """
    unfinished = Submission.objects.unfinished().filter(Q(owner=owner) if owner else Q(), pool=None)
    states = [state for state in State if state not in FINISHED]
    with db.one_moment():
        if Cluster.objects.filter(throttled=True).exists():  # totals include jobs not yet in the queue
            return _count_by_state(jobs)
        *sums, controllers = unfinished.aggregate(
            *(Sum(state.word) for state in states), Sum("controllers")
        ).values()
        counts = Counter({state.value: count or 0 for state, count in zip(states, sums, strict=True)})
        if controllers:
            counts += _count_by_state(only_controllers(jobs, unfinished).exclude(state__in=FINISHED))
        in_slots = Job.objects.filter(WAITS_IN_SLOT).values("id")
        lingering = Job.objects.lingering().values("id")
        apart = _count_by_state(jobs.filter(id__in=in_slots.union(lingering)))
        counts[State.IDLE] -= apart[State.RUNNING]
        return counts + apart
