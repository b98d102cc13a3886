"""Every job that matches a table's filter, streamed as CSV or JSON in the order of their ids."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from django.contrib.auth.decorators import login_required
from django.http import StreamingHttpResponse
from django.views.decorators.http import require_GET

from caraway.language.values import Value
from console.common.json_values import encodable, encode
from console.common.spreadsheets import csv_text
from console.jobs import search
from console.jobs.filters import JobFilter
from console.live.pages import PageRequest
from scheduler.jobs import counts
from scheduler.models.jobs import job_label

ATTRIBUTES = (
    "JobBatchName", "Owner", "Cmd", "Args", "Arguments", "QDate", "JobStartDate", "CompletionDate",
    "RemoteWallClockTime", "RemoteHost", "LastRemoteHost", "ExitCode", "ExitSignal", "HoldReason",
)  # fmt: skip

Rows = list[tuple[Value, ...]]


@login_required
@require_GET
def export_jobs(request: PageRequest, kind: str) -> StreamingHttpResponse:
    job_filter = JobFilter.read(request.user, request.GET)
    attributes = list(dict.fromkeys([*ATTRIBUTES, *job_filter.columns]))
    write = _csv if kind == "csv" else _json
    media_type = "text/csv; charset=utf-8" if kind == "csv" else "application/json"
    headers = {"Content-Type": media_type, "Content-Disposition": f'attachment; filename="jobs.{kind}"'}
    batches = _rows(job_filter, attributes)
    first = next(batches)  # read now, so that a constraint that is too slow is refused with an error
    return StreamingHttpResponse(
        write(["id", "state", *attributes], chain([first], batches)), headers=headers
    )


def _rows(job_filter: JobFilter, attributes: Sequence[str]) -> Iterator[Rows]:
    for batch in search.batches(
        job_filter, [counts.COLUMN, *attributes], newest_first=job_filter.sort == "-id"
    ):
        yield list(zip(map(job_label, batch.keys), *batch.values, strict=True))


def _csv(names: list[str], batches: Iterator[Rows]) -> Iterator[str]:
    yield csv_text([names])
    yield from map(csv_text, batches)


def _json(names: list[str], batches: Iterator[Rows]) -> Iterator[bytes]:
    yield b"["
    for number, rows in enumerate(filter(None, batches)):
        records = [dict(zip(names, map(encodable, row), strict=True)) for row in rows]
        separator = b"," if number else b""
        yield separator + encode(records)[1:-1]  # without its brackets
    yield b"]\n"
