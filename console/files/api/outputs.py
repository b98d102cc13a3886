"""Uploads for a submission, and a job's output and files."""

import posixpath
import re
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from ninja import Router
from pydantic import ConfigDict, Field

from caraway.errors import BadInput, NotFound
from caraway.transfer import bundles
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Key, Moment, Output, json_response
from console.common.submissions import find_submission
from scheduler.execution import user_logs
from scheduler.files import expiry, holdings, standard_input
from scheduler.jobs.selection import find_job
from scheduler.models import Upload
from scheduler.operations import output
from scheduler.submit import uploads

router = Router(tags=["Files"])

BYTES = "application/octet-stream"
_CONTENT = {"content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}}
_TAKES_BYTES: dict[str, Any] = {"requestBody": _CONTENT}
GIVES_BYTES: dict[str, Any] = {"responses": {200: {"description": "OK", **_CONTENT}}}
_GIVES_A_RANGE: dict[str, Any] = {
    "responses": {
        **GIVES_BYTES["responses"],
        206: {"description": "The bytes that `Range` asked for", **_CONTENT},
        416: {"description": "There are no such bytes yet"},
    }
}
_RANGE = re.compile(r"bytes=(\d{0,15})-(\d{0,15})", re.ASCII)

Offset = Annotated[int, Field(gt=-(2**53), lt=2**53, description="A negative one counts from the end.")]
Length = Annotated[int, Field(ge=0, le=output.LONGEST_READ)]


class File(Output):
    name: str
    size: int


class Files(Output):
    files: list[File]


class Uploaded(Files):
    id: int
    """Give it as `upload` when submitting."""
    expires_at: Moment | None
    """When it is deleted, unless a submission has taken it."""


class JobFiles(Files):
    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    left_behind: list[str] = []
    """If there are any: the first 21 of the new files in its scratch folder that did not come back."""


def _files(sizes: dict[str, int]) -> list[dict[str, object]]:
    return [{"name": bundles.printable(name), "size": size} for name, size in sizes.items()]


def _uploaded(upload: Upload) -> dict[str, object]:
    files = _files(uploads.names(upload))
    return {"id": upload.id, "files": files, "expires_at": holdings.unused_until(upload)}


def as_download(response: HttpResponseBase, name: str) -> HttpResponseBase:
    """Whatever a job wrote, a browser saves it and never shows it as a page."""
    response["Content-Type"] = BYTES
    shown = "".join(each if each.isprintable() else "_" for each in posixpath.basename(name))
    response["Content-Disposition"] = content_disposition_header(True, shown) or ""
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    response["Cache-Control"] = "no-store"
    return response


@router.post("/uploads", response={201: Uploaded})
def begin_upload(request: ApiRequest, copy_of: Key | None = None) -> HttpResponse:
    """A folder for a submission's input files. It is deleted if none takes it within a day.

    It is empty, or starts with the inputs of the submission that `copy_of` names.
    """
    upload = (
        uploads.begin(request.user)
        if copy_of is None
        else uploads.copy(request.user, find_submission(copy_of))
    )
    if upload is None:
        raise NotFound(f"Submission {copy_of} has no uploaded files in the spool.")
    return json_response(_uploaded(upload), 201)


@router.get("/uploads/{int:upload}", response=Uploaded)
def get_upload(request: ApiRequest, upload: Key) -> dict[str, object]:
    return _uploaded(uploads.find(request.user, upload))


@router.put("/uploads/{int:upload}/files/{path:name}", response=File, openapi_extra=_TAKES_BYTES)
def upload_file(request: ApiRequest, upload: Key, name: str, executable: bool = False) -> dict[str, object]:
    """The body is the file. A submission's `executable` can be run whatever is said here."""
    found, length = uploads.find(request.user, upload), _length(request)
    uploads.add(found, name, request, length, executable)
    return {"name": name, "size": length}


def _length(request: ApiRequest) -> int:
    length = request.headers.get("Content-Length") or "0"
    if not length.isdecimal():
        raise BadInput("Send the file's size as Content-Length.")
    return int(length)


@router.delete("/uploads/{int:upload}/files/{path:name}", response={204: None})
def delete_uploaded_file(request: ApiRequest, upload: Key, name: str) -> HttpResponse:
    uploads.remove(uploads.find(request.user, upload), name)
    return HttpResponse(status=204)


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
    """
    found, ranged = find_job(job), _range(request)
    offset, length = ranged or (offset, length)
    first, size, pieces = output.stream(request.user, found, stream, offset, length)
    response = _described(StreamingHttpResponse(pieces), first, size, found.state_word)
    if ranged:
        response.status_code = 206 if size else 416
        span = f"{first.offset}-{first.offset + size - 1}" if size else "*"
        response["Content-Range"] = f"bytes {span}/{first.size}"
    response["Accept-Ranges"] = "bytes"
    return as_download(response, f"{found.label}.{stream}.txt")


def _range(request: ApiRequest) -> tuple[int, int | None] | None:
    """As an offset and a length. HTTP has a server ignore a Range that it does not take."""
    if not (match := _RANGE.fullmatch(request.headers.get("Range", ""))):
        return None
    first, last = match.groups()
    if not first:
        return (-int(last), int(last)) if last else None
    return (int(first), max(int(last) - int(first) + 1, 0) if last else None)


def _described(response: HttpResponseBase, piece: output.Piece, size: int, state: str) -> HttpResponseBase:
    headers = {"Content-Length": size, "X-Offset": piece.offset, "X-Size": piece.size, "X-Job-State": state}
    for name, value in headers.items():
        response[name] = str(value)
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
    return as_download(_described(HttpResponse(piece.data), piece, len(piece.data), found.state_word), name)


@router.get("/jobs/{job}/files", response=JobFiles)
def list_files(request: ApiRequest, job: str) -> HttpResponse:
    """What the job's last run left in the spool; or, in its owner's folder, the outputs that it names."""
    found = find_job(job)
    answer: dict[str, object] = {"files": _files(output.listing(request.user, found))}
    if names := output.left_behind(request.user, found):
        answer["left_behind"] = names
    return json_response(answer)


@router.get("/jobs/{job}/files/{path:name}", openapi_extra=GIVES_BYTES)
def download_file(request: ApiRequest, job: str, name: str) -> HttpResponseBase:
    size, pieces = output.contents(request.user, find_job(job), name)
    return as_download(StreamingHttpResponse(pieces, headers={"Content-Length": size}), name)


@router.delete("/submissions/{submission_id}/files", response={204: None})
def delete_files(request: ApiRequest, submission_id: Key) -> HttpResponse:
    """Delete a finished submission's inputs and outputs from the spool."""
    expiry.discard_submission(request.user, find_submission(submission_id))
    return HttpResponse(status=204)


# For the commands alone: these carry the bundles of caraway/transfer/bundles.py.


@router.put("/clusters/{int:cluster}/inputs", include_in_schema=False)
def spool_inputs(request: ApiRequest, cluster: Key) -> HttpResponse:
    """Answers with the text to add to each of the cluster's user logs, by its path."""
    spooled = uploads.spool_inputs(request.user, cluster, request)
    return json_response(user_logs.submit_events(spooled))


@router.put("/jobs/{job}/stdin", include_in_schema=False)
def add_input(request: ApiRequest, job: str, offset: Key = 0, last: bool = False) -> HttpResponse:
    """The body is a piece of the standard input of a job of `caraway run`, as plain bytes."""
    found, length = find_job(job), _length(request)
    if length > standard_input.LARGEST_PIECE:
        raise BadInput(f"A piece may have at most {standard_input.LARGEST_PIECE:,} bytes.")
    try:
        data = b"".join(bundles.exactly(request, length))
    except bundles.CutShort:
        raise BadInput("The piece was cut short. Send it again.") from None
    return json_response({"has_room": standard_input.add(request.user, found, offset, data, last)})


@router.delete("/jobs/{job}/stdin", include_in_schema=False)
def discard_input(request: ApiRequest, job: str) -> HttpResponse:
    standard_input.discard(request.user, find_job(job))
    return HttpResponse(status=204)


@router.get("/jobs/{job}/bundle", include_in_schema=False)
def fetch_outputs(request: ApiRequest, job: str, files: bool = True) -> HttpResponseBase:
    """A line of JSON that says where the files belong, and then the files."""
    if not files:
        return json_response(msgspec.to_builtins(output.events_alone(request.user, find_job(job))))
    delivery, size, items = output.kept(request.user, find_job(job))
    body: Iterator[bytes] = chain([msgspec.json.encode(delivery) + b"\n"], bundles.encode(items))
    return as_download(StreamingHttpResponse(body, headers={"X-Size": size}), f"{job}.bundle")
