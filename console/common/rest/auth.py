"""Bearer tokens. Every route takes a user's, and refuses an agent's."""

from __future__ import annotations

from typing import cast

from django.contrib.auth import get_user
from django.http import HttpRequest
from ninja.security import HttpBearer
from ninja.utils import check_csrf

from caraway.errors import NotAllowed
from console.common import rate_limit
from console.common.error_statuses import NotSignedIn
from scheduler.models import Token, User


class ApiRequest(HttpRequest):
    auth: Token
    user: User


def token_of(authorization: str) -> Token:
    """The usable token that an Authorization header holds."""
    scheme, _, secret = authorization.strip().partition(" ")
    if scheme.lower() != "bearer":
        raise NotSignedIn("Send the header `Authorization: Bearer TOKEN`. The Account page makes tokens.")
    for token in Token.objects.with_secret(secret.strip()).select_related("user"):
        return token
    raise NotSignedIn("The token is unknown, expired or revoked. The Account page makes new ones.")


def _session_token(request: HttpRequest) -> Token:
    """The pages link to some routes and upload to others, so a browser's sign-in stands for a token."""
    if check_csrf(request) is not None:
        raise NotAllowed(
            "The page is from an earlier sign-in, or from another site. Reload it and try again."
        )
    return Token(user=cast(User, request.user), name="session")


def user_of(token: Token) -> User:
    if token.user is None:
        raise NotAllowed("This is an agent's token, and the call needs a user's.")
    return token.user


class Bearer(HttpBearer):
    def __init__(self, *, only_reads: bool = False) -> None:
        super().__init__()
        self.only_reads = only_reads

    def __call__(self, request: HttpRequest) -> Token:
        return self.authenticate(request, request.META.get("HTTP_AUTHORIZATION", ""))

    def authenticate(self, request: HttpRequest, token: str) -> Token:
        """A browser behind a proxy that signs people in may send an Authorization of another scheme."""
        by_session = not token.strip().lower().startswith("bearer") and request.user.is_authenticated
        found = _session_token(request) if by_session else token_of(token)
        request.user = user_of(found)
        rate_limit.count(request, request.user)
        if found.read_only and not (self.only_reads or request.method in ("GET", "HEAD")):
            raise NotAllowed("This token is read-only.")
        return found


USER = Bearer()
QUERY = Bearer(only_reads=True)
"""For a POST that changes nothing, and so is open to read-only tokens."""


def authenticate_again(request: ApiRequest) -> None:
    """Read a waiting request's token or session afresh, and its user. Raises if it has lost its sign-in."""
    if request.auth.pk is None:  # the token stands for a session
        if not request.session.modified:  # a sign-in by this very request may not be saved yet
            request.session = type(request.session)(request.session.session_key)
        request.user = cast(User, get_user(request))
    USER(request)
