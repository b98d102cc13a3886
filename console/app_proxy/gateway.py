"""The ASGI application of the apps' origin: it decides who gets through to which app."""

from __future__ import annotations

import asyncio
import re
from urllib.parse import parse_qs, urlencode

from django import db
from django.conf import settings
from django.urls import reverse

from caraway.errors import BadInput, CarawayError, NotAllowed, NotFound
from console.app_proxy import admission, cookies, headers, origins, passes, presence, requests, sockets
from console.app_proxy.connections import BadAnswer
from console.app_proxy.replies import Reply
from console.common.error_statuses import DATABASE_AWAY, NotSignedIn, status_of
from console.live.asgi_types import Header, Receive, Scope, Send
from console.live.entries import watching
from console.live.threads import in_entry_thread

NONCE_SECONDS = 3600  # long enough to sign in on the way
_APP_PATH = re.compile(rb"/apps/([0-9]{1,18}\.[0-9]{1,9})(/|\Z)")
_TRY_AGAIN = [(b"refresh", b"3")]


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    reply = Reply(scope, send)
    try:
        await _route(scope, receive, reply)
    except CarawayError as error:
        status = 502 if isinstance(error, BadAnswer) else status_of(error)
        await reply.refuse(status, str(error), _TRY_AGAIN if status == 503 else [])
    except db.Error:
        await reply.refuse(503, DATABASE_AWAY, _TRY_AGAIN)
    except asyncio.CancelledError:
        await reply.refuse(503, "The server is stopping. The app goes on.", _TRY_AGAIN)


async def _route(scope: Scope, receive: Receive, reply: Reply) -> None:
    if not origins.is_known(scope):
        raise BadInput("Apps are not served at this address. See CARAWAY_APPS_URL and CARAWAY_ALLOWED_HOSTS.")
    # The proxy adds the app's secret, so the app cannot tell a forged request from its user's
    if origins.header(scope, b"origin") not in ("", origins.origin_of(scope)):
        raise NotAllowed("Only an app's own pages may call it.")
    is_get = scope.get("method") == "GET"
    if found := _APP_PATH.match(scope["raw_path"]):
        if not found[2] and is_get:
            await _redirect(reply, _address(scope, "/"))
        else:
            await _pass_to_app(scope, receive, reply, found[1].decode())
    elif is_get and scope["path"] == origins.GREETING_PATH:
        await _give_nonce(scope, reply)
    elif is_get and scope["path"] == origins.TICKET_PATH:
        await _give_pass(scope, reply)
    elif is_get and scope["path"] == origins.PROBE_PATH:
        await reply.page(200, "This address serves apps.")
    else:
        raise NotFound("This address serves only apps. Open one from the console's Interactive page.")


def _address(scope: Scope, end_of_path: str = "") -> str:
    path, query = (scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    return f"{path}{end_of_path}?{query}" if query else f"{path}{end_of_path}"


def _sealed(scope: Scope) -> str:
    query: str = scope["query_string"].decode("latin-1")
    return parse_qs(query).get("t", [""])[0]


def _held_pass(scope: Scope) -> passes.Pass | None:
    return passes.unseal(cookies.read(scope, cookies.PASS), passes.Pass)


async def _redirect(reply: Reply, address: str, *others: Header) -> None:
    await reply.page(303, "One moment.", [headers.location(address), *others])


def _console_address(console: str, label: str, **query: str) -> str:
    return f"{console}{reverse('open-app', args=[label])}?{urlencode(query)}"


async def _give_nonce(scope: Scope, reply: Reply) -> None:
    greeting = passes.unseal(_sealed(scope), passes.Greeting)
    if greeting is None:
        raise BadInput("This link is damaged. Open the app from the console again.")
    nonce = passes.nonce(cookies.read(scope, cookies.NONCE))
    address = _console_address(greeting.console, greeting.label, nonce=nonce, path=greeting.path)
    await _redirect(reply, address, cookies.setting(scope, cookies.NONCE, nonce, NONCE_SECONDS))


async def _give_pass(scope: Scope, reply: Reply) -> None:
    nonce = cookies.read(scope, cookies.NONCE)
    granted, path = await in_entry_thread(passes.redeem, _sealed(scope), nonce, _held_pass(scope))
    cookie = cookies.setting(scope, cookies.PASS, passes.seal(granted), settings.SESSION_COOKIE_AGE)
    await _redirect(reply, path, cookie)


async def _pass_to_app(scope: Scope, receive: Receive, reply: Reply, label: str) -> None:
    held = _held_pass(scope)
    try:
        entry, endpoint = await in_entry_thread(admission.admit_holder, held, label)
    except NotSignedIn:
        # A bookmark, or a page that is reloaded after a new sign-in, leads through the console and back
        console = held.console if held else settings.PUBLIC_URL
        if not (console and scope.get("method") == "GET" and "text/html" in origins.header(scope, b"accept")):
            raise
        await _redirect(reply, _console_address(console, label, path=_address(scope)))
        return
    if not scope["raw_path"].startswith(endpoint.base_path.encode()):
        raise NotFound(f"The app of job {label} is at {endpoint.base_path}.")
    forward = sockets.forward if scope["type"] == "websocket" else requests.forward
    async with watching(entry):
        if presence.is_asked_for(scope, endpoint):
            await presence.answer(scope, reply.send, entry, label)
        else:
            await forward(scope, receive, reply.send, entry, endpoint)
