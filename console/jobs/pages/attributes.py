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
from caraway.language.prose import excerpt
from caraway.language.submit.commands import unsupported
from caraway.language.values import Value, literal, lowered
from console.common.text import duration, size
from console.jobs.pages.detail import heading_context
from console.live.pages import Context, PageRequest, live_page
from scheduler.jobs import amounts, edits
from scheduler.jobs.ads import JobAd, whole_ad
from scheduler.jobs.queries import controlled_job
from scheduler.models import User
from scheduler.models.attached import is_own_pool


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
    job = controlled_job(request.user, label) if label else None
    in_own_pool = not job.is_mirrored if job else is_own_pool(request.GET.get("pool", ""))
    context: dict[str, str] = {}
    if name and text:
        try:
            changes = edits.checked_edits({name: text}, request.user)
            edited = ChainMap(lowered(changes), dict(JobAd(job)) if job else {})
            classads.check(changes[name], edited, name)
            if in_own_pool:  # HTCondor has its own rules
                unsupported.check_attributes(changes, edited)
            context["value"] = _with_unit(name, classads.attribute(name, edited))
        except (BadInput, NotAllowed) as error:
            context["error"] = str(error)
    return render(request, "jobs/_checked.html", context | {"one_job": bool(label)})


def _with_unit(name: str, value: Value) -> str:
    """An attribute's value, and for a size or a duration what that number stands for: 4096 (4 GB)."""
    shown = excerpt(to_old(literal(value)), 200)
    if not isinstance(value, int | float) or not 0 < value < 2**63:
        return shown
    if unit := amounts.SIZES.get(name.lower()):
        return f"{shown} ({size(value * unit)})"
    return f"{shown} ({duration(value)})" if name.lower() in amounts.DURATIONS else shown
