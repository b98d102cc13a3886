"""Template tags and filters that belong to no one feature."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import cache, lru_cache
from urllib.parse import quote

from django import template
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from lucide.templatetags.lucide import lucide

from caraway.language import prose, submitters
from console.common import text
from console.common.matches import Matches
from scheduler.jobs.counts import DONE_WORDS, in_words
from scheduler.models.attached import is_own_pool

register = template.Library()

_PAGES_WITHOUT_POOL = ("account", "status")
_DONE = (*DONE_WORDS, "done")  # the states of jobs and of DAG nodes that fill a progress bar
STATE_ICONS = {
    "idle": "clock",
    "running": "play",
    "suspended": "moon",
    "held": "pause",
    "completed": "check",
    "failed": "triangle-alert",
    "removed": "x",
    "unknown": "circle-question-mark",
}


@register.simple_tag
@cache
def icon(name: str) -> str:
    """An icon from lucide.dev, by name. Screen readers skip it, so put words beside it."""
    return lucide(name, size=16, **{"class": "icon", "aria_hidden": "true"})


@register.simple_tag
@lru_cache(maxsize=256)
def badge(state: str, label: str = "") -> SafeString:
    """A state as a colour, an icon and a word. With `label`, something else in that state's colours."""
    label = label or state.capitalize()
    return format_html('<span class="badge {}">{}{}</span>', state, icon(STATE_ICONS[state]), label)


@register.simple_tag
def state_mark(state: str) -> SafeString:
    """A state's icon alone, for a line whose words tell the state."""
    return format_html('<span class="mark {}">{}</span>', state, icon(STATE_ICONS[state]))


def _bar(label: str, shares: list[tuple[str, float]]) -> SafeString:
    """A bar of coloured segments. It is SVG, since the content policy allows no style attribute."""
    segments = []
    start = 0.0
    for kind, share in shares:
        segments.append((kind, f"{start:.2%}", f"{share:.2%}"))
        start += share
    rectangles = format_html_join("", '<rect class="{}" x="{}" width="{}" height="100%"/>', segments)
    return format_html(
        '<svg class="bar" role="img" aria-label="{0}"><title>{0}</title>{1}</svg>', label, rectangles
    )


@register.simple_tag
def progress(counts: Mapping[str, int]) -> SafeString:
    """A bar that is filled by what has run to its end. Its label has the count of every state."""
    present = {state: count for state, count in counts.items() if count}
    narrowest = sum(present.values()) / 100  # so that a single job still shows
    widths = {state: max(count, narrowest) for state, count in present.items()}
    whole = sum(widths.values())
    return _bar(
        in_words(counts), [(state, width / whole) for state, width in widths.items() if state in _DONE]
    )


@register.simple_tag
def meter(used: float | None, whole: float | None, state: str = "running") -> SafeString:
    """A bar for one amount out of another, in a state's colour."""
    share = (used or 0) / whole if whole else 0
    return _bar(f"{share:.0%}", [(state, min(max(share, 0), 1))])


def _time(moment: float | None, label: str = "") -> str:
    if not moment:
        return "\N{EM DASH}"
    at = text.local(moment)
    exact = text.exact(at)
    iso = at.isoformat(timespec="seconds")
    zone = at.tzname()
    return format_html('<time datetime="{}" title="{} {}">{}</time>', iso, exact, zone, label or exact)


@register.filter
def ago(moment: float | None) -> str:
    """Seconds since the epoch as "5 min ago" or "in 2 h", with the exact time on hover."""
    return _time(moment, text.relative(time.time() - (moment or 0)))


@register.filter
def when(moment: float | None) -> str:
    return _time(moment)


@register.filter
def duration(seconds: float | None) -> str:
    return text.duration(seconds or 0)


@register.filter
def roughly(seconds: float) -> str:
    """A duration for an estimate, without the seconds that would only flicker."""
    return text.duration(max(seconds, 1), units=2 if seconds >= 3600 else 1)


@register.filter
def size(amount: float | None, unit: str = "B") -> str:
    """{{ job.memory_mb|size:"MB" }} gives 1.5 GB."""
    return text.size((amount or 0) * 1024 ** ("B", "KB", "MB").index(unit))


@register.filter
def counted(number: int, noun: str) -> str:
    """{{ 1200|counted:"job" }} gives 1,200 jobs."""
    return prose.counted(number, noun)


@register.filter
def matching(found: int | Matches, noun: str) -> str:
    """{{ 3|matching:"job" }} gives 3 jobs match."""
    number, exact = found if isinstance(found, Matches) else Matches(found)
    return (
        f"{'' if exact else 'At least '}{prose.counted(number, noun)} {'matches' if number == 1 else 'match'}"
    )


@register.filter
def as_on_terminal(output: str) -> str:
    return text.as_on_terminal(output)


@register.filter
def submitter(name: str) -> str:
    return submitters.readable(name)


@register.filter
def commas(number: float) -> str:
    return f"{number:,}"


def shown_pool(context: template.Context) -> str:
    """The attached pool that the page is about, or `all`. Empty for this pool."""
    name = str(context.get("pool") or "") or context["request"].GET.get("pool", "")
    return "" if is_own_pool(name) else name


@register.simple_tag(takes_context=True)
def pool_query(context: template.Context, joiner: str = "?") -> str:
    """The query string that keeps a link with the pool that is shown."""
    name = shown_pool(context)
    return name and f"{joiner}pool={quote(name)}"


@register.simple_tag(takes_context=True)
def pool_input(context: template.Context) -> str:
    """The hidden field that keeps a form with the pool that is shown."""
    name = shown_pool(context)
    return name and format_html('<input type="hidden" name="pool" value="{}">', name)


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, name: str, label: str, *sections: str) -> str:
    """A link that is marked as current under its own address, and under those of the other `sections`."""
    url = reverse(name)
    path = context["request"].path
    current = path == url if url == "/" else path.startswith((url, *sections))
    if name not in _PAGES_WITHOUT_POOL:
        url += pool_query(context)
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, "page" if current else "false", label)
