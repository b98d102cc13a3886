"""A job's output, followed as it grows, and its files. The page asks for these apart: a machine may be slow."""

from __future__ import annotations

import codecs

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from console.live.pages import Context, PageRequest
from console.pages.forms import PageForm, key_field
from console.pages.jobs.detail import controlled_job
from console.pages.wording import printable
from scheduler.files import output
from scheduler.files.errands import MachineAway

PIECE = 64 * 1024
FILES_SHOWN = 200


class RangeForm(PageForm):
    """With neither, the end of the stream."""

    after = key_field()
    before = key_field()


def _text(data: bytes, more_to_come: bool) -> tuple[str, int]:
    """The text, and how many bytes it took: a character that is cut short waits for the next piece."""
    text, used = codecs.utf_8_decode(data, "replace", not more_to_come)
    return printable(text), used


@login_required
@require_GET
def stream(request: PageRequest, label: str, name: str) -> HttpResponse:
    job, asked = controlled_job(request, label), RangeForm(request.GET).checked()
    after, before = asked["after"], asked["before"]
    context: Context = {"job": job, "stream": name, "first": after is None and before is None}
    try:
        if before is not None:
            piece = output.read(request.user, job, name, max(before - PIECE, 0), min(before, PIECE))
        else:
            piece = output.read(request.user, job, name, -PIECE if after is None else after, PIECE)
            if after is not None and piece.size - after > 4 * PIECE:  # it grows faster than anyone reads
                piece = output.read(request.user, job, name, -PIECE, PIECE)
                context["skipped"] = piece.offset - after
    except MachineAway as error:
        if before is not None:
            raise
        return render(request, "jobs/_output.html", context | {"away": str(error), "after": after})
    more = before is None and (piece.live or piece.offset + len(piece.data) < piece.size)
    text, used = _text(piece.data, more)
    context |= {"piece": piece, "text": text, "more": more, "after": piece.offset + used}
    return render(request, "jobs/_output.html", context | {"earlier": after is None and piece.offset})


@login_required
@require_GET
def files(request: PageRequest, label: str) -> HttpResponse:
    job = controlled_job(request, label)
    try:
        found = sorted(output.listing(request.user, job).items())
    except MachineAway as error:
        return render(request, "jobs/_files.html", {"job": job, "away": str(error)})
    context = {"job": job, "files": found[:FILES_SHOWN], "left_out": max(len(found) - FILES_SHOWN, 0)}
    return render(request, "jobs/_files.html", context)
