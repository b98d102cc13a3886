"""An attached pool's usage reports, from what its negotiator has charged each submitter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container

from django.db.models import Sum

from caraway.language.submitters import NICE, SubmitterName, person_in
from scheduler.accounts.usage import History, Point, Total, ranked
from scheduler.models import AttachedPool


def report(pool: AttachedPool, since: float, until: float) -> list[Total]:
    periods = pool.usage.filter(starts_at__gte=since, starts_at__lt=until)
    seconds = defaultdict[SubmitterName, float](float)
    owners = owner_names(pool)
    for group, submitter, amount in periods.values_list("group", "submitter").annotate(Sum("core_seconds")):
        seconds[split_name(submitter, group, owners)] += amount
    return ranked(seconds)


def owner_names(pool: AttachedPool) -> set[str]:
    return set(pool.owners.values_list("name", flat=True))


def split_name(submitter: str, group: str, owners: Container[str]) -> SubmitterName:
    """Part the person from the group. The negotiator says GROUP.USER@DOMAIN, even for an unlisted group."""
    user, at, domain = submitter.partition("@")
    group = group or (NICE if user.startswith(f"{NICE}.") else "")
    if group and user.lower().startswith(f"{group.lower()}."):
        user = user[len(group) + 1 :]
    return SubmitterName(group, person_in(user, owners) + at + domain)


def history(
    pool: AttachedPool, submitters: Collection[str], since: float, step: int, steps: int
) -> dict[str, list[Point]]:
    found = History(submitters, since, step, steps)
    periods = pool.usage.filter(submitter__in=submitters)
    for index, _, submitter, amount, priority in found.sums_of(periods, "submitter"):
        found.add(index, submitter, amount).real_priority = priority
    return found.points
