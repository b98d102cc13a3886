"""The checks that a job must pass to be queued: its owner's limit, its charging, and the site's rules."""

from __future__ import annotations

from caraway.errors import BadInput, NotAllowed
from caraway.language import classads
from caraway.language.interactive import TIME_LIMIT
from caraway.language.prose import counted
from caraway.language.values import is_true
from scheduler.accounts.charges import CHARGING, check_charging
from scheduler.compiled_queries.pool import submit_rules, unfinished_job_count
from scheduler.config import Knobs
from scheduler.jobs.ads import DERIVED, JobAd
from scheduler.models import Cluster, Job, SiteRule, User
from scheduler.policy.interactive import check_time_limit
from scheduler.policy.rules import MAX_REASON
from scheduler.submit import misspellings

_MAX_CACHED_PASSES = 10_000


def check_room(by: User, count: int, knobs: Knobs) -> None:
    """Raise NotAllowed if `count` more jobs would take the user past MAX_JOBS_PER_OWNER."""
    limit = int(knobs.number("MAX_JOBS_PER_OWNER"))
    unfinished = sum(jobs for _, jobs in unfinished_job_count(by.id))
    if unfinished + count > limit:
        raise NotAllowed(
            f"You have {counted(unfinished, 'unfinished job')}, and {count:,} more would "
            f"pass this pool's limit of {limit:,} for one user (MAX_JOBS_PER_OWNER)."
        )


class Gate:
    """Checks the jobs of one cluster. Jobs that agree in every attribute that is read are checked once."""

    def __init__(self, by: User, cluster: Cluster, warnings: list[str]) -> None:
        self._by = by
        self._warnings = warnings
        self._rules = [rule.evaluable() for rule in submit_rules()]
        roots = {
            *CHARGING,
            TIME_LIMIT.lower(),
            *(name for rule in self._rules for name in classads.own_references(rule.expression)),
        }
        texts = classads.closure(roots, cluster.lowered_ad).values()
        self._names_read = roots.union(*map(classads.own_references, texts))
        self._derived = [DERIVED[name] for name in self._names_read & DERIVED.keys()]
        self._passed: set[tuple[object, ...]] = set()
        self._spelling = misspellings.SpellingCheck(cluster, by.username, warnings)

    def reads_any(self, names: set[str]) -> bool:
        """Whether any check depends on one of these lower-case attribute names."""
        return not (self._names_read.isdisjoint(names) and names.isdisjoint(misspellings.ATTRIBUTES_READ))

    def check(self, job: Job) -> None:
        """Raise if the job is refused. Warnings are added to the list given to the constructor."""
        self._spelling.check(job)
        own = [(name, text) for name, text in job.attributes.items() if name.lower() in self._names_read]
        key = (*own, *[derived.of(job) for derived in self._derived])
        if key in self._passed:
            return
        ad = JobAd(job)
        check_charging(self._by, ad)
        check_time_limit(ad)
        for rule in self._rules:
            self._apply(rule, ad)
        # An expression of the job's own may read attributes that the key leaves out
        key_is_complete = not any(classads.own_references(text) for _, text in own)
        if key_is_complete and len(self._passed) < _MAX_CACHED_PASSES:
            self._passed.add(key)

    def _apply(self, rule: SiteRule, ad: JobAd) -> None:
        if is_true(classads.evaluate(rule.expression, ad)):
            return
        reason = classads.evaluate(rule.reason or "undefined", ad)
        explanation = (
            reason[:MAX_REASON] if isinstance(reason, str) and reason else f"it needs {rule.expression}"
        )
        message = f"The site's submit requirement {rule.name} is not met: {explanation}"
        if not rule.warn_only:
            raise BadInput(message)
        if not any(warning.startswith(message.partition(":")[0]) for warning in self._warnings):
            self._warnings.append(message)
