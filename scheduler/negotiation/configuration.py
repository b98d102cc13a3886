"""The configuration, as the planner takes it."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler.compiled_queries.negotiation import all_limits
from scheduler.config import Knobs, knobs
from scheduler.config.catalogue import DEFAULTS
from scheduler.execution.kept_room import jobs_per_owner
from scheduler.models import AccountingGroup
from scheduler.negotiation.planner.snapshot import ROOT, Group, Policy


def groups_of(rows: Iterable[AccountingGroup], settings: Knobs | None = None) -> list[Group]:
    settings = settings or knobs()
    rows = list(rows)
    names = {row.id: row.name for row in rows}

    def own_or_default(own: bool | None, knob: str) -> bool:
        return settings.flag(knob) if own is None else own

    return [
        Group(
            name=row.name,
            parent=names[row.parent_id] if row.parent_id else ROOT,
            quota=row.quota,
            fraction=row.fraction,
            accept_surplus=own_or_default(row.accept_surplus, "GROUP_ACCEPT_SURPLUS"),
            autoregroup=own_or_default(row.autoregroup, "GROUP_AUTOREGROUP"),
        )
        for row in rows
    ]


def load_policy(settings: Knobs | None = None) -> Policy:
    settings = settings or knobs()
    limits = all_limits()

    def unless_default(knob: str) -> str:
        """Empty for the default, which the planner has in Python, since that is far quicker."""
        text = settings.expression(knob)
        return "" if text.lower() == DEFAULTS[knob].lower() else text

    return Policy(
        pre_job_rank=unless_default("NEGOTIATOR_PRE_JOB_RANK"),
        post_job_rank=unless_default("NEGOTIATOR_POST_JOB_RANK"),
        group_sort=unless_default("GROUP_SORT_EXPR"),
        consider_preemption=settings.flag("NEGOTIATOR_CONSIDER_PREEMPTION"),
        preemption_requirements=unless_default("PREEMPTION_REQUIREMENTS"),
        preemption_rank=unless_default("PREEMPTION_RANK"),
        allow_quota_oversubscription=settings.flag("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"),
        reserve_after=settings.number("RESERVATION_DELAY"),
        room_jobs_per_owner=jobs_per_owner(settings),
        limits={name.lower(): size for name, size, is_set_default in limits if not is_set_default},
        limit_set_defaults={name.lower(): size for name, size, is_set_default in limits if is_set_default},
        limit_default=settings.number("CONCURRENCY_LIMIT_DEFAULT"),
    )
