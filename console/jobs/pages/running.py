"""A running job's processes and folder. They load after its page, as a machine may be slow."""

from __future__ import annotations

import posixpath
from collections.abc import Callable

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from caraway.errors import Conflict, NotFound
from caraway.protocol.reads import MOST_IN_FOLDER
from console.common.forms import PageForm
from console.jobs.pages.output import PIECE_BYTES, decode
from console.live.pages import Context, PageRequest
from scheduler.files import places
from scheduler.files.agent_requests import MachineAway
from scheduler.jobs.queries import controlled_job
from scheduler.operations import running

ROWS_SHOWN = 200
DEEPEST_INDENT = 10
LARGEST_PICTURE = 16 << 20
_PICTURE_STARTS = (b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")  # not SVG, which can hold scripts


class PathForm(PageForm):
    path = forms.CharField(required=False, strip=False)


def _fragment(
    request: PageRequest, template: str, context: Context, look: Callable[[], Context]
) -> HttpResponse:
    """What may pass is shown in place of the answer, since the fragment is soon asked for again."""
    try:
        context |= look()
    except (MachineAway, Conflict, NotFound) as error:
        context["note"] = str(error)
    return render(request, template, context)


@login_required
@require_GET
def processes(request: PageRequest, label: str) -> HttpResponse:
    job = controlled_job(request.user, label)

    def look() -> Context:
        found = running.processes(request.user, job).processes
        rows = [
            (each, "\N{NO-BREAK SPACE}" * 2 * min(each.depth, DEEPEST_INDENT)) for each in found[:ROWS_SHOWN]
        ]
        return {"rows": rows, "has_more": len(found) > len(rows)}

    return _fragment(request, "jobs/_processes.html", {}, look)


@login_required
@require_GET
def folder(request: PageRequest, label: str) -> HttpResponse:
    job = controlled_job(request.user, label)
    path = PathForm(request.GET).checked()["path"]

    def look() -> Context:
        found = running.folder(request.user, job, path)
        rows = [(each, posixpath.join(path, each.name)) for each in found.entries[:ROWS_SHOWN]]
        return {
            "rows": rows,
            "left_out": len(found.entries) - len(rows),
            "most": found.more and MOST_IN_FOLDER,
        }

    names = path.split("/") if path else []
    crumbs = [(name, "/".join(names[: depth + 1])) for depth, name in enumerate(names)]
    return _fragment(request, "jobs/_folder.html", {"job": job, "crumbs": crumbs}, look)


@login_required
@require_GET
def view_file(request: PageRequest, label: str) -> HttpResponse:
    """A dialog with a picture, or with text: of a long file, its beginning and its end."""
    job = controlled_job(request.user, label)
    path = PathForm(request.GET).checked()["path"]

    def look() -> Context:
        place = running.place_of(request.user, job, path)
        head = places.read(place, 0, PIECE_BYTES)
        context: Context = {"note": head.note, "size": head.size}
        if head.data.startswith(_PICTURE_STARTS) and head.size <= LARGEST_PICTURE:
            return context | {"is_picture": True}
        if b"\0" in head.data:
            return context | {"note": "It is not text. Download it to see it."}
        if head.end >= head.size:
            return context | {"text": decode(head.data, False)[0]}
        tail = places.read(place, max(head.end, head.size - PIECE_BYTES), PIECE_BYTES)
        if tail.offset <= head.end:
            return context | {"text": decode(head.data + tail.data, False)[0]}
        ends = {"text": decode(head.data, True)[0], "end": decode(tail.data, False)[0]}
        return context | ends | {"skipped": tail.offset - head.end}

    return _fragment(request, "jobs/_file_view.html", {"job": job, "path": path}, look)
