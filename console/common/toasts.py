"""Toasts: short answers to htmx requests, which appear in the corner of the page."""

from __future__ import annotations

from django.http import HttpResponse
from django.template.loader import render_to_string


def toast(text: str, level: str = "success", status: int = 200) -> HttpResponse:
    """`level` is success, warning or error. A success also closes the page's dialog."""
    headers = {"HX-Retarget": "#notices", "HX-Reswap": "beforeend", "HX-Reselect": ".notice"}
    headers["HX-Push-Url"] = "false"
    if level == "success":
        headers["HX-Trigger"] = "done"
    body = render_to_string("parts/notice.html", {"text": text, "level": level})
    return HttpResponse(body, status=status, headers=headers)
