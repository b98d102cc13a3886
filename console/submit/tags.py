"""Template tags for the pages that submit."""

from __future__ import annotations

from django import template

from scheduler.config import knobs

register = template.Library()


@register.simple_tag
def most_upload_bytes() -> int:
    return int(knobs().number("MAX_UPLOAD_MB") * 2**20)
