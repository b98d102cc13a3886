"""Charges usage to submitters, and works out their priorities from it."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.db.models import Count, F, Sum, Value
from django.db.models.functions import Coalesce, Greatest

from caraway.language.submitters import GroupNames, SubmitterName
from scheduler import db, signals
from scheduler.accounts import access
from scheduler.accounts.charges import listed_groups
from scheduler.accounts.real_priority import decayed
from scheduler.compiled_queries.negotiation import all_user_priorities
from scheduler.config import Knobs, knobs
from scheduler.db import create
from scheduler.models import AccountingGroup, PoolState, Run, Submitter, User, UserPriority
from scheduler.negotiation.planner import snapshot
from scheduler.negotiation.planner.snapshot import BEST_PRIORITY, ROOT

CHARGE_SECONDS = 1


def charge_usage(state: PoolState, settings: Knobs) -> None:
    """Charge the time that runs have held their slots since this was last done. Needs the cycle's lock."""
    now, since = time.time(), float(state.accounted_at)
    if now - since < CHARGE_SECONDS:
        return
    if not (Run.objects.open().exists() or Run.objects.filter(ended_at__gt=since).exists()):
        return
    held = Coalesce("ended_at", Value(now)) - Greatest("created_at", Value(since))
    used: defaultdict[SubmitterName, float] = defaultdict(float)
    # Two queries, since each has an index of its own.
    runs = Run.objects.filter(weight__gt=0).values_list("group", "user")
    known_open = runs.filter(ended_at=None, position=0, machine__in_doubt_since=None)
    both = (runs.filter(ended_at__gt=since), known_open)
    for some in both:
        for group, user, seconds in some.annotate(seconds=Sum(F("weight") * held)):
            used[SubmitterName(group, user)] += max(0, seconds)
    if not used:
        return
    half_life = settings.number("PRIORITY_HALFLIFE")
    with db.writing():
        if PoolState.load().accounted_at != since:  # the clock was set meanwhile
            return
        rows = {name: row for name, row in _past(used).items() if name in used}
        fresh = [
            Submitter(
                group=group, user=user, real_priority=BEST_PRIORITY, accounted_at=since, first_used_at=now
            )
            for group, user in used.keys() - rows.keys()
        ]
        create(fresh)
        changes = {}
        for row in [*rows.values(), *fresh]:
            # After a long quiet spell, spreading the charge over all of it would count it as old.
            seconds = min(now - since, max(half_life / 100, 60))
            real = decayed(row.real_priority, 0, now - seconds - row.accounted_at, half_life)
            changes[row.id] = {
                "real_priority": decayed(real, used[row.name] / seconds, seconds, half_life),
                "accounted_at": now,
                "weighted_seconds": row.weighted_seconds + used[row.name],
            }
        db.update(Submitter, changes)
        PoolState.objects.update(accounted_at=now)


def _past(names: Collection[SubmitterName]) -> dict[SubmitterName, Submitter]:
    rows = Submitter.objects.filter(user__in={name.user for name in names})
    return {row.name: row for row in rows}


def _usernames_among(written: Iterable[str]) -> set[str]:
    """Those that could also be read as a group and a user."""
    dotted = {name for name in written if "." in name}
    users = User.objects.filter(username__in=dotted)
    return set(users.values_list("username", flat=True)) if dotted else set()


def submitters_named(written: Collection[str]) -> dict[str, SubmitterName]:
    """Whom an admin means by each of these names."""
    groups, usernames = listed_groups(), _usernames_among(written)
    return {name: groups.read(name, usernames) for name in written}


def _chosen_for(groups: GroupNames) -> dict[SubmitterName, UserPriority]:
    rows = all_user_priorities()
    usernames = _usernames_among(row.submitter for row in rows)
    return {groups.read(row.submitter, usernames): row for row in rows}


def load_submitters(
    names: Collection[SubmitterName], groups: Iterable[AccountingGroup], settings: Knobs, now: float
) -> list[snapshot.Submitter]:
    by_name = {group.name: group for group in groups}
    half_life = settings.number("PRIORITY_HALFLIFE")
    past, chosen = _past(names), _chosen_for(GroupNames(by_name))

    def load(name: SubmitterName) -> snapshot.Submitter:
        group, own, row = by_name.get(name.group), chosen.get(name) or UserPriority(), past.get(name)
        factors = (
            own.factor,
            settings.number("NICE_USER_PRIO_FACTOR") if name.is_nice else None,
            group and group.priority_factor,
        )
        real = decayed(row.real_priority, 0, now - row.accounted_at, half_life) if row else BEST_PRIORITY
        return snapshot.Submitter(
            name=name,
            group=group.name if group else ROOT,
            real_priority=real,
            factor=next(filter(None, factors), None) or settings.number("DEFAULT_PRIO_FACTOR"),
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
    group: str
    real: float
    factor: float
    effective: float
    floor: float
    ceiling: float | None
    in_use: float
    jobs: int
    weighted_seconds: float
    first_used_at: float | None
    last_used_at: float | None


def priorities() -> list[Priority]:
    """Everyone who has used the pool or has a setting of their own, best priority first."""
    past = {row.name: row for row in Submitter.objects.all()}
    runs = Run.objects.open().filter(slot__isnull=False).values_list("group", "user")
    held = list(runs.annotate(Sum("weight"), Count("id")))
    in_use = {SubmitterName(group, user): weight for group, user, weight, _ in held}
    jobs = {SubmitterName(group, user): count for group, user, _, count in held}
    groups = list(AccountingGroup.objects.all())
    listed = GroupNames(group.name for group in groups)
    names = {*past, *in_use, *_chosen_for(listed)}
    usernames = _usernames_among(map(str, names))
    rows = [
        Priority(
            name=listed.write(it.name, usernames),
            group=it.group,
            real=it.real_priority,
            factor=it.factor,
            effective=it.priority,
            floor=it.floor,
            ceiling=it.ceiling,
            in_use=in_use.get(it.name, 0),
            jobs=jobs.get(it.name, 0),
            weighted_seconds=past[it.name].weighted_seconds if it.name in past else 0,
            first_used_at=past[it.name].first_used_at if it.name in past else None,
            last_used_at=past[it.name].accounted_at if it.name in past else None,
        )
        for it in load_submitters(names, groups, knobs(), time.time())
    ]
    return sorted(rows, key=lambda row: (row.effective, row.name))


def set_real_priority(by: User, name: str, real: float) -> None:
    access.require_admin(by)
    now = time.time()
    values = {"real_priority": max(real, BEST_PRIORITY), "accounted_at": now}
    with db.writing():
        group, user = submitters_named([name])[name]
        Submitter.objects.update_or_create(values, values | {"first_used_at": now}, group=group, user=user)
        signals.wake(signals.NEGOTIATE)


def reset_usage(by: User, name: str | None = None) -> None:
    """Forget one submitter's past usage, or everyone's."""
    access.require_admin(by)
    with db.writing():
        rows = Submitter.objects.all()
        if name is not None:
            group, user = submitters_named([name])[name]
            rows = rows.filter(group=group, user=user)
        rows.delete()
        signals.wake(signals.NEGOTIATE)
