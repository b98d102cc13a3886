"""The usage report: core-hours by user and group between two dates."""

from __future__ import annotations

from collections import Counter

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from caraway.errors import BadInput
from caraway.language.submitters import NICE
from console.common.spreadsheets import csv_text
from console.live.pages import PageRequest
from console.remote.addresses import source_of
from console.shares.forms import DatesForm
from scheduler.accounts.charges import without_account


@login_required
@require_safe
def usage_page(request: PageRequest) -> HttpResponse:
    form = DatesForm.of(request)
    lines = form.lines() if form.is_valid() else []
    by_user: Counter[str] = Counter()
    by_group: Counter[str] = Counter()
    for line in lines:
        by_user.update({line.user: line.core_hours})
        by_group.update({line.group: line.core_hours})
    pool = source_of(request)
    context = {
        "form": form,
        "pool": pool,
        "nice": NICE,
        "without_account": without_account(by_user) if pool.has_negotiator else (),
        "total": sum(line.core_hours for line in lines),
        "tables": [("User", by_user.most_common()), ("Group", by_group.most_common())],
    }
    return render(request, "shares/usage.html", context)


@login_required
@require_safe
def usage_csv(request: PageRequest) -> HttpResponse:
    form = DatesForm.of(request)
    if not form.is_valid():
        raise BadInput(
            " ".join(f"{name}: {' '.join(map(str, causes))}" for name, causes in form.errors.items())
        )
    name = "usage-{first}-to-{last}.csv".format(**form.cleaned_data)
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    rows = ([line.user, line.group, f"{line.core_hours:.4f}"] for line in form.lines())
    text = csv_text([["user", "group", "core_hours"], *rows])
    return HttpResponse(text, content_type="text/csv; charset=utf-8", headers=headers)
