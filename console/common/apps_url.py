"""Reads CARAWAY_APPS_URL, the origin from which users' apps are served."""

from __future__ import annotations

from urllib.parse import SplitResult, urlsplit

from django.core.exceptions import ImproperlyConfigured

PORT = 8443  # as in deploy/nginx/caraway.conf
DEFAULT_PORTS = {"http": 80, "https": 443}


def apps_url(given: str, public_url: str) -> str:
    """The setting, or else another port of the public address. Empty if there is neither."""
    url = given.strip().lower().rstrip("/")
    public = urlsplit(public_url)
    if not url:
        if not public_url:
            return ""
        host = f"[{public.hostname}]" if ":" in str(public.hostname) else public.hostname
        return f"https://{host}:{PORT + 1 if public.port == PORT else PORT}"
    schemes = ["https"] if public_url else ["http", "https"]
    try:
        parts = urlsplit(url)
        place = _host_and_port(parts)
        is_origin = parts.hostname and url == f"{parts.scheme}://{parts.netloc}" and "@" not in url
    except ValueError:
        is_origin = False
    if not is_origin or parts.scheme not in schemes:
        forms = " or ".join(f"{scheme}://HOST[:PORT]" for scheme in schemes)
        raise ImproperlyConfigured(f"CARAWAY_APPS_URL must be {forms}, with no path.")
    if place == _host_and_port(public):
        raise ImproperlyConfigured(
            "CARAWAY_APPS_URL needs another host name or port than CARAWAY_PUBLIC_URL."
        )
    return url


def _host_and_port(parts: SplitResult) -> tuple[str | None, int | None]:
    return parts.hostname, parts.port or DEFAULT_PORTS.get(parts.scheme)
