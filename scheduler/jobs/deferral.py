"""The times of a deferred or cron job: when it starts, when it may take a slot, and when it is too late."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.conf import settings

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.values import constant, display, literal
from scheduler.jobs.ads import JobAd, overlaid
from scheduler.jobs.columns import JobColumns
from scheduler.models import Job

DISPATCH_SECONDS = 2  # added to every window, since the default window is 0 seconds
DEFAULT_PREP_SECONDS = 300
LEAST_PREP_SECONDS = 4  # for a sweep to find that the job is due, and a negotiation cycle to match it
LATEST = 250_000_000_000  # in the year 9892, near the end of the dates that Python can show
CRON_FIELDS = ("cronminute", "cronhour", "crondayofmonth", "cronmonth", "crondayofweek")


def _seconds(ad: Mapping[str, str], name: str) -> float | None:
    value = classads.attribute(name, ad)
    return max(0, min(value, LATEST)) if isinstance(value, int | float) else None


def applies_to(ad: Mapping[str, str]) -> bool:
    """Whether the ad has a deferral time or a cron schedule."""
    return any(ad.get(name) for name in ("deferraltime", *CRON_FIELDS))


def start_time(ad: Mapping[str, str]) -> float | None:
    return _seconds(ad, "DeferralTime")


def next_cron_time(ad: Mapping[str, str], after: float) -> int | None:
    """The next minute, in the pool's time zone, that fits the job's cron fields, if it has any."""
    values = [classads.attribute(name, ad) for name in CRON_FIELDS]
    if all(value is None for value in values):
        return None
    crontab = " ".join("*" if value is None else display(value).replace(" ", "") for value in values)
    return _next_time(crontab, after, settings.TIME_ZONE)


@lru_cache(maxsize=64)  # the jobs of a cluster all ask the same
def _next_time(crontab: str, after: float, zone: str) -> int:
    try:
        return int(next(CronSim(crontab, datetime.fromtimestamp(after, ZoneInfo(zone)))).timestamp())
    except (CronSimError, ValueError) as error:
        raise BadInput(
            f"The cron schedule '{crontab[:80]}' is not valid: {str(error)[:80].lower()}."
        ) from None
    except StopIteration:
        raise BadInput(f"The cron schedule '{crontab[:80]}' never comes round.") from None


def schedule(job: Job, now: float, keep_time: bool = False) -> JobColumns:
    """The columns for a job that begins to wait: `due_at`, `deadline`, and its DeferralTime if that changes.

    A cron job is set for its next time, unless it is to `keep_time`.
    """
    ad = JobAd(job)
    try:
        cron_time = None if keep_time else next_cron_time(ad, now)
    except BadInput:  # its cron fields are expressions that have stopped being valid, so keep its last time
        cron_time = None
    starts_at = start_time(ad) if cron_time is None else cron_time
    is_throttled_cron_job = cron_time is not None and not job.in_queue  # scheduled as it enters the queue
    if starts_at is None or is_throttled_cron_job:
        return {"due_at": 0, "deadline": None}

    columns: JobColumns = {}
    if starts_at != constant(ad.get("deferraltime", "undefined")):
        # Store the value, since an expression such as `time() + 60` would never come due
        columns["attributes"] = overlaid(job.attributes, {"DeferralTime": literal(starts_at)})
    asked_prep = _seconds(ad, "DeferralPrepTime")
    prep_seconds = DEFAULT_PREP_SECONDS if asked_prep is None else max(asked_prep, LEAST_PREP_SECONDS)
    window_seconds = _seconds(ad, "DeferralWindow") or 0
    columns["due_at"] = starts_at - prep_seconds
    columns["deadline"] = starts_at + window_seconds + DISPATCH_SECONDS
    return columns
