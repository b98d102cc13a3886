"""Reading jobs: rows of chosen expressions, whole ads, and counts."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from django.db.models import Count, F, Q, Sum

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.values import Ad
from scheduler import db
from scheduler.accounts import access
from scheduler.jobs.ads import whole_ad
from scheduler.jobs.ledger import with_clusters
from scheduler.jobs.reader import Reader, Row, text_length
from scheduler.jobs.selection import Selection, candidates, find_job
from scheduler.models import Cluster, Job, State, Submission, User
from scheduler.models.jobs import FINISHED, PROCS_PER_CLUSTER, JobQuerySet
from scheduler.models.submissions import Universe

BATCH = 5000
GROWTH = 4
QUICK_SECONDS = 0.1  # for a BATCH. A scan that is slower does not grow past that size
MAX_COLUMNS = 200
MAX_ROWS = 100_000  # in one page
MAX_ADS = 2000
MAX_TEXT = 20_000_000  # characters in a batch or a page. What a cluster stores once, each row repeats
PAGE_SECONDS = 2.0  # after which a scan answers with what it has, and a cursor


@dataclass(frozen=True)
class Batch:
    keys: list[int]
    """Of the jobs that met the selection."""
    values: list[list[Any]]
    """For each expression, its value in each of those jobs."""
    scanned: int
    cursor: str | None
    """From which the scan goes on; None at its end."""
    most_text: int
    """The values have no more characters than this."""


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
    """Go through the selection's candidates (`jobs`) by id, or through history from the latest to leave.

    `may_grow` allows larger batches, which are quicker, to a caller that does little with each job.
    """
    check_columns(expressions)
    by_leaving = selection.scope == "history"
    reader = Reader(user, ["left_at"] if by_leaving else [])
    jobs = jobs.order_by(*(["-left_at", "-id"] if by_leaving else ["-id"] if newest_first else ["id"]))
    size = min(limit or BATCH, BATCH)
    while True:
        began = time.monotonic()
        rest = db.resumed(jobs, _after(cursor, by_leaving, newest_first)) if cursor else jobs
        rows, kept, values = reader.read(rest[:size], selection.constraint, expressions, raw)
        last: Row | None = rows[-1] if len(rows) == size else None
        row_text = sum(max(map(text_length, set(column)), default=0) for column in values)
        size = min(size, max(MAX_TEXT // (row_text + 1), 1))
        most = size if limit is None else min(size, limit)
        if len(kept) > most:
            kept, values, last = kept[:most], [column[:most] for column in values], kept[most - 1]
        if limit is not None:
            limit -= len(kept)
        cursor = None if last is None else f"{last[0]}:{last[2]!r}" if by_leaving else str(last[0])
        quick = time.monotonic() - began < QUICK_SECONDS * size / BATCH
        yield Batch([row[0] for row in kept], values, len(rows), cursor, row_text * len(kept))
        if cursor is None or limit == 0:
            return
        size = min(size * GROWTH, BATCH * GROWTH if may_grow and quick else BATCH)


def _after(cursor: str, by_leaving: bool, newest_first: bool) -> Q:
    key_text, _, moment = cursor.partition(":")
    try:
        key, left_at = int(key_text[:18]), float(moment) if by_leaving else 0
    except ValueError:
        raise BadInput("The cursor is not one that this list gave out.") from None
    if by_leaving:
        return Q(left_at__lte=left_at) & (Q(left_at__lt=left_at) | Q(id__lt=key))
    return Q(id__lt=key) if newest_first else Q(id__gt=key)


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
    """Rows of a job's key and its values, or with no columns its key and its ad; and the next cursor."""
    limit = min(limit, MAX_ADS if columns is None else MAX_ROWS)
    ends, rows = time.monotonic() + PAGE_SECONDS, list[tuple[Any, ...]]()
    jobs, first_cursor, text = candidates(selection, user), cursor, 0
    for batch in scan(
        user, selection, jobs, columns or (), raw=raw, cursor=cursor, newest_first=newest_first, limit=limit
    ):
        if columns is None:
            found = {job.id: job for job in with_clusters(Job.objects.filter(id__in=batch.keys))}
            rows += [(key, visible_ad(user, found[key])) for key in batch.keys if key in found]
            if (fitting := _ads_that_fit(rows)) < len(rows):
                return page(
                    user, selection, None, limit=fitting, cursor=first_cursor, newest_first=newest_first
                )
        else:
            rows += zip(batch.keys, *batch.values, strict=True)
        cursor = batch.cursor
        text += batch.most_text
        if time.monotonic() > ends or text > MAX_TEXT:
            break
    return rows, cursor


def _ads_that_fit(rows: list[tuple[Any, ...]]) -> int:
    totals = list(accumulate(sum(map(len, ad.values())) for _, ad in rows))
    return max(bisect_right(totals, MAX_TEXT), 1)


def visible_ad(user: User, job: Job) -> Ad:
    """The whole ad, or of another's job its summary."""
    ad = whole_ad(job)
    if access.controls(user, job.owner_id):
        return ad
    return {name: text for name, text in ad.items() if name.lower() in access.SUMMARY_ATTRIBUTES}


def totals(user: User, selection: Selection) -> dict[str, int]:
    jobs, counts = candidates(selection, user), Counter[int]()
    if selection.constraint:
        for batch in scan(user, selection, jobs, ["JobStatus"]):
            counts.update(batch.values[0])
    elif _is_a_whole_queue(selection):
        counts = _counted_by_submission(jobs, user if selection.mine else None)
    else:
        counts = _counted(jobs)
    return {state.word: counts[state] for state in State}


def _counted(jobs: JobQuerySet) -> Counter[int]:
    return Counter(dict(jobs.order_by().values_list(db.unindexed("state")).annotate(Count("id"))))


def _is_a_whole_queue(selection: Selection) -> bool:
    """This pool's, or the user's part of it."""
    narrowed = selection.ids or selection.owners or selection.states or selection.pool
    bounds = {selection.submission, selection.since, selection.until}
    return selection.scope == "queue" and not narrowed and bounds == {None}


def _counted_by_submission(jobs: JobQuerySet, owner: User | None) -> Counter[int]:
    """Submissions' totals, and the jobs in the queue that those do not tell of."""
    unfinished = Submission.objects.unfinished().filter(Q(owner=owner) if owner else Q(), pool=None)
    states = [state for state in State if state not in FINISHED]
    with db.one_moment():
        if Cluster.objects.filter(throttled=True).exists():  # the totals count jobs that are kept back
            return _counted(jobs)
        *sums, controllers = unfinished.aggregate(
            *(Sum(state.word) for state in states), Sum("controllers")
        ).values()
        counts = Counter({state.value: count or 0 for state, count in zip(states, sums, strict=True)})
        if controllers:
            dags = Cluster.objects.filter(submission__in=unfinished, universe=Universe.SCHEDULER)
            keys = dags.values_list(F("id") * PROCS_PER_CLUSTER)  # a controller is its cluster's only job
            counts += _counted(jobs.filter(id__in=keys).exclude(state__in=FINISHED))
        return counts + _counted(jobs.lingering())
