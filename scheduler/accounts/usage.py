"""Core time by submitter and quarter of an hour. A periodic task sums it from runs, for quick reports."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import F, Max, QuerySet, Sum
from django.db.models.functions import Coalesce, Floor, Greatest, Least

from caraway.language.submitters import SubmitterName
from scheduler.accounts.charges import people_behind, submitters_named
from scheduler.accounts.real_priority import BEST_PRIORITY, decayed
from scheduler.config import knobs
from scheduler.db import one_at_a_time, writing
from scheduler.models import Run, Submitter, UsagePeriod
from scheduler.models.usage import PERIOD

SETTLING = 30  # seconds in which an agent's report of an end can be expected to arrive

Key = tuple[float, SubmitterName]
"""A period's start, and a submitter."""


@dataclass(frozen=True)
class Total:
    group: str
    user: str
    core_hours: float


@dataclass
class Point:
    core_seconds: float = 0
    cores: float = 0
    """The mean number of cores held."""
    real_priority: float | None = None


def _summed_until() -> float:
    return UsagePeriod.objects.aggregate(latest=Max("counted_at"))["latest"] or 0


def _from_runs(since: float, until: float) -> dict[Key, float]:
    """Core-seconds between the two moments. The database sums the runs that span the same periods."""
    seconds: defaultdict[Key, float] = defaultdict(float)
    start = Greatest("created_at", float(since))
    end = Least(Coalesce("ended_at", float(until)), float(until))
    known_open = Run.objects.open().filter(machine__in_doubt_since=None)
    for runs in (known_open, Run.objects.filter(ended_at__gt=since)):
        spans = (
            runs.filter(created_at__lt=until, cpus__gt=0)
            .annotate(first=Floor(start / PERIOD), last=Floor(Greatest(start, end) / PERIOD))
            .values_list("first", "last", "group", "user")
            .annotate(
                cores=Sum("cpus"),
                before=Sum(F("cpus") * (start - F("first") * PERIOD)),
                after=Sum(F("cpus") * ((F("last") + 1) * PERIOD - Greatest(start, end))),
            )
        )
        for first, last, group, user, cores, before, after in spans:
            for period in range(int(first), int(last) + 1):
                # `before` and `after`: core-seconds of the first and last period that lie outside the runs
                unused = before * (period == first) + after * (period == last)
                seconds[period * PERIOD, SubmitterName(group, user)] += cores * PERIOD - unused
    return {key: amount for key, amount in seconds.items() if amount > 1e-6}


def _real_priorities() -> dict[SubmitterName, float]:
    """Each submitter's real priority now. One with no recorded usage has the best."""
    now = time.time()
    half_life = knobs().number("PRIORITY_HALFLIFE")
    found: defaultdict[SubmitterName, float] = defaultdict(lambda: BEST_PRIORITY)
    for row in Submitter.objects.all():
        found[row.name] = decayed(row.real_priority, 0, now - row.accounted_at, half_life)
    return found


def roll_up(now: float | None = None) -> None:
    """Add what has been used since the last call. Runs that ended before then may be pruned."""
    until = (time.time() if now is None else now) - SETTLING
    with one_at_a_time("usage"):
        since = _summed_until()
        seconds = _from_runs(since, until) if since < until else {}
        if not seconds:
            return
        real_priorities = _real_priorities()
        begun = UsagePeriod.objects.filter(starts_at__gt=since - PERIOD)
        for start, group, user, amount in begun.values_list("starts_at", "group", "user", "core_seconds"):
            key = (start, SubmitterName(group, user))
            if key in seconds:
                seconds[key] += amount
        rows = [
            UsagePeriod(
                starts_at=start,
                group=submitter.group,
                user=submitter.user,
                core_seconds=amount,
                counted_at=until,
                real_priority=real_priorities[submitter] if start + 2 * PERIOD > until else None,
            )
            for (start, submitter), amount in seconds.items()
        ]
        with writing():
            if _summed_until() != since:  # the clock was set meanwhile
                return
            UsagePeriod.objects.bulk_create(
                rows,
                batch_size=1000,
                update_conflicts=True,
                unique_fields=["starts_at", "group", "user"],
                update_fields=["core_seconds", "counted_at", "real_priority"],
            )


def _not_yet_summed(since: float, until: float) -> dict[Key, float]:
    since = max(since, _summed_until())
    until = min(until, time.time())
    return _from_runs(since, until) if since < until else {}


def report(since: float, until: float) -> list[Total]:
    """Core-hours of each person in each group between two starts of periods, most first."""
    seconds: defaultdict[SubmitterName, float] = defaultdict(float)
    with one_at_a_time("usage"):
        periods = UsagePeriod.objects.filter(starts_at__gte=since, starts_at__lt=until)
        for group, user, amount in periods.values_list("group", "user").annotate(Sum("core_seconds")):
            seconds[SubmitterName(group, user)] += amount
        for (_, submitter), amount in _not_yet_summed(since, until).items():
            seconds[submitter] += amount
    people = people_behind(submitter.user for submitter in seconds)
    by_person: defaultdict[SubmitterName, float] = defaultdict(float)
    for (group, user), amount in seconds.items():
        by_person[SubmitterName(group, people[user])] += amount
    return ranked(by_person)


def ranked(core_seconds: Mapping[SubmitterName, float]) -> list[Total]:
    totals = (Total(group, user, amount / 3600) for (group, user), amount in core_seconds.items())
    return sorted(totals, key=lambda total: (-total.core_hours, total.group, total.user))


class History:
    """Builds each submitter's chart: a Point for each `step` seconds from `since`, in whole periods."""

    def __init__(self, submitters: Collection[str], since: float, step: int, steps: int) -> None:
        self.points = {name: [Point() for _ in range(steps)] for name in submitters}
        self.until = since + step * steps
        self._since = since
        self._step = step
        self._now = time.time()

    def sums_of(
        self, periods: QuerySet[Any], user: str
    ) -> Iterator[tuple[int, str, str, float, float | None]]:
        """Yield (step's index, group, user, core-seconds, real priority). `user` names the user column."""
        sums = (
            periods.filter(starts_at__gte=self._since, starts_at__lt=self.until)
            .annotate(index=Floor((F("starts_at") - self._since) / self._step))
            .values_list("index", "group", user)
            .annotate(Sum("core_seconds"), Max("real_priority"))
        )
        for index, group, name, core_seconds, priority in sums:
            yield int(index), group, name, core_seconds, priority

    def add(self, index: int, submitter: str, core_seconds: float) -> Point:
        """Add usage to a step. The step that is under way is averaged over its time so far."""
        elapsed = self._now - self._since - index * self._step
        point = self.points[submitter][index]
        point.core_seconds += core_seconds
        point.cores += core_seconds / max(1, min(self._step, elapsed))
        return point


def history(submitters: Collection[str], since: float, step: int, steps: int) -> dict[str, list[Point]]:
    found = History(submitters, since, step, steps)
    names = {submitter: name for name, submitter in submitters_named(submitters).items()}
    periods = UsagePeriod.objects.filter(user__in={submitter.user for submitter in names})
    with one_at_a_time("usage"):
        for index, group, user, amount, priority in found.sums_of(periods, "user"):
            if name := names.get(SubmitterName(group, user)):
                found.add(index, name, amount).real_priority = priority
        for (start, submitter), amount in _not_yet_summed(since, found.until).items():
            if submitter in names:
                found.add(int((start - since) // step), names[submitter], amount)
    return found.points
