"""A live page is an ordinary view whose parts are rendered again, and pushed, when something changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from scheduler import signals
from scheduler.models import User

Context = dict[str, Any]


class PageRequest(HttpRequest):
    """The request of a signed-in user."""

    user: User


@dataclass(frozen=True)
class LivePage:
    """What `live_page` leaves on a view, for the page's socket to render it by."""

    context: Callable[..., Context]
    parts: Sequence[str]
    topics: Sequence[str]
    every: float
    shared: bool

    def render_parts(self, request: PageRequest, arguments: dict[str, Any]) -> list[str]:
        context = self.context(request, **arguments)
        return [render_to_string(part, context, request).strip() for part in self.parts]


def live_page(
    template: str,
    *,
    parts: Sequence[str],
    topics: Sequence[str] = (signals.JOBS,),
    every: float = 5,
    shared: bool = False,
    content_policy: str = "",
) -> Callable[[Callable[..., Context]], Callable[..., HttpResponse]]:
    """Make a view of a function that returns a context, and changes nothing.

    `template` includes each of `parts`, and a part is one element with an id. Parts are rendered again when a
    topic is announced, and at least `every` so many seconds. With `shared` they must be the same for all
    users of a role, who then share one rendering. The context may give another address to follow as `live`.
    `content_policy` replaces the usual Content-Security-Policy.
    """

    def decorate(context: Callable[..., Context]) -> Callable[..., HttpResponse]:
        @login_required
        @require_safe
        @wraps(context)
        def view(request: PageRequest, /, **arguments: Any) -> HttpResponse:
            defaults = {"live": request.get_full_path()}
            response = render(request, template, defaults | context(request, **arguments))
            if content_policy:
                response["Content-Security-Policy"] = content_policy
            return response

        vars(view)["live"] = LivePage(context, parts, topics, every, shared)
        return view

    return decorate
