"""The dates of the usage report."""

from __future__ import annotations

from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator
from django.utils import timezone

from console.live.pages import PageRequest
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
        """The form as the address fills it in, with the last 30 days by default."""
        today = timezone.localdate()
        return cls({"first": today - timedelta(days=29), "last": today} | request.GET.dict())

    def clean(self) -> dict[str, Any]:
        if not self.errors and self.cleaned_data["last"] < self.cleaned_data["first"]:
            self.add_error("last", "The last day is before the first.")
        return self.cleaned_data

    def lines(self) -> list[usage.Total]:
        """The report from the start of the first day to the end of the last, in the viewer's time zone."""
        days = self.cleaned_data["first"], self.cleaned_data["last"] + timedelta(days=1)
        since, until = (timezone.make_aware(datetime.combine(day, time())).timestamp() for day in days)
        return sources.named(self.data.get("pool", "")).usage_report(since, until)
