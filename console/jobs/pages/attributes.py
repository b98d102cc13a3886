"""A job's attributes, to search and to edit."""

from __future__ import annotations

from collections import ChainMap
from contextlib import suppress

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from caraway.errors import BadInput, NotAllowed
from caraway.language import classads
from caraway.language.old_strings import from_old, to_old
from caraway.language.values import literal, lowered
from console.jobs.pages.detail import heading_context
from console.live.pages import Context, PageRequest, live_page
from scheduler.jobs import edits
from scheduler.jobs.ads import JobAd, whole_ad
from scheduler.jobs.queries import controlled_job
from scheduler.models import User


def _is_editable(name: str, user: User) -> bool:
    """Whether the user may set the attribute, found by trying a number and a string."""
    for sample in ("0", '""'):
        with suppress(BadInput, NotAllowed):
            return bool(edits.checked_edits({name: sample}, user))
    return False


@live_page("jobs/attributes.html", parts=["jobs/_heading.html", "jobs/_attributes.html"])
def attributes(request: PageRequest, label: str) -> Context:
    job = controlled_job(request.user, label)
    search_text = request.GET.get("q", "").strip().casefold()
    ad = {name: to_old(text) for name, text in whole_ad(job).items() if name != "ServerTime"}
    rows = [
        (name, ad[name], job.left_at is None and _is_editable(name, request.user))
        for name in sorted(ad, key=str.lower)
        if search_text in f"{name} = {ad[name]}".casefold()
    ]
    return heading_context(job) | {"attributes": rows}


@login_required
@require_POST
def check_attribute(request: PageRequest) -> HttpResponse:
    """Say, as an edit is typed, whether it would be accepted. For one job, also what it evaluates to."""
    name = request.POST.get("name", "").strip()
    text = from_old(request.POST.get("value", "").strip())
    label = request.GET.get("id")
    context: dict[str, str] = {}
    ad = JobAd(controlled_job(request.user, label)) if label else {}
    if name and text:
        try:
            changes = lowered(edits.checked_edits({name: text}, request.user))
            edited = ChainMap(changes, dict(ad))
            classads.check(text, edited, name)
            context["value"] = to_old(literal(classads.attribute(name, edited)))[:200]
        except (BadInput, NotAllowed) as error:
            context["error"] = str(error)
    return render(request, "jobs/_checked.html", context | {"one_job": bool(label)})
