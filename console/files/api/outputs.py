"""Reading a job's standard output and error, and the files that it wrote."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from ninja import Router
from pydantic import ConfigDict, Field

from caraway.transfer import bundles
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import json_response
from console.files.api.content import (
    BINARY_CONTENT,
    GIVES_BYTES,
    Files,
    as_download,
    file_listing,
)
from scheduler.jobs.selection import find_job
from scheduler.operations import output

router = Router(tags=["Files"])

_GIVES_A_RANGE: dict[str, Any] = {
    "responses": {
        **GIVES_BYTES["responses"],
        206: {"description": "The bytes that `Range` asked for", **BINARY_CONTENT},
        416: {"description": "There are no such bytes yet"},
    }
}
_RANGE = re.compile(r"bytes=(\d{0,15})-(\d{0,15})", re.ASCII)

Offset = Annotated[int, Field(gt=-(2**53), lt=2**53, description="A negative one counts from the end.")]
Length = Annotated[int, Field(ge=0, le=output.LONGEST_READ)]


class JobFiles(Files):
    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    left_behind: list[str] = []
    """If there are any: the first 21 of the new files in its scratch folder that did not come back."""
    uncertain: list[str] = []
    """If there are any: the `files` that were written in its folder while it ran, perhaps by another job."""


@router.get("/jobs/{job}/output/{stream}", openapi_extra=_GIVES_A_RANGE)
def read_output(
    request: ApiRequest,
    job: str,
    stream: Literal["stdout", "stderr"],
    offset: Offset = 0,
    length: Length | None = None,
) -> HttpResponseBase:
    """From the running job, or from where it landed: all of it, or what `Range` or the parameters ask for.

    `X-Offset` is where the bytes start, and `X-Size` the size so far. `X-Job-State` is the job's state from
    before the read: once it is `completed`, nothing more will come. `X-Note` says why there is no output.
    When `X-Run` changes, the job has started again, and so has its output.
    """
    found = find_job(job)
    byte_range = _range(request)
    offset, length = byte_range or (offset, length)
    first, size, pieces = output.stream(request.user, found, stream, offset, length)
    response = _with_headers(StreamingHttpResponse(pieces), first, size, found.state_word)
    if byte_range:
        response.status_code = 206 if size else 416
        span = f"{first.offset}-{first.offset + size - 1}" if size else "*"
        response["Content-Range"] = f"bytes {span}/{first.size}"
    response["Accept-Ranges"] = "bytes"
    return as_download(response, f"{found.label}.{stream}.txt")


def _range(request: ApiRequest) -> tuple[int, int | None] | None:
    """The Range header as an offset and a length. None if there is none that is supported, as HTTP asks."""
    match = _RANGE.fullmatch(request.headers.get("Range", ""))
    if not match:
        return None
    first, last = match.groups()
    if first and last:
        return int(first), max(int(last) - int(first) + 1, 0)
    if first:
        return int(first), None
    if last:  # so many bytes from the end
        return -int(last), int(last)
    return None


def _with_headers(response: HttpResponseBase, piece: output.Piece, size: int, state: str) -> HttpResponseBase:
    headers = {"Content-Length": size, "X-Offset": piece.offset, "X-Size": piece.size, "X-Job-State": state}
    for name, value in headers.items():
        response[name] = str(value)
    if piece.run:
        response["X-Run"] = str(piece.run)
    if piece.note:
        response["X-Note"] = piece.note.encode("unicode_escape").decode()
    return response


@router.get("/jobs/{job}/running-files/{path:name}", openapi_extra=GIVES_BYTES)
def read_running_file(
    request: ApiRequest, job: str, name: str, offset: Offset = 0, length: Length = 65536
) -> HttpResponseBase:
    """Part of one of a running job's `transfer_output_files`, with the same headers as its output."""
    found = find_job(job)
    piece = output.read_running(request.user, found, name, offset, length)
    return as_download(
        _with_headers(HttpResponse(piece.data), piece, len(piece.data), found.state_word), name
    )


@router.get("/jobs/{job}/files", response=JobFiles)
def list_files(request: ApiRequest, job: str) -> HttpResponse:
    """What the job's last run left in the spool, or in its owner's folder."""
    found = find_job(job)
    files = output.listing(request.user, found)
    sizes = {name: file.size for name, file in files.items()}
    answer: dict[str, object] = {"files": file_listing(sizes)}
    if names := output.left_behind(request.user, found):
        answer["left_behind"] = names
    if uncertain := [name for name, file in files.items() if not file.certain]:
        answer["uncertain"] = uncertain
    return json_response(answer)


@router.get("/jobs/{job}/files/{path:name}", openapi_extra=GIVES_BYTES)
def download_file(request: ApiRequest, job: str, name: str) -> HttpResponseBase:
    size, pieces = output.contents(request.user, find_job(job), name)
    return as_download(StreamingHttpResponse(pieces, headers={"Content-Length": size}), name)


@router.get("/jobs/{job}/bundle", include_in_schema=False)
def fetch_outputs(request: ApiRequest, job: str, files: bool = True) -> HttpResponseBase:
    """A line of JSON that says where the files belong, and then the files."""
    if not files:
        return json_response(msgspec.to_builtins(output.log_only_delivery(request.user, find_job(job))))
    delivery, size, items = output.spooled_outputs(request.user, find_job(job))
    body: Iterator[bytes] = chain([msgspec.json.encode(delivery) + b"\n"], bundles.encode(items))
    return as_download(StreamingHttpResponse(body, headers={"X-Size": size}), f"{job}.bundle")
