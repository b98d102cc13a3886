"""The Account page's card of files on the server, and the buttons that delete them."""

from __future__ import annotations

import time
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from console.common.forms import PageForm
from console.common.submissions import find_submission
from console.live.pages import PageRequest
from scheduler.files import expiry, space, spool, stored_files

LARGEST_SHOWN = 10
MORE_SHOWN = 100  # at each click


class ClearForm(PageForm):
    counted_at = forms.FloatField(required=False)
    """Submissions that have ended since the page was made were not in its count, and are left alone."""


class CardForm(PageForm):
    largest = forms.IntegerField(min_value=1, max_value=2**31, required=False)
    """How many to list."""


def spool_context(request: PageRequest) -> dict[str, Any]:
    user = request.user
    used = space.used_by(user.id)
    shown = CardForm(request.GET).checked()["largest"] or LARGEST_SHOWN
    largest = stored_files.largest(user, shown) if used else []
    return {
        "spool_used": used,
        "spool_limit": space.limit(),
        "spool_seconds": spool.retention_seconds() if used else None,
        "stored_files": largest,
        "smaller": stored_files.count_all(user) - shown if len(largest) == shown else 0,
        "next_shown": shown + MORE_SHOWN,
        "counted_at": time.time(),
        "finished_with_files": stored_files.count_finished(user) if used else 0,
    }


@login_required
@require_POST
def clear(request: PageRequest) -> HttpResponse:
    expiry.discard_finished(request.user, ClearForm(request.POST).checked()["counted_at"])
    messages.success(request, "The files of your finished submissions are deleted.")
    return redirect("account")


@login_required
@require_POST
def delete_files(request: PageRequest, id: int) -> HttpResponse:
    submission = find_submission(id)
    expiry.discard_submission(request.user, submission)
    messages.success(request, f"The files of #{submission.id} {submission.name} are deleted.")
    return HttpResponseClientRefresh()
