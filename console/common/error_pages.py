"""Errors as pages, or as toasts on the page that asked."""

from __future__ import annotations

import sys
from http import HTTPStatus

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from caraway.errors import CarawayError
from console.common.error_statuses import DATABASE_AWAY, status_of
from console.common.toasts import toast

_TITLES = {
    HTTPStatus.BAD_REQUEST: "That cannot be used",
    HTTPStatus.FORBIDDEN: "That is not allowed",
    HTTPStatus.NOT_FOUND: "Nothing is here",
}


def error_page(request: HttpRequest, error: CarawayError) -> HttpResponse:
    """A domain error as a page, or as a toast if htmx asked."""
    return _error_response(request, HTTPStatus(status_of(error)), str(error))


def _error_response(request: HttpRequest, status: HTTPStatus, cause: str) -> HttpResponse:
    if "HX-Request" in request.headers:
        return toast(cause, "error", status)
    context = {
        "status": status.value,
        "title": _TITLES.get(status, "That cannot be done now"),
        "cause": cause,
    }
    return render(request, "common/error.html", context, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    cause = "The request was malformed or too large, or named a host that is not in CARAWAY_ALLOWED_HOSTS."
    return _error_response(request, HTTPStatus.BAD_REQUEST, cause)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error_response(request, HTTPStatus.FORBIDDEN, "Your role does not permit this.")


def signed_out(request: HttpRequest) -> HttpResponse:
    return _error_response(request, HTTPStatus.UNAUTHORIZED, "You are signed out.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    if "HX-Request" in request.headers and not request.user.is_authenticated:
        return signed_out(request)  # the cookie of the form's token has gone with the session's
    cause = "The form is from an earlier sign-in, or from another site. Reload the page and try again."
    return _error_response(request, HTTPStatus.FORBIDDEN, cause)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error_response(request, HTTPStatus.NOT_FOUND, "No page has this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    """Rendered without the request, since the database may be what failed."""
    status = 500
    cause = "The server met a fault, and has logged it. Your jobs are not affected."
    if isinstance(sys.exception(), OperationalError):
        status = 503
        cause = DATABASE_AWAY
    if "HX-Request" in request.headers:
        return toast(cause, "error", status)
    context = {"status": status, "title": "Something went wrong", "cause": cause}
    return HttpResponse(render_to_string("common/error.html", context), status=status)
