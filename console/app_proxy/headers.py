"""Which headers pass between a browser and an app, and which are changed on the way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from urllib.parse import quote, urlsplit

from django.conf import settings

from console.app_proxy import cookies, origins
from console.live.asgi_types import Header, Scope
from scheduler.execution.apps import Endpoint

_OF_ONE_CONNECTION = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
# Authorization may hold the user's password for a proxy in front, or a token of the pool's
_NOT_TO_APPS = _OF_ONE_CONNECTION | {b"authorization", b"cookie", b"expect", b"forwarded"}
_NOT_TO_APPS_PREFIXES = (b"x-forwarded-", b"x-caraway-", b"sec-websocket-")
# These reach beyond the app's own pages: to its whole host name, or to the proxy in front
_NOT_FROM_APPS = _OF_ONE_CONNECTION | frozenset(
    b"alt-svc clear-site-data cross-origin-resource-policy date nel report-to "
    b"strict-transport-security".split()
)
_NOT_FROM_APPS_PREFIXES = (b"x-accel-", b"sec-websocket-")
# An app may take its pages to be public, since it is the proxy that checks who asks
_ON_EVERY_ANSWER = [
    (b"cache-control", b"private"),  # added to the app's own, so that a cache in front keeps none for others
    (b"content-security-policy", b"frame-ancestors 'self'"),  # a browser applies it beside the app's own
    (b"cross-origin-resource-policy", b"same-origin"),  # a script or picture is fetched with no Origin
]


def _end_to_end(
    headers: Iterable[Header], dropped: frozenset[bytes], prefixes: tuple[bytes, ...]
) -> list[Header]:
    lowered = [(key.lower(), value) for key, value in headers]
    named = {
        name.strip().lower() for key, value in lowered if key == b"connection" for name in value.split(b",")
    }
    dropped |= named - {b"content-length", b"host"}
    return [(key, value) for key, value in lowered if key not in dropped and not key.startswith(prefixes)]


def request_target(scope: Scope, endpoint: Endpoint) -> bytes:
    """The path and query to ask the app for, with the browser's own escapes."""
    path = endpoint.target(scope["raw_path"].decode("latin-1")).encode("latin-1")
    return path + b"?" + scope["query_string"] if scope["query_string"] else path


def to_app(scope: Scope, endpoint: Endpoint) -> list[Header]:
    own = {
        b"x-forwarded-host": origins.header(scope, b"host").encode("latin-1"),
        b"x-forwarded-proto": b"https" if origins.is_secure(scope) else b"http",
        b"x-forwarded-prefix": endpoint.base_path.rstrip("/").encode(),
        **{key.lower().encode(): value.encode() for key, value in endpoint.headers.items()},
    }
    if kept := [cookie.text for cookie in cookies.sent_with(scope) if not cookies.is_reserved(cookie.name)]:
        own[b"cookie"] = b"; ".join(kept)
    dropped = _NOT_TO_APPS | own.keys() | {settings.PROXY_USER_HEADER.lower().encode()}
    return [*_end_to_end(scope["headers"], frozenset(dropped), _NOT_TO_APPS_PREFIXES), *own.items()]


def from_app(headers: Iterable[Header], scope: Scope, endpoint: Endpoint) -> Iterator[Header]:
    for key, value in _end_to_end(headers, _NOT_FROM_APPS, _NOT_FROM_APPS_PREFIXES):
        if key == b"set-cookie":
            if cookie := cookies.confined(
                value, endpoint.base_path, strips_base_path=endpoint.strips_base_path
            ):
                yield key, cookie
        elif key == b"service-worker-allowed":  # a wider one would outlive the job, and see later apps
            yield key, endpoint.base_path.encode()
        elif key == b"location" and endpoint.strips_base_path:
            yield key, _under_base_path(value.decode("latin-1"), scope, endpoint.base_path).encode("latin-1")
        else:
            yield key, value
    yield from _ON_EVERY_ANSWER


def _under_base_path(location: str, scope: Scope, base_path: str) -> str:
    """Correct a redirect by an app that takes itself to be at the root."""
    try:
        parts = urlsplit(location)
    except ValueError:
        return location
    is_own = parts.netloc in ("", origins.header(scope, b"host")) and parts.path.startswith("/")
    if not is_own or f"{parts.path}/".startswith(base_path):
        return location
    return parts._replace(scheme="", netloc="", path=base_path + parts.path[1:]).geturl()


def location(url: str) -> Header:
    return b"location", quote(url, safe="%/:?=&#[]@!$'()*+,;").encode()
