"""How a page's address names the pool that it shows, and links that stay with that pool."""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import quote

from django.http import HttpRequest
from django.urls import reverse

from scheduler.remote import sources
from scheduler.remote.sources import Source


def source_of(request: HttpRequest) -> Source:
    return sources.named(request.GET.get("pool", ""))


def query_for(source: Source) -> dict[str, str]:
    """The query parameters that keep a link on this source."""
    return {"pool": source.name} if source.name else {}


def machine_urls(source: Source) -> Callable[[str], str]:
    """A function from a machine's name to its page, or to its slots if it has no page.

    It reverses no route, which would be slow over thousands of machines.
    """
    if source.has_agents:
        machines = reverse("machines")
        return lambda name: f"{machines}{name}/"
    slots = reverse("slots", query=query_for(source))
    return lambda name: f"{slots}&q={quote(name)}"
