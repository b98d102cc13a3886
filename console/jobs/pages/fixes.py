"""The button that makes the changes that would let a job run."""

from __future__ import annotations

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from caraway.language.prose import counted
from console.common.toasts import toast
from console.live.pages import PageRequest
from scheduler.jobs.selection import find_job
from scheduler.operations.fixes import apply_fix


@login_required
@require_POST
def fix(request: PageRequest, label: str) -> HttpResponse:
    offered = request.POST.get("fix", "")
    edited = apply_fix(request.user, find_job(label), offered, to_all="all" in request.POST)
    return toast(f"Changed {counted(edited, 'job')}." if edited else "Done.")
