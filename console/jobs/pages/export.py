"""Every job that a table's filter takes, as CSV or JSON, streamed in the order of their ids."""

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
from scheduler.models import State
from scheduler.models.jobs import job_label

ATTRIBUTES = (
    "JobBatchName", "Owner", "Cmd", "Args", "Arguments", "QDate", "JobStartDate", "CompletionDate",
    "RemoteWallClockTime", "RemoteHost", "LastRemoteHost", "ExitCode", "ExitSignal", "HoldReason",
)  # fmt: skip

Rows = list[tuple[Value, ...]]


@login_required
@require_GET
def export_jobs(request: PageRequest, kind: str) -> StreamingHttpResponse:
    wanted = JobFilter.read(request.user, request.GET)
    attributes = list(dict.fromkeys([*ATTRIBUTES, *wanted.columns]))
    write, media_type = (_csv, "text/csv; charset=utf-8") if kind == "csv" else (_json, "application/json")
    headers = {"Content-Type": media_type, "Content-Disposition": f'attachment; filename="jobs.{kind}"'}
    batches = _rows(wanted, attributes)
    first = next(batches)  # a constraint that is too slow is refused before the answer has begun
    return StreamingHttpResponse(
        write(["id", "state", *attributes], chain([first], batches)), headers=headers
    )


def _rows(wanted: JobFilter, attributes: Sequence[str]) -> Iterator[Rows]:
    words = {state.value: state.word for state in State}
    for batch in search.batches(wanted, ["JobStatus", *attributes], newest_first=wanted.sort == "-id"):
        states, *columns = batch.values
        yield list(zip(map(job_label, batch.keys), map(words.get, states), *columns, strict=True))


def _csv(names: list[str], batches: Iterator[Rows]) -> Iterator[str]:
    yield csv_text([names])
    yield from map(csv_text, batches)


def _json(names: list[str], batches: Iterator[Rows]) -> Iterator[bytes]:
    yield b"["
    for number, rows in enumerate(filter(None, batches)):
        records = [dict(zip(names, map(encodable, row), strict=True)) for row in rows]
        yield (b"," if number else b"") + encode(records)[1:-1]
    yield b"]\n"
