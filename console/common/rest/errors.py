"""Errors as JSON responses that name their cause."""

from __future__ import annotations

from collections.abc import Callable
from http import HTTPStatus

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja.errors import HttpError, ValidationError

from caraway.errors import BadInput, CarawayError
from console.common.error_statuses import API_PREFIX, DATABASE_AWAY, status_of
from console.common.rate_limit import TooManyRequests
from console.common.rest.wire import Output, json_response


class Refusal(Output):
    error: str
    """The cause, in words for the user."""
    line: int | None = None
    """The line at fault, where the cause is in a text that was sent."""
    file: str | None = None


HANDLED = (CarawayError, HttpError, ValidationError, RequestDataTooBig)


def _json_error(status: int, cause: str, line: int | None = None, file: str | None = None) -> HttpResponse:
    response = json_response({"error": cause, "line": line, "file": file}, status)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def error_response(error: Exception) -> HttpResponse:
    """The response to an error of one of the HANDLED kinds."""
    if isinstance(error, HttpError):  # which is also how ninja wraps what the body's parser raises
        cause = error.__cause__
        return (
            error_response(cause)
            if isinstance(cause, BadInput)
            else _json_error(error.status_code, str(error))
        )
    if isinstance(error, ValidationError):
        return _json_error(400, " ".join(_field_error(each["loc"], each["msg"]) for each in error.errors[:5]))
    if isinstance(error, RequestDataTooBig):
        return _json_error(413, f"The body is larger than {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes.")
    status = status_of(error)
    if isinstance(error, BadInput):
        return _json_error(status, error.cause, error.line, error.file)
    response = _json_error(status, str(error))
    if isinstance(error, TooManyRequests):
        response["Retry-After"] = error.seconds
    return response


def _field_error(location: tuple[str | int, ...], message: str) -> str:
    """Pydantic's location starts with the part of the request, and for a body the argument's name."""
    path = location[2:] if location[0] == "body" else location[1:]
    field = ".".join(map(str, path)) or "The body"
    return f"{field[:80]}: {message.removeprefix('Value error, ').rstrip('.')}."


def errors_as_json(
    get_response: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    """Middleware for what goes wrong outside a route: no such path or method, a bad Host, a crash."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not request.path_info.startswith(API_PREFIX):
            return get_response(request)
        if "\0" in request.path_info or "%00" in request.META.get("QUERY_STRING", ""):
            return _json_error(400, "The address holds a NUL character.")
        if "Transfer-Encoding" in request.headers:
            limit = settings.SMALL_BODY_BYTES
            return _json_error(400, f"Send the size of a body of over {limit:,} bytes as Content-Length.")
        response = get_response(request)
        if response.status_code < 400 or response.get("Content-Type", "").startswith("application/json"):
            return response
        causes = {
            400: "The request is malformed, or its Host is not one of CARAWAY_ALLOWED_HOSTS.",
            404: f"There is no route {request.path_info[:200]}. {API_PREFIX}docs lists the routes.",
            405: f"This route takes {response.get('Allow')}, and not {request.method}.",
            500: "The server failed. Its log says why.",
            503: DATABASE_AWAY,
        }
        status = response.status_code
        replacement = _json_error(status, causes.get(status) or f"{HTTPStatus(status).phrase}.")
        for header in ("Allow", "Content-Range"):
            if header in response:
                replacement[header] = response[header]
        return replacement

    return middleware
