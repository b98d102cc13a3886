"""The attributes that put a job under periodic policy, or its cluster under a throttle."""

from __future__ import annotations

from collections.abc import Mapping

from scheduler.jobs.deferral import CRON_FIELDS

PERIODIC = frozenset({
    "periodichold", "periodicrelease", "periodicremove", "periodicvacate", "leavejobinqueue",
    "allowedjobduration", "allowedexecuteduration", "deferraltime", *CRON_FIELDS,
})  # fmt: skip
THROTTLES = ("jobmaterializelimit", "jobmaterializemaxidle")


def has_policy(ad: Mapping[str, str]) -> bool:
    """Whether a job ad, keyed by lower-case name, holds anything that the policy sweep must evaluate."""
    return any(ad.get(name, "false") not in ("false", "undefined") for name in PERIODIC)
