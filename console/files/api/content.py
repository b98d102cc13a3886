"""What the routes of files share: listings, bodies of plain bytes, and downloads."""

import posixpath
from typing import Any

from django.http import HttpResponseBase
from django.utils.http import content_disposition_header

from caraway.errors import BadInput
from caraway.transfer import bundles
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Output

BYTES = "application/octet-stream"
BINARY_CONTENT = {"content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}}
TAKES_BYTES: dict[str, Any] = {"requestBody": BINARY_CONTENT}
GIVES_BYTES: dict[str, Any] = {"responses": {200: {"description": "OK", **BINARY_CONTENT}}}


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


def content_length(request: ApiRequest) -> int:
    length = request.headers.get("Content-Length") or "0"
    if not length.isdecimal():
        raise BadInput("Send the file's size as Content-Length.")
    return int(length)
