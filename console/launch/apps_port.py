"""The second port of `caraway up`, which gives apps an origin of their own where no other name is at hand."""

from __future__ import annotations

import socket
from contextlib import suppress

from django.conf import settings

from caraway.errors import CarawayError
from caraway.loopback import is_loopback
from console.launch import services


def listen(host: str, console: socket.socket, chosen: int | None) -> socket.socket | None:
    """None if apps need no port: on loopback they have a host name, and behind a proxy an address."""
    if chosen is not None:
        return services.listen(host, chosen, flag="--apps-port")
    if is_loopback(host) or settings.APPS_URL:
        return None
    with suppress(CarawayError):
        return services.listen(host, console.getsockname()[1] + 1)
    return services.listen(host, 0)
