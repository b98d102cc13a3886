"""Previews of a configuration change, made by applying it in a transaction that is rolled back."""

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
from scheduler.operations.config.changes import configuration_change
from scheduler.policy.verdicts import NEVER_RELEASED

T = TypeVar("T")

EXAMPLES = 20  # jobs named for each rule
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
    """How many jobs in the queue a new or changed site rule would act on."""

    rule: str
    kind: str
    verb: str
    count: int = 0
    undecided: int = 0
    """Jobs for which the rule is neither true nor false."""
    examined: int = 0
    whole: bool = True
    """False if time ran out before every job was examined."""
    examples: list[tuple[str, str]] = field(default_factory=list)
    """A job's id and its owner."""


@dataclass(frozen=True)
class _Quotas:
    groups: Sequence[Group]
    oversubscribe: bool
    rows: Sequence[AccountingGroup] = field(compare=False)

    @classmethod
    def load(cls) -> _Quotas:
        settings = knobs()
        rows = list(AccountingGroup.objects.all())
        return cls(groups_of(rows, settings), settings.flag("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"), rows)

    def applied_to(self, present: Snapshot) -> Snapshot:
        pool = load_snapshot(present.now, self.rows)
        return replace(
            pool,
            groups=self.groups,
            policy=replace(pool.policy, allow_quota_oversubscription=self.oversubscribe),
        )


@dataclass
class ChangePreview(Generic[T]):
    """What a change would do. Read `shares` and `rule_effects` outside the writer's lock: they are slow."""

    result: T
    diff: str
    warnings: list[str]
    quotas: _Quotas | None
    """The new quotas, if they differ."""
    rules: list[SiteRule]
    """The site rules that are new, or differ in any way but their place in the order."""
    rule_order: list[str] | None
    """The knobs of all the site rules, in the order in which they are tried, if that list differs."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.diff} {self.rule_order}".encode()).hexdigest()

    @property
    def has_effects(self) -> bool:
        return bool(self.quotas or self.rules) or self.rule_order is not None

    @cached_property
    def shares(self) -> list[ShareChange]:
        if self.quotas is None:
            return []
        present = load_snapshot(time.time())
        pools = (present, self.quotas.applied_to(present))
        before, after = (negotiate(pool, time.thread_time).shares for pool in pools)
        changes = []
        for group in sorted(before.keys() | after.keys(), key=str.lower):
            old = before.get(group, _NO_SHARE)
            new = after.get(group, _NO_SHARE)
            changes.append(ShareChange(group, new.demand, old.quota, new.quota, old.allotted, new.allotted))
        return changes

    @cached_property
    def rule_effects(self) -> list[RuleEffect]:
        deadline = time.monotonic() + SCAN_SECONDS
        return [_effect(rule, deadline) for rule in self.rules]


def preview_change(by: User, change: Callable[[], T]) -> ChangePreview[T]:
    """Make the change and roll it back. Raises whatever the change itself would."""
    with configuration_change(by, "Preview", dry_run=True) as outcome:
        quotas = _Quotas.load()
        before = {rule.knob: _terms(rule) for rule in SiteRule.objects.all()}
        result = change()
        check_settings(stored_settings())  # so that the lines below read only valid settings
        new_quotas = _Quotas.load()
        warnings = quota_warnings()
        after = list(SiteRule.objects.all())
    rules = [rule for rule in after if _terms(rule) != before.get(rule.knob)]
    order = [rule.knob for rule in after]
    new_order = None if order == list(before) else order
    if new_quotas == quotas:
        return ChangePreview(result, outcome.diff, [], None, rules, new_order)
    return ChangePreview(result, outcome.diff, warnings, new_quotas, rules, new_order)


def _terms(rule: SiteRule) -> tuple[str, str, str, bool]:
    return rule.expression, rule.reason, rule.subcode, rule.warn_only


def _jobs_subject_to(kind: str) -> JobQuerySet:
    if kind == SiteRule.Kind.REMOVE:
        return Job.objects.queue().own().exclude(state=State.REMOVED)
    jobs = Job.objects.queue().own().exclude(state__in=FINISHED)
    if kind == SiteRule.Kind.HOLD:
        return jobs.exclude(state=State.HELD)
    if kind == SiteRule.Kind.RELEASE:
        return jobs.filter(state=State.HELD).exclude(hold_code__in=NEVER_RELEASED)
    return jobs


def _effect(rule: SiteRule, deadline: float) -> RuleEffect:
    is_requirement = rule.kind == SiteRule.Kind.SUBMIT  # which acts when it is false, unlike the other kinds
    verb = "refuse" if is_requirement else rule.kind
    effect = RuleEffect(rule.knob, rule.kind, "warn about" if rule.warn_only else verb)
    expressions = [rule.evaluable().expression, "Owner"]
    for batch in queries.scan(None, Selection(), _jobs_subject_to(rule.kind), expressions):
        for key, value, owner in zip(batch.keys, *batch.values, strict=True):
            effect.undecided += not isinstance(value, int | float)
            if is_true(value) != is_requirement:
                effect.count += 1
                if effect.count <= EXAMPLES:
                    effect.examples.append((job_label(key), owner))
        effect.examined += batch.scanned
        if batch.cursor and time.monotonic() > deadline:
            effect.whole = False
            break
    return effect
