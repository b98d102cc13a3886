"""A job's output, followed as it grows, and its files. Both load after the page, as a machine may be slow."""

from __future__ import annotations

import codecs
import re

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from caraway.protocol import MOST_LEFT_BEHIND
from console.common.forms import PageForm, key_field
from console.common.text import as_on_terminal
from console.live.pages import Context, PageRequest
from console.live.sockets import PREFIX
from scheduler.files import spool
from scheduler.files.agent_requests import MachineAway
from scheduler.files.places import Piece
from scheduler.jobs.queries import controlled_job
from scheduler.models import Job, User
from scheduler.operations import output

PIECE_BYTES = 64 * 1024
LINE_BYTES = 4096  # of an unfinished line, which is sent again with each piece since it may be overwritten
FILES_SHOWN = 200
_CUT_ESCAPE = re.compile(rb"\x1b(\[[0-?]*)?\Z")


class RangeForm(PageForm):
    before = key_field()


def decode(data: bytes, more_to_come: bool) -> tuple[str, int]:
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
        text, used = decode(data, True)
        return text, "", used
    last_line = _CUT_ESCAPE.sub(b"", data[resume_at:])
    return decode(data[:line_start], False)[0], decode(last_line, True)[0], resume_at


def _earlier(user: User, job: Job, name: str, before: int) -> Context:
    """What comes before `before`. It reads a little further, to see if the line there is overwritten."""
    length = min(before, PIECE_BYTES)
    piece = output.read(user, job, name, before - length, length + LINE_BYTES)
    data = piece.data[:length]
    rest_of_line = piece.data[length - 1 :].partition(b"\n")[0]
    if b"\r" in rest_of_line.rstrip(b"\r"):
        data = data[: data.rfind(b"\n") + 1]
    return {"piece": piece, "text": decode(data, False)[0], "earlier": piece.offset}


def continued(address: str, piece: Piece, shown: int) -> Context:
    """The context that shows a piece of a stream which may grow, and says where to follow it from."""
    text, last_line, used = _split_last_line(piece.data)
    socket = f"{PREFIX}{address}?after={piece.offset + used}&shown={shown + used}"
    return {"text": text, "last_line": last_line, "used": used, "socket": socket}


@login_required
@require_GET
def stream(request: PageRequest, label: str, name: str) -> HttpResponse:
    """The stream's end, or what comes before a point. output_socket.py sends what is added."""
    job = controlled_job(request.user, label)
    before = RangeForm(request.GET).checked()["before"]
    context: Context = {"address": request.path}
    if before is not None:
        return render(request, "jobs/_output.html", context | _earlier(request.user, job, name, before))
    try:
        piece = output.read(request.user, job, name, -PIECE_BYTES, PIECE_BYTES)
    except MachineAway as error:
        return render(request, "jobs/_output.html", context | {"away": str(error)})
    context |= {"piece": piece, "earlier": piece.offset}
    if job.run_id is None:
        context["text"] = decode(piece.data, False)[0]
    else:
        context |= continued(request.path, piece, 0)
    return render(request, "jobs/_output.html", context)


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
    # Hidden files come last, since an app may leave thousands
    shown = sorted(found.items(), key=lambda item: (not item[1].certain, item[0].startswith(".")))
    del shown[FILES_SHOWN:]
    context |= {
        "files": shown,
        "left_out": len(found) - len(shown),
        "machine": next((file.machine for file in found.values() if file.machine), None),
    }
    if job.cluster.spooled or job.cluster.access_point_id is None:
        context["gone"] = output.why_gone(job.submission)
        context["expires_at"] = spool.expires_at(job.submission.finished_at)
    return render(request, "jobs/_files.html", context)
