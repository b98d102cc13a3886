"""A user's webhook: where it may point, and calling it. It is signed as Standard Webhooks specifies."""

from __future__ import annotations

import base64
import hmac
import re
import secrets
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import SplitResult, urlsplit

from django.http.request import split_domain_port
from django.utils.http import is_same_domain

from caraway import __version__
from caraway.errors import BadInput, CarawayError, NotFound
from caraway.language.strings import words
from scheduler.config import knobs
from scheduler.db import as_json, writing
from scheduler.models import Notification, User, Webhook
from scheduler.notifications import network_errors

MAX_URL = 2000
TIMEOUT_SECONDS = 10
_SECRET_PREFIX = "whsec_"
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Failed(CarawayError):
    """The receiver could not be called, or did not answer with success."""


def allowed_hosts() -> list[str]:
    return words(knobs().text("WEBHOOK_ALLOWED_HOSTS").lower())


def of(user: User) -> Webhook | None:
    return Webhook.objects.filter(owner=user).first()


def require(user: User) -> Webhook:
    if not (webhook := of(user)):
        raise NotFound("You have no webhook.")
    return webhook


def set_webhook(user: User, url: str) -> Webhook:
    """Set the user's webhook, with a new secret. Raises BadInput unless an admin has allowed its host."""
    url = url.strip()
    _parse_allowed(url)
    secret = _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    with writing():
        return Webhook.objects.update_or_create(owner=user, defaults={"url": url, "secret": secret})[0]


def remove_webhook(user: User) -> None:
    with writing():
        Webhook.objects.filter(owner=user).delete()
        waiting = Notification.objects.filter(
            owner=user, route=Notification.Route.WEBHOOK, due_at__isnull=False
        )
        waiting.update(due_at=None, error=Notification.WEBHOOK_REMOVED)


def _parse_allowed(url: str) -> tuple[SplitResult, str, int]:
    """The parts, host and port of an address that an admin has allowed."""
    try:
        parts = urlsplit(url)
        host, _ = split_domain_port(parts.netloc)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (ValueError, KeyError):
        host = ""
    if (
        not host
        or parts.scheme not in _DEFAULT_PORTS
        or len(url) > MAX_URL
        or not re.fullmatch("[!-~]+", url)
    ):
        raise BadInput(
            f"A webhook is an address such as https://host/path, of at most {MAX_URL:,} ASCII characters, "
            "with no spaces, user name or password."
        )
    for entry in allowed_hosts():
        pattern, allowed_port = split_domain_port(entry.removeprefix("*"))
        if is_same_domain(host, pattern) and port == int(allowed_port or _DEFAULT_PORTS[parts.scheme]):
            return parts, host.strip("[]"), port
    raise BadInput(f"Webhooks may not go to {parts.netloc}. An admin can add it to WEBHOOK_ALLOWED_HOSTS.")


def call(notification: Notification) -> None:
    """Post the notification to its owner's webhook.

    http.client follows no redirect and uses no proxy, so it reaches only the host that was checked.
    """
    webhook = require(notification.owner)
    parts, host, port = _parse_allowed(webhook.url)
    body = as_json(notification.content).encode()
    stamp = int(time.time())
    key = base64.b64decode(webhook.secret.removeprefix(_SECRET_PREFIX))
    signature = hmac.digest(key, f"{notification.key}.{stamp}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"Caraway/{__version__}",
        "Webhook-Id": str(notification.key),
        "Webhook-Timestamp": str(stamp),
        "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    connection_class = HTTPSConnection if parts.scheme == "https" else HTTPConnection
    target = parts.path or "/"
    if parts.query:
        target += f"?{parts.query}"
    try:
        with closing(connection_class(host, port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("POST", target, body, headers)
            status = connection.getresponse().status
    except OSError as error:
        raise Failed(network_errors.describe(error)) from None
    except HTTPException:
        raise Failed("Its answer was not HTTP.") from None
    if 300 <= status < 400:
        raise Failed(f"It answered {status}, and redirects are not followed.")
    if not 200 <= status < 300:
        raise Failed(f"It answered {status}.")
