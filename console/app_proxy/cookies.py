"""The cookies of the console and of the apps' origin, which a browser mixes if only their ports differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from django.conf import settings
from django.contrib.messages.storage.cookie import CookieStorage

from console.app_proxy.origins import is_secure
from console.live.asgi_types import Header, Scope

PASS = "caraway-apps"
NONCE = "caraway-apps-nonce"
_THEME = "theme"


class Cookie(NamedTuple):
    text: bytes
    """The name, `=` and the value, as they were sent."""

    @property
    def name(self) -> str:
        """As Django reads it, which is without any of Unicode's spaces."""
        return self.text.partition(b"=")[0].decode(errors="replace").strip()


def sent_with(scope: Scope) -> Iterator[Cookie]:
    for key, value in scope["headers"]:
        if key == b"cookie":
            yield from (Cookie(text.strip()) for text in value.split(b";") if text.strip())


def is_reserved(name: str) -> bool:
    """Whether a cookie is Caraway's, which an app may neither see nor set."""
    ours = (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME, CookieStorage.cookie_name, _THEME)
    # The plain names are reserved under HTTPS too: a browser may have one left from before
    return _bare(name) in {PASS, NONCE, *map(_bare, ours)}


def _bare(name: str) -> str:
    return name.removeprefix(settings.SECURE_COOKIE_PREFIX)


def _full_name(scope: Scope, name: str) -> str:
    return settings.SECURE_COOKIE_PREFIX + name if is_secure(scope) else name


def read(scope: Scope, name: str) -> str:
    """The value of one of the apps' origin's own cookies, or an empty string."""
    start = f"{_full_name(scope, name)}=".encode()
    values = [cookie.text.removeprefix(start) for cookie in sent_with(scope) if cookie.text.startswith(start)]
    return values[-1].decode("latin-1") if values else ""  # ours has the shortest path, and so comes last


def setting(scope: Scope, name: str, value: str, seconds: int) -> Header:
    """The header that sets one of the apps' origin's own cookies."""
    text = f"{_full_name(scope, name)}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax"
    return b"set-cookie", (f"{text}; Secure" if is_secure(scope) else text).encode()


def confined(set_cookie: bytes, base_path: str, *, strips_base_path: bool) -> bytes | None:
    """An app's Set-Cookie, kept to its own host and base path. None if the app may not set it."""
    pair, *attributes = (part.strip() for part in set_cookie.split(b";"))
    name = Cookie(pair).name
    if not name or b"=" not in pair or is_reserved(name):  # a nameless one can be sent back as any other
        return None
    base = base_path.encode()
    kept = []
    for attribute in attributes:
        key, _, value = (part.strip() for part in attribute.partition(b"="))
        if key.lower() == b"path" and not (value + b"/").startswith(base):
            kept.append(b"Path=" + (base + value.lstrip(b"/") if strips_base_path else base))
        elif key.lower() != b"domain":
            kept.append(attribute)
    return b"; ".join([pair, *kept])
