"""Reading a job's standard output and error, and the files that it wrote."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal

import msgspec
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from ninja import Router
from pydantic import ConfigDict

from caraway.errors import BadInput
from caraway.transfer import bundles
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import json_response
from console.files.api import followed
from console.files.api.content import (
    GIVES_A_RANGE,
    GIVES_BYTES,
    Files,
    Length,
    Offset,
    as_download,
    file_listing,
    ranged_download,
)
from scheduler.jobs.selection import find_job
from scheduler.operations import output

router = Router(tags=["Files"])


class JobFiles(Files):
    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    left_behind: list[str] = []
    """If there are any: the first 21 of the new files in its scratch folder that did not come back."""
    uncertain: list[str] = []
    """If there are any: the `files` that were written in its folder while it ran, perhaps by another job."""


@router.get("/jobs/{job}/output/{stream}", openapi_extra=GIVES_A_RANGE)
def read_output(
    request: ApiRequest,
    job: str,
    stream: Literal["stdout", "stderr"],
    offset: Offset = 0,
    length: Length | None = None,
    follow: bool = False,
) -> HttpResponseBase:
    """From the running job, or from where it landed: all of it, or what `Range` or the parameters ask for.

    `X-Offset` is where the bytes start, and `X-Size` the size so far. `X-Job-State` is the job's state from
    before the read: once it is `completed`, nothing more will come. `X-Note` says why there is no output.
    When `X-Run` changes, the job has started again, and so has its output.

    With `follow`, bytes come as they are written until it ends or is held, and `X-Note` is the only header.
    """
    found = find_job(job)
    if follow:
        if length is not None or "Range" in request.headers:
            raise BadInput("With `follow`, give only `offset`: no `length`, and no Range.")
        return followed.plainly(request, found, stream, offset)
    place = output.place_of_stream(request.user, found, stream)
    return ranged_download(request, found, place, offset, length, f"{found.label}.{stream}.txt")


@router.get("/jobs/{job}/running-files/{path:name}", openapi_extra=GIVES_BYTES)
def read_running_file(
    request: ApiRequest, job: str, name: str, offset: Offset = 0, length: Length = 65536
) -> HttpResponseBase:
    """Part of one of a running job's `transfer_output_files`, with the same headers as its output."""
    found = find_job(job)
    place = output.place_of_running_file(request.user, found, name)
    return ranged_download(request, found, place, offset, length, name)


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
    found = output.contents(request.user, find_job(job), name)
    return as_download(StreamingHttpResponse(found.content, headers={"Content-Length": found.size}), name)


@router.get("/jobs/{job}/bundle", include_in_schema=False)
def fetch_outputs(request: ApiRequest, job: str, files: bool = True) -> HttpResponseBase:
    """A line of JSON that says where the files belong, and then the files."""
    if not files:
        return json_response(msgspec.to_builtins(output.log_only_delivery(request.user, find_job(job))))
    delivery, size, items = output.spooled_outputs(request.user, find_job(job))
    body: Iterator[bytes] = chain([msgspec.json.encode(delivery) + b"\n"], bundles.encode(items))
    return as_download(StreamingHttpResponse(body, headers={"X-Size": size}), f"{job}.bundle")
