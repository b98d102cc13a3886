"""What a change would do, found by making it and taking it back."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

from caraway.language.values import is_true
from scheduler.config.checks import check_settings, quota_warnings
from scheduler.config.stored import knobs, stored_settings
from scheduler.jobs import queries
from scheduler.jobs.selection import Selection
from scheduler.models import AccountingGroup, Job, SiteRule, State, User
from scheduler.models.jobs import FINISHED, JobQuerySet, job_label
from scheduler.negotiation.configuration import groups_of
from scheduler.negotiation.planner.cycle import negotiate
from scheduler.negotiation.planner.plan import Share
from scheduler.negotiation.planner.snapshot import Group, Snapshot
from scheduler.negotiation.snapshots import load_snapshot
from scheduler.operations.config.changes import changing
from scheduler.policy.verdicts import NEVER_LIFTED

T = TypeVar("T")

EXAMPLES = 20
SCAN_SECONDS = 10  # for all the rules of one preview
_NO_SHARE = Share(0, 0, 0, 0)


@dataclass(frozen=True)
class ShareChange:
    group: str
    demand: float
    quota_before: float
    quota_after: float
    share_before: float
    share_after: float


@dataclass
class RuleEffect:
    rule: str
    kind: str
    verb: str
    count: int = 0
    undecided: int = 0
    examined: int = 0
    whole: bool = True
    examples: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class _Quotas:
    groups: Sequence[Group]
    oversubscribe: bool
    rows: Sequence[AccountingGroup] = field(compare=False)

    @classmethod
    def load(cls) -> _Quotas:
        settings, rows = knobs(), list(AccountingGroup.objects.all())
        return cls(groups_of(rows, settings), settings.flag("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"), rows)

    def applied_to(self, present: Snapshot) -> Snapshot:
        pool = load_snapshot(present.now, self.rows)
        return replace(
            pool,
            groups=self.groups,
            policy=replace(pool.policy, allow_quota_oversubscription=self.oversubscribe),
        )


@dataclass
class Rehearsal(Generic[T]):
    """Its shares and effects are worked out when asked for, which should be outside the writer's lock."""

    result: T
    diff: str
    warnings: list[str]
    quotas: _Quotas | None
    """The new ones, if they differ."""
    rules: list[SiteRule]
    """Those that are new, or ask something new."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.diff.encode()).hexdigest()

    @property
    def has_effects(self) -> bool:
        return bool(self.quotas or self.rules)

    @cached_property
    def shares(self) -> list[ShareChange]:
        if self.quotas is None:
            return []
        present = load_snapshot(time.time())
        pools = (present, self.quotas.applied_to(present))
        before, after = (negotiate(pool, time.thread_time).shares for pool in pools)
        changes = []
        for group in sorted(before.keys() | after.keys(), key=str.lower):
            old, new = before.get(group, _NO_SHARE), after.get(group, _NO_SHARE)
            changes.append(ShareChange(group, new.demand, old.quota, new.quota, old.allotted, new.allotted))
        return changes

    @cached_property
    def rule_effects(self) -> list[RuleEffect]:
        deadline = time.monotonic() + SCAN_SECONDS
        return [_effect(rule, deadline) for rule in self.rules]


def rehearse(by: User, change: Callable[[], T]) -> Rehearsal[T]:
    """Raises whatever the change itself would. Nothing that it writes is kept."""
    with changing(by, "Rehearsal", rehearsal=True) as outcome:
        quotas, rules = _Quotas.load(), set(SiteRule.objects.values_list("kind", "expression"))
        result = change()
        check_settings(stored_settings())  # before any of them is read
        new_quotas, warnings = _Quotas.load(), quota_warnings()
        new_rules = [rule for rule in SiteRule.objects.all() if (rule.kind, rule.expression) not in rules]
    if new_quotas == quotas:
        return Rehearsal(result, outcome.diff, [], None, new_rules)
    return Rehearsal(result, outcome.diff, warnings, new_quotas, new_rules)


def _subjects(kind: str) -> JobQuerySet:
    if kind == SiteRule.Kind.REMOVE:
        return Job.objects.queue().own().exclude(state=State.REMOVED)
    jobs = Job.objects.queue().own().exclude(state__in=FINISHED)
    if kind == SiteRule.Kind.HOLD:
        return jobs.exclude(state=State.HELD)
    if kind == SiteRule.Kind.RELEASE:
        return jobs.filter(state=State.HELD).exclude(hold_code__in=NEVER_LIFTED)
    return jobs


def _effect(rule: SiteRule, deadline: float) -> RuleEffect:
    requires = rule.kind == SiteRule.Kind.SUBMIT
    effect = RuleEffect(
        rule.knob, rule.kind, "warn about" if rule.warn_only else "refuse" if requires else rule.kind
    )
    for batch in queries.scan(
        None, Selection(), _subjects(rule.kind), [rule.evaluable().expression, "Owner"]
    ):
        for key, value, owner in zip(batch.keys, *batch.values, strict=True):
            effect.undecided += not isinstance(value, int | float)
            if is_true(value) != requires:
                effect.count += 1
                if effect.count <= EXAMPLES:
                    effect.examples.append((job_label(key), owner))
        effect.examined += batch.scanned
        if batch.cursor and time.monotonic() > deadline:
            effect.whole = False
            break
    return effect
