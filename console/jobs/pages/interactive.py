"""The Extend and End buttons of an interactive job."""

from __future__ import annotations

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from console.common.toasts import toast
from console.live.pages import PageRequest
from scheduler.operations import interactive


@login_required
@require_POST
def extend(request: PageRequest, label: str) -> HttpResponse:
    return toast(f"Extended job {interactive.extend(request.user, label).label}.")


@login_required
@require_POST
def end(request: PageRequest, label: str) -> HttpResponse:
    return toast(f"Ending job {interactive.end(request.user, label).label}.")
