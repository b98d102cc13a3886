"""Sign-in by a proxy that has already checked who the visitor is, on Django's remote-user classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.backends import RemoteUserBackend
from django.contrib.auth.middleware import PersistentRemoteUserMiddleware
from django.core.exceptions import ImproperlyConfigured, MiddlewareNotUsed
from django.http import HttpHeaders, HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare

from caraway.errors import CarawayError, NotAllowed
from console.common.error_pages import error_page
from scheduler import db
from scheduler.models import User
from scheduler.operations import users

SECRET_HEADER = "X-Caraway-Proxy-Secret"
SHORTEST_SECRET = 16


def _is_from_proxy(request: HttpRequest) -> bool:
    """The proxy is known by a secret and not by its address, which a job on the server's machine shares."""
    return constant_time_compare(request.headers.get(SECRET_HEADER, ""), settings.PROXY_SECRET)


def _new_account(name: str) -> User:
    """Create and link an account, unless the name is taken: a matching username is no proof of ownership."""
    with db.writing():
        if linked := User.objects.filter(proxy_name=name).first():  # by a request that came at the same time
            return linked
        if User.objects.filter(username__iexact=name).exists():
            raise NotAllowed(
                f"You are signed in as {name}, and this pool has an account of that name which is not linked "
                "to you. If it is yours, an admin can link it, in the admin site or with `caraway link-user`."
            )
        return users.enrol(name, proxy_name=name)


class ProxyBackend(RemoteUserBackend):
    """Finds an account by its `proxy_name`, where Django's back end would go by its username."""

    create_unknown_user = False  # `_new_account` does it, with the checks that every new account gets

    def clean_username(self, username: str) -> str:
        """Turn the proxy's name into the username of its account, which a first visit creates."""
        name = username.strip()
        user = User.objects.filter(proxy_name=name).first() or _new_account(name)
        if not user.is_active:
            raise NotAllowed(f"An admin has disabled the account {user.username}.")
        return user.username


class ProxyMiddleware(PersistentRemoteUserMiddleware):
    """Believes the header only beside the proxy's secret. A session outlasts a request without them."""

    async_capable = False  # type: ignore[assignment]

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        if not settings.PROXY_USER_HEADER:
            raise MiddlewareNotUsed
        if len(settings.PROXY_SECRET) < SHORTEST_SECRET:
            raise ImproperlyConfigured(
                "CARAWAY_PROXY_USER_HEADER needs a CARAWAY_PROXY_SECRET of "
                f"{SHORTEST_SECRET} characters or more."
            )
        super().__init__(get_response)
        self.header = HttpHeaders.to_wsgi_name(settings.PROXY_USER_HEADER)  # type: ignore[misc]

    def __call__(self, request: HttpRequest) -> HttpResponse:
        has_name = request.META.get(self.header, "").strip()
        has_token = request.headers.get("Authorization", "").lower().startswith("bearer ")
        if has_name and not has_token and _is_from_proxy(request):
            try:
                self.process_request(request)
            except CarawayError as error:
                auth.logout(request)
                return error_page(request, error)
        return cast(HttpResponse, self.get_response(request))

    def clean_username(self, username: str, request: HttpRequest) -> str:
        """Django keeps the session if this is its user's name, so give that only for a linked account.

        Django's own version would keep a password session whose username is merely spelt like the header.
        """
        user = request.user
        is_linked = isinstance(user, User) and user.proxy_name == username.strip()
        return user.get_username() if is_linked else ""
