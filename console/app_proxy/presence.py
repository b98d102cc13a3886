"""The script that is added to an app's pages. It reports its user's input, and shows the job's warnings.

An open page polls, so its traffic does not tell whether anybody is there.
"""

from __future__ import annotations

import json
from urllib.parse import parse_qs

from django.template.loader import render_to_string

from caraway.protocol.streams import PageReport
from console.app_proxy.origins import header
from console.live.asgi_types import Header, Scope, Send
from console.live.threads import in_reader_thread
from scheduler.execution.apps import Endpoint
from scheduler.execution.interactive import use_seconds
from scheduler.jobs.selection import find_job
from scheduler.operations.entry import Entry
from scheduler.policy.interactive import time_left
from scheduler.streams.opening import ask

_NAME = ".caraway-presence"  # below the app's base path
_SECONDS_BETWEEN_REPORTS = (1, 30)


def is_asked_for(scope: Scope, endpoint: Endpoint) -> bool:
    return scope["type"] == "http" and bool(scope["path"] == endpoint.base_path + _NAME)


async def answer(scope: Scope, send: Send, entry: Entry, label: str) -> None:
    """POST takes the script's report. Anything else gets the script."""
    if scope["method"] == "POST":
        was_used = "used" in parse_qs(scope["query_string"].decode("latin-1"))
        await ask(entry.machine_id, PageReport(run=entry.run_id, was_used=was_used))
        kind, body = b"application/json", json.dumps(await in_reader_thread(_news, label))
    else:
        kind, body = b"text/javascript; charset=utf-8", render_to_string("app_proxy/presence.js")
    fields = [(b"content-type", kind), (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": 200, "headers": fields})
    await send({"type": "http.response.body", "body": body.encode()})


def _news(label: str) -> dict[str, object]:
    left = time_left(find_job(label))
    least, most = _SECONDS_BETWEEN_REPORTS
    return {"warning": left.warning if left else "", "seconds": min(max(use_seconds(), least), most)}


def is_page_load(scope: Scope) -> bool:
    """Whether a tab is loading one of the app's pages. An HTML file may be the user's, to save as it is."""
    return (
        scope["method"] == "GET"
        and "text/html" in header(scope, b"accept")
        and header(scope, b"sec-fetch-dest") in ("", "document")
        and not scope["path"].lower().endswith((".htm", ".html", ".shtml"))
    )


def ending_for(scope: Scope, status: int, fields: list[Header], endpoint: Endpoint) -> bytes:
    """What to add to the end of an answer, where a browser still takes it as part of the page."""
    named = dict(fields)
    is_page = status == 200 and named.get(b"content-type", b"").lower().startswith(b"text/html")
    if not (is_page and is_page_load(scope)) or named.keys() & {b"content-encoding", b"content-disposition"}:
        return b""
    return f'<script src="{endpoint.base_path}{_NAME}" async></script>'.encode()
