"""A failed DAG node's standard error."""

from __future__ import annotations

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console.common.text import as_on_terminal
from console.live.pages import PageRequest
from scheduler.files import agent_requests
from scheduler.jobs.selection import find_job
from scheduler.operations import output

TAIL_BYTES = 4096
TAIL_LINES = 12


@login_required
@require_safe
def error_tail(request: PageRequest, label: str) -> HttpResponse:
    """The end of a job's standard error. The page loads it afterwards, since a machine may be slow."""
    job = find_job(label)
    try:
        piece = output.read(request.user, job, "stderr", -TAIL_BYTES, TAIL_BYTES)
    except agent_requests.MachineAway as error:
        return render(request, "dags/_error_tail.html", {"away": str(error)})
    lines = as_on_terminal(piece.data.decode(errors="replace")).rstrip().splitlines()
    text = "\n".join(lines[-TAIL_LINES:])
    return render(request, "dags/_error_tail.html", {"text": text, "note": piece.note})
