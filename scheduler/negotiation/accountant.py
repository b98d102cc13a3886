"""Charges usage to submitters, and works out their priorities from it."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.db.models import Count, F, Sum, Value
from django.db.models.functions import Coalesce, Greatest

from caraway.language.submitters import GroupNames, SubmitterName
from scheduler import db
from scheduler.accounts.charges import people_behind, usernames_among
from scheduler.accounts.real_priority import BEST_PRIORITY, decayed
from scheduler.compiled_queries.negotiation import all_user_priorities
from scheduler.config import Knobs, knobs
from scheduler.models import AccountingGroup, ClockStep, PoolState, Run, Submitter, UserPriority
from scheduler.negotiation import backlog
from scheduler.negotiation.planner import snapshot
from scheduler.negotiation.planner.snapshot import ROOT

CHARGE_SECONDS = 1  # at least, between two charges


def charge_usage(state: PoolState, settings: Knobs) -> None:
    """Charge the time that runs have held their slots since this was last done. Needs the cycle's lock."""
    since = float(state.accounted_at)
    if time.time() - since < CHARGE_SECONDS:
        return
    steps_before = ClockStep.objects.count()
    now = time.time()
    used = _weighted_seconds(since, now)
    if not used:
        return
    half_life = settings.number("PRIORITY_HALFLIFE")
    # After a long quiet spell, spreading the charge over all of it would make recent usage look old.
    seconds = min(now - since, max(half_life / 100, 60))
    with db.writing():
        # If the clock was set meanwhile, the times that were read disagree. The next cycle charges instead.
        if ClockStep.objects.count() != steps_before or PoolState.load().accounted_at != since:
            return
        rows = {name: row for name, row in _stored(used).items() if name in used}
        new_rows = [
            Submitter(
                group=group, user=user, real_priority=BEST_PRIORITY, accounted_at=since, first_used_at=now
            )
            for group, user in used.keys() - rows.keys()
        ]
        db.create(new_rows)
        changes = {}
        for row in [*rows.values(), *new_rows]:
            before = decayed(row.real_priority, 0, now - seconds - row.accounted_at, half_life)
            changes[row.id] = {
                "real_priority": decayed(before, used[row.name] / seconds, seconds, half_life),
                "accounted_at": now,
                "weighted_seconds": row.weighted_seconds + used[row.name],
            }
        db.update(Submitter, changes)
        PoolState.objects.update(accounted_at=now)


def _weighted_seconds(since: float, now: float) -> dict[SubmitterName, float]:
    """Each submitter's usage between the two moments, as slot weight times seconds."""
    if not (Run.objects.open().exists() or Run.objects.filter(ended_at__gt=since).exists()):
        return {}
    runs = Run.objects.filter(weight__gt=0)
    ended = runs.filter(ended_at__gt=since)
    known_open = runs.open().filter(machine__in_doubt_since=None)
    held = Coalesce("ended_at", Value(now)) - Greatest("created_at", Value(since))
    used: defaultdict[SubmitterName, float] = defaultdict(float)
    for queryset in (ended, known_open):  # two queries, since each has an index of its own
        totals = queryset.values_list("group", "user").annotate(seconds=Sum(F("weight") * held))
        for group, user, seconds in totals:
            used[SubmitterName(group, user)] += max(0, seconds)
    return used


def _stored(names: Collection[SubmitterName]) -> dict[SubmitterName, Submitter]:
    """The rows of these submitters, and of the same users in other groups."""
    rows = Submitter.objects.filter(user__in={name.user for name in names})
    return {row.name: row for row in rows}


def _user_priorities(groups: GroupNames) -> dict[SubmitterName, UserPriority]:
    """The factors, floors and ceilings that admins have set."""
    rows = all_user_priorities()
    usernames = usernames_among(row.submitter for row in rows)
    return {groups.read(row.submitter, usernames): row for row in rows}


def load_submitters(
    names: Collection[SubmitterName], groups: Iterable[AccountingGroup], settings: Knobs, now: float
) -> list[snapshot.Submitter]:
    groups_by_name = {group.name: group for group in groups}
    half_life = settings.number("PRIORITY_HALFLIFE")
    stored = _stored(names)
    user_priorities = _user_priorities(GroupNames(groups_by_name))

    def load(name: SubmitterName) -> snapshot.Submitter:
        group = groups_by_name.get(name.group)
        own = user_priorities.get(name) or UserPriority()
        row = stored.get(name)
        real = decayed(row.real_priority, 0, now - row.accounted_at, half_life) if row else BEST_PRIORITY
        nice_factor = settings.number("NICE_USER_PRIO_FACTOR") if name.is_nice else None
        group_factor = group.priority_factor if group else None
        return snapshot.Submitter(
            name=name,
            group=group.name if group else ROOT,
            real_priority=real,
            factor=own.factor or nice_factor or group_factor or settings.number("DEFAULT_PRIO_FACTOR"),
            floor=own.floor or 0,
            ceiling=own.ceiling,
            within=load(SubmitterName("", name.user)) if name.is_nice else None,
        )

    return [load(name) for name in sorted(names)]


@dataclass(frozen=True)
class Priority:
    """A row of condor_userprio. Amounts are in slot weight."""

    name: str
    """As an admin names it: `user`, `group.user`, or `group/user` where that could mean another."""
    user: str
    """The person, without any group."""
    group: str
    real: float
    factor: float
    effective: float
    floor: float
    ceiling: float | None
    in_use: float
    jobs: int
    idle_jobs: int
    weighted_seconds: float
    first_used_at: float | None
    last_used_at: float | None


def priorities() -> list[Priority]:
    """Everyone who has used the pool, waits for it or has a setting of their own, best priority first."""
    stored = {row.name: row for row in Submitter.objects.all()}
    runs = Run.objects.open().filter(slot__isnull=False).values_list("group", "user")
    held = list(runs.annotate(Sum("weight"), Count("id")))
    in_use = {SubmitterName(group, user): weight for group, user, weight, _ in held}
    jobs = {SubmitterName(group, user): count for group, user, _, count in held}
    groups = list(AccountingGroup.objects.all())
    listed = GroupNames(group.name for group in groups)
    idle_jobs = Counter[SubmitterName]()
    for waiting in backlog.of_own_pool(listed):
        idle_jobs[waiting.submitter] += waiting.jobs
    names = {*stored, *in_use, *idle_jobs, *_user_priorities(listed)}
    people = people_behind(name.user for name in names)
    usernames = usernames_among(map(str, names))
    rows = [
        Priority(
            name=listed.write(submitter.name, usernames),
            user=people[submitter.name.user],
            group=submitter.group,
            real=submitter.real_priority,
            factor=submitter.factor,
            effective=submitter.priority,
            floor=submitter.floor,
            ceiling=submitter.ceiling,
            in_use=in_use.get(submitter.name, 0),
            jobs=jobs.get(submitter.name, 0),
            idle_jobs=idle_jobs[submitter.name],
            weighted_seconds=stored[submitter.name].weighted_seconds if submitter.name in stored else 0,
            first_used_at=stored[submitter.name].first_used_at if submitter.name in stored else None,
            last_used_at=stored[submitter.name].accounted_at if submitter.name in stored else None,
        )
        for submitter in load_submitters(names, groups, knobs(), time.time())
    ]
    return sorted(rows, key=lambda row: (row.effective, row.name))
