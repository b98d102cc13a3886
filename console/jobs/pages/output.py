"""A job's output, followed as it grows, and its files. Both load after the page, as a machine may be slow."""

from __future__ import annotations

import codecs
import re

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET
from django_htmx.http import reswap, retarget

from caraway.protocol import MOST_LEFT_BEHIND
from console.common.forms import PageForm, key_field, link
from console.common.text import as_on_terminal
from console.live.pages import Context, PageRequest
from scheduler.files import spool
from scheduler.files.agent_requests import MachineAway
from scheduler.jobs.queries import controlled_job
from scheduler.models import Job, User
from scheduler.operations import output

PIECE_BYTES = 64 * 1024
MAX_SHOWN_BYTES = 16 * PIECE_BYTES  # then the page starts again from the end, to stay quick
LINE_BYTES = 4096  # of an unfinished line, which is read again with each piece since it may be overwritten
FILES_SHOWN = 200
_CUT_ESCAPE = re.compile(rb"\x1b(\[[0-?]*)?\Z")


class RangeForm(PageForm):
    """With neither `after` nor `before`, the end of the stream."""

    after = key_field()
    before = key_field()
    shown = key_field()
    """How many bytes the page already shows."""


def _decode(data: bytes, more_to_come: bool) -> tuple[str, int]:
    """The text, and how many bytes were used. A character that is cut short is left for the next piece."""
    text, used = codecs.utf_8_decode(data, "replace", not more_to_come)
    return as_on_terminal(text), used


def _split_last_line(data: bytes) -> tuple[str, str, int]:
    """The text that is final, the unfinished line that follows it, and where to read that line again from."""
    line_start = data.rfind(b"\n") + 1
    resume_at = line_start
    if len(data) - line_start > LINE_BYTES:  # of a long progress line, only the latest states matter
        resume_at = data.rstrip(b"\r").find(b"\r", len(data) - LINE_BYTES)
    if resume_at < 0:
        text, used = _decode(data, True)
        return text, "", used
    last_line = _CUT_ESCAPE.sub(b"", data[resume_at:])
    return _decode(data[:line_start], False)[0], _decode(last_line, True)[0], resume_at


def _earlier(user: User, job: Job, name: str, before: int) -> Context:
    """What comes before `before`. It reads a little further, to see if the line there is overwritten."""
    length = min(before, PIECE_BYTES)
    piece = output.read(user, job, name, before - length, length + LINE_BYTES)
    data = piece.data[:length]
    rest_of_line = piece.data[length - 1 :].partition(b"\n")[0]
    if b"\r" in rest_of_line.rstrip(b"\r"):
        data = data[: data.rfind(b"\n") + 1]
    return {"piece": piece, "text": _decode(data, False)[0], "earlier": piece.offset}


def _later(user: User, job: Job, name: str, after: int | None, shown: int) -> Context:
    """What follows `after`, or else the stream's end; and how to ask for more, if more may come."""
    piece = output.read(user, job, name, -PIECE_BYTES if after is None else after, PIECE_BYTES)
    skipped = 0
    if after is not None and piece.size - after > 4 * PIECE_BYTES:  # it grows faster than anyone reads
        piece = output.read(user, job, name, -PIECE_BYTES, PIECE_BYTES)
        skipped = piece.offset - after
    behind = piece.offset + len(piece.data) < piece.size
    more = behind or (job.run_id is not None and not piece.note)
    text, last_line, used = _split_last_line(piece.data) if more else (_decode(piece.data, False)[0], "", 0)
    return {
        "piece": piece,
        "text": text,
        "last_line": last_line,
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
        "destinations": output.destinations(request.user, job)[:FILES_SHOWN],
        "left_behind": left_behind[:MOST_LEFT_BEHIND],
        "more_left_behind": len(left_behind) > MOST_LEFT_BEHIND,
    }
    try:
        found = output.listing(request.user, job)
    except MachineAway as error:
        return render(request, "jobs/_files.html", context | {"away": str(error)})
    shown = sorted(found.items(), key=lambda item: not item[1].certain)[:FILES_SHOWN]
    context |= {
        "files": shown,
        "left_out": len(found) - len(shown),
        "machine": next((file.machine for file in found.values() if file.machine), None),
    }
    if job.cluster.spooled or job.cluster.access_point_id is None:
        context["gone"] = output.why_gone(job.submission)
        context["expires_at"] = spool.expires_at(job.submission.finished_at)
    return render(request, "jobs/_files.html", context)
