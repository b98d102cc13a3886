"""The socket of a live page. Its address is /live followed by the page's own."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from itertools import zip_longest
from typing import Any, cast
from urllib.parse import urlsplit

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from django.http import Http404
from django.urls import resolve

from caraway.errors import CarawayError
from console.common.middleware import time_zone_of
from console.live.asgi_types import Scope
from console.live.feeds import watching
from console.live.pages import LivePage, PageRequest
from console.live.threads import in_reader_thread
from scheduler import waits

PREFIX = "/live"
CHECK_SECONDS = 5  # between two checks of the session, each of which sends the browser a heartbeat
# Close codes, which static/live.js reads
RECONNECT = 1012
SIGNED_OUT = 4401
GONE = 4404
LONGEST_CLOSE_REASON = 123  # bytes


@dataclass(frozen=True)
class Visit:
    """One signed-in user's view of one live page."""

    request: PageRequest
    page: LivePage
    arguments: dict[str, Any]

    @property
    def key(self) -> Hashable:
        """Visits that have the same key see the same parts, and so share a feed."""
        user = self.request.user
        viewer = None if self.page.shared else user.id
        return self.request.get_full_path(), user.role, user.time_zone, viewer

    def render(self) -> list[str] | None:
        """The parts, or none if the page's subject is gone or is no longer the user's to see."""
        try:
            with time_zone_of(self.request.user):
                return self.page.render_parts(self.request, self.arguments)
        except (CarawayError, Http404):
            return None


def close_reason(cause: str) -> str:
    """As much of it as fits in a socket's closing frame."""
    return cause.encode()[:LONGEST_CLOSE_REASON].decode(errors="ignore")


def request_of(scope: Scope) -> ASGIRequest:
    """A socket's handshake, as a request."""
    return ASGIRequest({**scope, "method": "GET"}, BytesIO())


def is_own_origin(request: ASGIRequest) -> bool:
    """Whether one of the console's own pages opened the socket. Cookies come with any page's."""
    origin = request.headers.get("Origin", "")
    try:
        return urlsplit(origin).netloc == request.get_host() or origin in settings.CSRF_TRUSTED_ORIGINS
    except (DisallowedHost, ValueError):
        return False


def sign_in(request: ASGIRequest) -> bool:
    """Give the request its session and its user, and return whether that is signed in."""
    sessions = import_module(settings.SESSION_ENGINE)
    request.session = sessions.SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
    request.user = get_user(request)
    return request.user.is_authenticated


def admit(scope: dict[str, Any]) -> Visit | None:
    """Return the visit, if the socket is from our own origin, for a live page and a signed-in user."""
    request = request_of(scope | {"path": scope["path"].removeprefix(PREFIX)})
    try:
        match = request.resolver_match = resolve(request.path_info)
    except (Http404, ValueError):
        return None
    page = getattr(match.func, "live", None)
    if page is None or not (is_own_origin(request) and sign_in(request)):
        return None
    return Visit(cast(PageRequest, request), page, match.kwargs)


class PageSocket(AsyncWebsocketConsumer):  # type: ignore[misc]
    channel_layer_alias = None  # its feed wakes it, so it needs no channel of its own
    pushing: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        visit = await in_reader_thread(admit, self.scope)
        if visit is None:
            await self.close()
            return
        await self.accept()
        self.pushing = asyncio.create_task(self._serve(visit))

    async def disconnect(self, code: int) -> None:
        if self.pushing:
            self.pushing.cancel()

    async def _serve(self, visit: Visit) -> None:
        try:
            code = await self._push(visit)
        except Exception:  # the database is away, or the browser has just left
            code = RECONNECT
        await self.close(code)

    async def _push(self, visit: Visit) -> int:
        """Send each part that differs from what was last sent, and return the code to close with."""
        sent: list[str] = []
        checked_at = time.monotonic()
        with waits.Waiter() as waiter, watching(visit.key, visit.page, visit.render, waiter) as feed:
            while not feed.failed:
                if feed.parts is None:
                    return GONE
                if time.monotonic() - checked_at >= CHECK_SECONDS:
                    checked_at = time.monotonic()
                    again = await in_reader_thread(admit, self.scope)
                    if again is None:
                        return SIGNED_OUT
                    if again.key != visit.key:
                        break
                    await self.send(" ")
                changed = "".join(new for new, old in zip_longest(feed.parts, sent) if new != old)
                sent = feed.parts
                if changed:
                    await self.send(changed)
                await waiter.pause(checked_at + CHECK_SECONDS - time.monotonic())
        return RECONNECT
