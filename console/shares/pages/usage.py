"""The usage report: core-hours by user and group between two dates."""

from __future__ import annotations

from collections import Counter
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.contrib.auth.decorators import login_required
from django.core.validators import MaxValueValidator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from caraway.errors import BadInput
from console.common.spreadsheets import csv_text
from console.live.pages import PageRequest
from console.remote.addresses import source_of
from scheduler.accounts import usage
from scheduler.remote import sources

_LAST_DAY = date(9000, 1, 1)


def _day_field(label: str) -> forms.DateField:
    widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
    return forms.DateField(
        label=label, widget=widget, input_formats=["%Y-%m-%d"], validators=[MaxValueValidator(_LAST_DAY)]
    )


class DatesForm(forms.Form):
    first = _day_field("From")
    last = _day_field("To")

    @classmethod
    def of(cls, request: PageRequest) -> DatesForm:
        today = timezone.localdate()
        return cls({"first": today - timedelta(days=29), "last": today} | request.GET.dict())

    def clean(self) -> dict[str, Any]:
        if not self.errors and self.cleaned_data["last"] < self.cleaned_data["first"]:
            self.add_error("last", "The last day is before the first.")
        return self.cleaned_data

    def lines(self) -> list[usage.Total]:
        """Both days are whole, in the time zone of the user who is looking."""
        days = self.cleaned_data["first"], self.cleaned_data["last"] + timedelta(days=1)
        since, until = (timezone.make_aware(datetime.combine(day, time())).timestamp() for day in days)
        return sources.named(self.data.get("pool", "")).usage_report(since, until)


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
    context = {
        "form": form,
        "pool": source_of(request),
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
    rows = ([it.user, it.group, f"{it.core_hours:.4f}"] for it in form.lines())
    text = csv_text([["user", "group", "core_hours"], *rows])
    return HttpResponse(text, content_type="text/csv; charset=utf-8", headers=headers)
