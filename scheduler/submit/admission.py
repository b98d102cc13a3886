"""What the site asks of a job before it may be queued."""

from __future__ import annotations

from caraway.errors import BadInput, NotAllowed
from caraway.language import classads
from caraway.language.prose import counted
from caraway.language.values import is_true
from scheduler.accounts.charges import CHARGING, check_charging
from scheduler.compiled_queries.pool import submit_rules, unfinished_job_count
from scheduler.config import Knobs
from scheduler.jobs.ads import DERIVED, JobAd
from scheduler.models import Cluster, Job, SiteRule, User
from scheduler.policy.rules import MAX_REASON
from scheduler.submit import misspellings

_REMEMBERED = 10_000


def check_room(by: User, count: int, knobs: Knobs) -> None:
    most = int(knobs.number("MAX_JOBS_PER_OWNER"))
    present = sum(jobs for _, jobs in unfinished_job_count(by.id))
    if present + count > most:
        raise NotAllowed(
            f"You have {counted(present, 'unfinished job')}, and {count:,} more would "
            f"pass this pool's limit of {most:,} for one user (MAX_JOBS_PER_OWNER)."
        )


class Gate:
    """Checks the jobs of one cluster. Those that agree in all that the checks read are checked once."""

    def __init__(self, by: User, cluster: Cluster, warnings: list[str]) -> None:
        self._by, self._warnings = by, warnings
        self._rules = [rule.evaluable() for rule in submit_rules()]
        roots = {
            *CHARGING,
            *(name for rule in self._rules for name in classads.own_references(rule.expression)),
        }
        texts = classads.closure(roots, cluster.lowered_ad).values()
        self._read = roots.union(*map(classads.own_references, texts))
        self._derived = [DERIVED[name] for name in self._read & DERIVED.keys()]
        self._passed: set[tuple[object, ...]] = set()
        self._speller = misspellings.Speller(cluster, by.username, warnings)

    def reads_any(self, names: set[str]) -> bool:
        return not (self._read.isdisjoint(names) and names.isdisjoint(misspellings.READ))

    def check(self, job: Job) -> None:
        self._speller.check(job)
        own = [(name, text) for name, text in job.attributes.items() if name.lower() in self._read]
        key = (*own, *[derived.of(job) for derived in self._derived])
        if key in self._passed:
            return
        ad = JobAd(job)
        check_charging(self._by, ad)
        for rule in self._rules:
            self._apply(rule, ad)
        if len(self._passed) < _REMEMBERED and not any(classads.own_references(text) for _, text in own):
            self._passed.add(key)

    def _apply(self, rule: SiteRule, ad: JobAd) -> None:
        if is_true(classads.evaluate(rule.expression, ad)):
            return
        reason = classads.evaluate(rule.reason or "undefined", ad)
        said = reason[:MAX_REASON] if isinstance(reason, str) and reason else f"it needs {rule.expression}"
        message = f"The site's submit requirement {rule.name} is not met: {said}"
        if not rule.warn_only:
            raise BadInput(message)
        if not any(warning.startswith(message.partition(":")[0]) for warning in self._warnings):
            self._warnings.append(message)
