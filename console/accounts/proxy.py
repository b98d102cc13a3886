"""Signing in on the word of a proxy that has already checked who the visitor is."""

from __future__ import annotations

from collections.abc import Callable

from django.conf import settings
from django.contrib import auth
from django.core.exceptions import ImproperlyConfigured, MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare

from caraway.errors import CarawayError, NotAllowed
from console.accounts import people
from console.common.error_pages import refusal
from scheduler import db
from scheduler.models import User

SECRET_HEADER = "X-Caraway-Proxy-Secret"
SHORTEST_SECRET = 16

Handler = Callable[[HttpRequest], HttpResponse]


def _vouched_for(request: HttpRequest) -> str:
    """The proxy is known by a secret and not by its address, which a job on the server's machine shares."""
    if not constant_time_compare(request.headers.get(SECRET_HEADER, ""), settings.PROXY_SECRET):
        return ""
    return request.headers.get(settings.PROXY_USER_HEADER, "").strip()


def _new_account(name: str) -> User:
    """The proxy's names are not ours: one that is spelt like an account's gives no right to that account."""
    with db.writing():
        if linked := User.objects.filter(proxy_name=name).first():  # by a request that came at the same time
            return linked
        if User.objects.filter(username__iexact=name).exists():
            raise NotAllowed(
                f"You are signed in as {name}, and this pool has an account of that name which is not linked "
                "to you. If it is yours, an admin can link it, in the admin site or with `caraway link-user`."
            )
        return people.enrol(name, proxy_name=name)


def _account(name: str) -> User:
    user = User.objects.filter(proxy_name=name).first() or _new_account(name)
    if not user.is_active:
        raise NotAllowed(f"An admin has disabled the account {user.username}.")
    return user


def sign_in_by_proxy(get_response: Handler) -> Handler:
    if not settings.PROXY_USER_HEADER:
        raise MiddlewareNotUsed
    if len(settings.PROXY_SECRET) < SHORTEST_SECRET:
        raise ImproperlyConfigured(
            f"CARAWAY_PROXY_USER_HEADER needs a CARAWAY_PROXY_SECRET of {SHORTEST_SECRET} characters or more."
        )

    def middleware(request: HttpRequest) -> HttpResponse:
        has_token = request.headers.get("Authorization", "").lower().startswith("bearer ")
        name = "" if has_token else _vouched_for(request)
        if name and name != getattr(request.user, "proxy_name", ""):
            try:
                auth.login(request, _account(name))
            except CarawayError as error:
                auth.logout(request)
                return refusal(request, error)
        return get_response(request)

    return middleware
