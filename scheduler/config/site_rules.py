"""Whether the site has periodic rules, cached because every change to a job asks."""

from __future__ import annotations

import time
from functools import lru_cache

from scheduler.models import SiteRule

_CACHE_SECONDS = 2


def site_has_rules() -> bool:
    """Whether policy may act on a job that has no rules of its own. Up to two seconds out of date."""
    return _site_has_rules(int(time.monotonic() / _CACHE_SECONDS))


@lru_cache(maxsize=1)
def _site_has_rules(_period: int) -> bool:
    return SiteRule.objects.exclude(kind=SiteRule.Kind.SUBMIT).exists()
