"""Which origin serves apps, and whether a request is for it.

| The console is opened at | Apps are at |
|---|---|
| anything, with CARAWAY_APPS_URL or CARAWAY_PUBLIC_URL set | `settings.APPS_URL` |
| a loopback address | `apps.localhost` on the same port, so that one SSH tunnel carries both |
| any other address | the same host, on `settings.APPS_PORT` |
"""

from __future__ import annotations

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from caraway.errors import Conflict
from caraway.loopback import is_loopback
from console.common.apps_url import DEFAULT_PORTS
from console.live.asgi_types import Scope

LOOPBACK_HOST = "apps.localhost"
"""Browsers take every name under `localhost` to loopback, without DNS, and keep its cookies apart."""
GREETING_PATH = "/.caraway/greeting"
TICKET_PATH = "/.caraway/ticket"
PROBE_PATH = "/.caraway/probe"  # for `caraway doctor`


def header(scope: Scope, name: bytes) -> str:
    """A request's first header of this name, or an empty string."""
    return next((value.decode("latin-1") for key, value in scope["headers"] if key == name), "")


def origin(scheme: str, host: str) -> str:
    """The origin as a browser spells it. `host` may have a port."""
    name, port = split_domain_port(host)
    return f"{scheme}://{name}" if port in ("", str(DEFAULT_PORTS[scheme])) else f"{scheme}://{name}:{port}"


def is_secure(scope: Scope) -> bool:
    return scope.get("scheme") in ("https", "wss")


def origin_of(scope: Scope) -> str:
    """The origin to which a request was sent."""
    return origin("https" if is_secure(scope) else "http", header(scope, b"host"))


def for_console(scheme: str, host: str) -> str:
    """The apps' origin for a browser that has the console open at this host."""
    name, port = split_domain_port(host)
    if settings.APPS_URL:
        return _configured()
    if is_loopback(name.strip("[]")):
        return origin(scheme, f"{LOOPBACK_HOST}:{port}" if port else LOOPBACK_HOST)
    if settings.APPS_PORT:
        return origin(scheme, f"{name}:{settings.APPS_PORT}")
    raise Conflict("This pool has no address for apps. An admin can give it one, as CARAWAY_APPS_URL.")


def _configured() -> str:
    scheme, _, host = settings.APPS_URL.partition("://")
    return origin(scheme, host)


def is_for_apps(scope: Scope) -> bool:
    """Whether a request is to the apps' origin. The console answers none of these."""
    if _came_to_apps_port(scope):
        return True
    host = header(scope, b"host")
    if settings.APPS_URL and origin(settings.APPS_URL.partition(":")[0], host) == _configured():
        return True
    return split_domain_port(host)[0] == LOOPBACK_HOST


def is_known(scope: Scope) -> bool:
    """Whether a request for apps names one of this pool's hosts, as Django asks of the console's."""
    if settings.APPS_URL:
        return origin_of(scope) == _configured()
    name = split_domain_port(header(scope, b"host"))[0]
    return validate_host(name, [LOOPBACK_HOST, *settings.ALLOWED_HOSTS])


def _came_to_apps_port(scope: Scope) -> bool:
    server = scope.get("server")
    return bool(settings.APPS_PORT and server and server[1] == settings.APPS_PORT)


def is_from_apps(scope: Scope) -> bool:
    """Whether a page of the apps' origin sent this request to the console."""
    sender = header(scope, b"origin")
    try:
        return bool(sender) and sender == for_console(sender.partition(":")[0], header(scope, b"host"))
    except (Conflict, KeyError):  # there is no apps' origin, or the sender's is not one of the web
        return False
