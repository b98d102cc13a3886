"""An attached pool's usage reports, from what its negotiator has charged each submitter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Sum

from caraway.language.submitters import SubmitterName
from scheduler.accounts.usage import History, Point, Total, ranked
from scheduler.models import AttachedPool


def report(pool: AttachedPool, since: float, until: float) -> list[Total]:
    periods = pool.usage.filter(starts_at__gte=since, starts_at__lt=until)
    seconds = defaultdict[SubmitterName, float](float)
    for group, submitter, amount in periods.values_list("group", "submitter").annotate(Sum("core_seconds")):
        seconds[SubmitterName(group, _without_group(submitter, group))] += amount
    return ranked(seconds)


def _without_group(submitter: str, group: str) -> str:
    """The negotiator calls a member of a group GROUP.USER."""
    if group and submitter.lower().startswith(f"{group.lower()}."):
        return submitter[len(group) + 1 :]
    return submitter


def history(
    pool: AttachedPool, submitters: Collection[str], since: float, step: int, steps: int
) -> dict[str, list[Point]]:
    found = History(submitters, since, step, steps)
    periods = pool.usage.filter(submitter__in=submitters)
    for index, _, submitter, amount, priority in found.sums_of(periods, "submitter"):
        found.add(index, submitter, amount).real_priority = priority
    return found.points
