"""A job's output, followed as it grows, and its files. Both load after the page, as a machine may be slow."""

from __future__ import annotations

import codecs

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET
from django_htmx.http import reswap, retarget

from caraway.protocol import MOST_LEFT_BEHIND
from console.common.forms import PageForm, key_field, link
from console.common.text import printable
from console.live.pages import Context, PageRequest
from scheduler.files import spool
from scheduler.files.agent_requests import MachineAway
from scheduler.jobs.queries import controlled_job
from scheduler.models import Job, User
from scheduler.operations import output

PIECE_BYTES = 64 * 1024
MAX_SHOWN_BYTES = 16 * PIECE_BYTES  # then the page starts again from the end, to stay quick
FILES_SHOWN = 200


class RangeForm(PageForm):
    """With neither `after` nor `before`, the end of the stream."""

    after = key_field()
    before = key_field()
    shown = key_field()
    """How many bytes the page already shows."""


def _decode(data: bytes, more_to_come: bool) -> tuple[str, int]:
    """The text, and how many bytes were used. A character that is cut short is left for the next piece."""
    text, used = codecs.utf_8_decode(data, "replace", not more_to_come)
    return printable(text), used


def _earlier(user: User, job: Job, name: str, before: int) -> Context:
    piece = output.read(user, job, name, max(before - PIECE_BYTES, 0), min(before, PIECE_BYTES))
    return {"piece": piece, "text": _decode(piece.data, False)[0], "earlier": piece.offset}


def _later(user: User, job: Job, name: str, after: int | None, shown: int) -> Context:
    """What follows `after`, or else the stream's end; and how to ask for more, if more may come."""
    piece = output.read(user, job, name, -PIECE_BYTES if after is None else after, PIECE_BYTES)
    skipped = 0
    if after is not None and piece.size - after > 4 * PIECE_BYTES:  # it grows faster than anyone reads
        piece = output.read(user, job, name, -PIECE_BYTES, PIECE_BYTES)
        skipped = piece.offset - after
    behind = piece.offset + len(piece.data) < piece.size
    more = behind or (job.run_id is not None and not piece.note)
    text, used = _decode(piece.data, more)
    return {
        "piece": piece,
        "text": text,
        "skipped": skipped,
        "earlier": after is None and piece.offset,
        "next_query": more and f"?after={piece.offset + used}&shown={shown + used}",
        "delay_ms": 50 if behind else 1000,
    }


@login_required
@require_GET
def stream(request: PageRequest, label: str, name: str) -> HttpResponse:
    job = controlled_job(request.user, label)
    params = RangeForm(request.GET).checked()
    after = params["after"]
    shown = params["shown"] or 0
    start_over = shown > MAX_SHOWN_BYTES
    if start_over:
        after = None
        shown = 0
    if params["before"] is not None:
        context = _earlier(request.user, job, name, params["before"])
    else:
        try:
            context = _later(request.user, job, name, after, shown)
        except MachineAway as error:
            context = {"away": str(error), "next_query": link(request.GET), "delay_ms": 5000}
    response = render(request, "jobs/_output.html", context | {"job": job, "stream": name})
    return reswap(retarget(response, "closest pre"), "innerHTML") if start_over else response


@login_required
@require_GET
def files(request: PageRequest, label: str) -> HttpResponse:
    job = controlled_job(request.user, label)
    left_behind = output.left_behind(request.user, job)
    context: Context = {
        "job": job,
        "left_behind": left_behind[:MOST_LEFT_BEHIND],
        "more_left_behind": len(left_behind) > MOST_LEFT_BEHIND,
    }
    try:
        found = sorted(output.listing(request.user, job).items())
    except MachineAway as error:
        return render(request, "jobs/_files.html", context | {"away": str(error)})
    context |= {"files": found[:FILES_SHOWN], "left_out": max(len(found) - FILES_SHOWN, 0)}
    if job.cluster.spooled or job.cluster.access_point_id is None:
        context["gone"] = output.why_gone(job.submission)
        context["expires_at"] = spool.expires_at(job.submission.finished_at)
    return render(request, "jobs/_files.html", context)
