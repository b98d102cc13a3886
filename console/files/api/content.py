"""What the routes of files share: listings, bodies of plain bytes, and downloads."""

import posixpath
import re
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Annotated, Any

from django import db
from django.http import HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from pydantic import Field

from caraway.errors import BadInput, NotAllowed, NotFound
from caraway.transfer import bundles
from console.common.rate_limit import ASKED_AGAIN
from console.common.rest.auth import ApiRequest, authenticate_again
from console.common.rest.wire import Output
from console.live.entries import CHECK_SECONDS
from console.live.threads import in_reader_thread
from scheduler.files import places
from scheduler.models import Job

BYTES = "application/octet-stream"
BINARY_CONTENT = {"content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}}
TAKES_BYTES: dict[str, Any] = {"requestBody": BINARY_CONTENT}
GIVES_BYTES: dict[str, Any] = {"responses": {200: {"description": "OK", **BINARY_CONTENT}}}
GIVES_A_RANGE: dict[str, Any] = {
    "responses": {
        **GIVES_BYTES["responses"],
        206: {"description": "The bytes that `Range` asked for", **BINARY_CONTENT},
        416: {"description": "There are no such bytes yet"},
    }
}
_RANGE = re.compile(r"bytes=(\d{0,15})-(\d{0,15})", re.ASCII)

Offset = Annotated[int, Field(gt=-(2**53), lt=2**53, description="A negative one counts from the end.")]
Length = Annotated[int, Field(ge=0, lt=2**53)]


class File(Output):
    name: str
    size: int


class Files(Output):
    files: list[File]


def file_listing(sizes: dict[str, int]) -> list[dict[str, object]]:
    return [{"name": bundles.printable(name), "size": size} for name, size in sizes.items()]


def as_download(response: HttpResponseBase, name: str) -> HttpResponseBase:
    """Have a browser save the response, and never show it as a page: a job may have written anything."""
    response["Content-Type"] = BYTES
    shown = "".join(character if character.isprintable() else "_" for character in posixpath.basename(name))
    response["Content-Disposition"] = content_disposition_header(True, shown) or ""
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    response["Cache-Control"] = "no-store"
    return response


def ranged_download(
    request: ApiRequest,
    job: Job,
    place: places.Place,
    offset: int,
    length: int | None,
    name: str,
    must_exist: bool = False,
    refusal: Callable[[], str] = lambda: "",
) -> HttpResponseBase:
    """The bytes that the request's Range asks for, or else the offset and the length.

    `refusal` is asked now and then while a machine sends them, and ends the download by giving a reason.
    """
    byte_range = _range(request)
    found = places.download(place, *(byte_range or (offset, length)))
    first = found.first
    if first.note and must_exist:
        raise NotFound(first.note)
    headers = {
        "Content-Length": found.size,
        "Accept-Ranges": "bytes",
        "X-Offset": first.offset,
        "X-Size": first.size,
        "X-Job-State": job.state_word,
    }
    content = found.content
    if isinstance(content, AsyncGenerator):
        content = _while_allowed(request, refusal, content)
    response = StreamingHttpResponse(content, headers=headers)
    if first.run:
        response["X-Run"] = str(first.run)
    add_note(response, first.note)
    if byte_range:
        response.status_code = 206 if found.size else 416
        span = f"{first.offset}-{first.offset + found.size - 1}" if found.size else "*"
        response["Content-Range"] = f"bytes {span}/{first.size}"
    return as_download(response, name)


async def _while_allowed(
    request: ApiRequest, refusal: Callable[[], str], from_machine: AsyncGenerator[bytes, None]
) -> AsyncGenerator[bytes, None]:
    """Or a slow reader could go on reading inside a job for hours after losing the right to."""
    request.META[ASKED_AGAIN] = True
    checked_at = time.monotonic()
    async with aclosing(from_machine):
        async for piece in from_machine:
            if time.monotonic() - checked_at >= CHECK_SECONDS:
                with suppress(db.Error):
                    await in_reader_thread(authenticate_again, request)
                    if reason := await in_reader_thread(refusal):
                        raise NotAllowed(reason)
                checked_at = time.monotonic()
            yield piece


def add_note(response: HttpResponseBase, note: str) -> None:
    if note:
        response["X-Note"] = note.encode("unicode_escape").decode()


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


def content_length(request: ApiRequest) -> int:
    length = request.headers.get("Content-Length") or "0"
    if not length.isdecimal():
        raise BadInput("Send the file's size as Content-Length.")
    return int(length)
