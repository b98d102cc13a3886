"""Middleware for every page: its content policy, time zone and rate limit, and errors shown as pages."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponse
from django.shortcuts import resolve_url
from django.utils import timezone

from caraway.errors import CarawayError
from console.common import rate_limit
from console.common.error_pages import error_page, signed_out
from console.common.error_statuses import API_PREFIX
from scheduler.models import User

CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)


def time_zone_of(user: User | AnonymousUser) -> AbstractContextManager[None]:
    return timezone.override(getattr(user, "time_zone", "") or None)


class PageMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with time_zone_of(request.user):
            response = self.get_response(request)
        if "HX-Request" in request.headers:
            if _asks_to_sign_in(response):
                response = signed_out(request)  # or the sign-in page would land inside this one
            response["Caraway-Page"] = "true"  # by which static/requests.js tells our errors from a proxy's
        response.headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
        # Or an app's page could load a job's output as a script or a picture, with the user's cookies
        response.headers.setdefault("Cross-Origin-Resource-Policy", "same-origin")
        return response

    def process_view(self, request: HttpRequest, *view: object) -> HttpResponse | None:
        if not request.path_info.startswith(API_PREFIX) and isinstance(request.user, User):
            try:
                rate_limit.count(request, request.user)
            except rate_limit.TooManyRequests as error:
                return error_page(request, error)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return error_page(request, error) if isinstance(error, CarawayError) else None


def _asks_to_sign_in(response: HttpResponse) -> bool:
    return "Location" in response and response["Location"].startswith(f"{resolve_url(settings.LOGIN_URL)}?")
