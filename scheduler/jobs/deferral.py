"""When a deferred or cron job is due, when it may take a slot, and when it is too late."""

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

DISPATCH_SECONDS = 2  # added to every window, since the default one is 0
DEFAULT_PREP_SECONDS = 300
LEAST_PREP_SECONDS = 4  # time for a sweep to see that the job is due, and for a cycle
LATEST = 250_000_000_000  # in the year 9892: a later time has no date
CRON_FIELDS = ("cronminute", "cronhour", "crondayofmonth", "cronmonth", "crondayofweek")


def _seconds(ad: Mapping[str, str], name: str) -> float | None:
    value = classads.attribute(name, ad)
    return max(0, min(value, LATEST)) if isinstance(value, int | float) else None


def applies_to(ad: Mapping[str, str]) -> bool:
    return any(ad.get(name) for name in ("deferraltime", *CRON_FIELDS))


def start_time(ad: Mapping[str, str]) -> float | None:
    return _seconds(ad, "DeferralTime")


def next_cron_time(ad: Mapping[str, str], after: float) -> int | None:
    """The next minute, in the pool's time zone, that fits the job's cron fields, if it has any."""
    values = [classads.attribute(name, ad) for name in CRON_FIELDS]
    if all(value is None for value in values):
        return None
    line = " ".join("*" if value is None else display(value).replace(" ", "") for value in values)
    return _next_time(line, after, settings.TIME_ZONE)


@lru_cache(maxsize=64)  # a cluster's jobs share one
def _next_time(line: str, after: float, zone: str) -> int:
    try:
        return int(next(CronSim(line, datetime.fromtimestamp(after, ZoneInfo(zone)))).timestamp())
    except (CronSimError, ValueError) as error:
        raise BadInput(f"The cron schedule '{line[:80]}' is not valid: {str(error)[:80].lower()}.") from None
    except StopIteration:
        raise BadInput(f"The cron schedule '{line[:80]}' never comes round.") from None


def schedule(job: Job, now: float, keep_time: bool = False) -> JobColumns:
    """The columns for a job that begins to wait. Without `keep_time`, a cron job is set for its next time."""
    ad = JobAd(job)
    columns: JobColumns = {}
    try:
        due = None if keep_time else next_cron_time(ad, now)
    except BadInput:  # its fields are expressions whose values have changed: keep the last time
        due = None
    begins = start_time(ad) if due is None else due
    if begins is None or (due is not None and not job.in_queue):  # a throttle sets it as it lets it in
        return {"due_at": 0, "deadline": None}
    if begins != constant(ad.get("deferraltime", "undefined")):  # so that it does not move with the clock
        columns["attributes"] = overlaid(job.attributes, {"DeferralTime": literal(begins)})
    prep = _seconds(ad, "DeferralPrepTime")
    window = _seconds(ad, "DeferralWindow") or 0
    due_at = begins - (DEFAULT_PREP_SECONDS if prep is None else max(prep, LEAST_PREP_SECONDS))
    return columns | {"due_at": due_at, "deadline": begins + window + DISPATCH_SECONDS}
