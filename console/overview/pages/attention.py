"""All that needs attention of one kind, of which Overview has room for only the first few."""

from __future__ import annotations

from django import forms

from console.common.forms import PageForm, link, pool_field
from console.live.pages import Context, PageRequest, live_page
from console.overview import attention
from console.overview.entries import Window
from scheduler import signals
from scheduler.remote import sources

PAGE = 50


class KindForm(PageForm):
    kind = forms.CharField(max_length=40)
    start = forms.IntegerField(min_value=0, max_value=2**31, required=False)
    pool = pool_field()


@live_page("overview/attention.html", parts=["overview/_kind.html"], topics=[signals.JOBS, signals.MACHINES])
def entries_of_kind(request: PageRequest) -> Context:
    params = KindForm(request.GET).checked()
    pool = sources.named(params["pool"])
    window = Window(PAGE, params["start"] or 0)
    found = attention.of_kind(params["kind"], request.user, pool, window)
    return {
        "pool": pool,
        "heading": attention.KINDS[params["kind"]].heading,
        "attention": found,
        "total": window.start + len(found) + window.more,
        "first_page": link(request.GET, start=None) if window.start else "",
        "next_page": link(request.GET, start=window.end) if window.more else "",
    }
