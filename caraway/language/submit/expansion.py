"""Turns a Description into job ads."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.submit.commands.rules import Rule, rules
from caraway.language.submit.description import Description, check_count
from caraway.language.submit.job import Context, Job
from caraway.language.submit.meter import Meter, size_of
from caraway.language.text_cache import LONG_TEXT, text_cache
from caraway.language.values import Ad, Expr, constant, lowered

_MAX_CACHED_RESULTS = 200  # for each rule


class Expansion(NamedTuple):
    """The jobs of one description, as a shared ad and each job's differences from it."""

    cluster_ad: Ad
    """The whole ad of the first job, without ProcId."""
    count: int  # type: ignore[assignment]
    warnings: list[str]
    """Includes the description's own. Iterating over `jobs` may add more."""
    jobs: Iterator[Ad]
    """For each job in order, what differs from `cluster_ad`. It raises BadInput at a faulty job."""


def expand(description: Description, context: Context) -> Expansion:
    """Make the first job now, and the others as `jobs` is iterated. Raises BadInput for a faulty job."""
    count = description.count
    check_count(count)
    if not count:
        raise BadInput("Every queue statement is empty, so there are no jobs to queue.")
    job = Job(description, context)
    cluster_ad = Ad()
    differences = _differences(job, cluster_ad)
    first = next(differences)
    return Expansion(cluster_ad, count, job.warnings, chain([first], differences))


def _differences(job: Job, cluster_ad: Ad) -> Iterator[Ad]:
    """Yield what each job has that differs from `cluster_ad`, which is filled in from the first job.

    Every rule is applied to the first job of a queue statement. For its other jobs, only the rules that read
    a per-job macro are applied again.
    """
    checker = _LimitChecker()
    meter = Meter(job)
    for statement in job.statements():
        procs = job.procs(statement)
        next(procs)
        ad, fixed, varying = _first_job(job)
        if not cluster_ad:
            cluster_ad.update(ad)
            meter.add_shared(ad)
        first = _difference(ad, cluster_ad)
        checker.check_whole(cluster_ad | first)
        per_job = {name: ad[name] for name in ad if name in first or name not in fixed}
        meter.check_estimate(statement.jobs, per_job)
        meter.check_statement_cost(ad)
        meter.add(first)
        yield first
        shared = _difference(fixed, cluster_ad)
        for _ in procs:
            own = shared.copy()
            for rule in varying:
                for name, text in rule.attributes(job).items():
                    if cluster_ad.get(name) == text:
                        own.pop(name, None)
                    else:
                        own[name] = text
            checker.check_difference(own, cluster_ad)
            meter.add(own)
            yield own


class _VaryingRule:
    """A rule that reads per-job macros, with its results cached by the values of those macros.

    A thousand items may ask for just three sizes of memory. Caching stops if there are many different
    results.
    """

    def __init__(self, rule: Rule) -> None:
        self.overridden: set[str] = set()
        """The attributes that a later rule sets."""
        self._rule = rule
        self._reads: set[str] = set()
        self._results: dict[tuple[str, ...], Ad] = {}

    def attributes(self, job: Job) -> Ad:
        if len(self._results) == _MAX_CACHED_RESULTS:
            return self._apply(job)
        ad = self._results.get(tuple(map(job.macro, self._reads)))
        if ad is None:
            job.varying_reads.clear()
            ad = self._apply(job)
            if not job.varying_reads <= self._reads:
                self._reads = self._reads | job.varying_reads
                self._results = {}
            key = tuple(map(job.macro, self._reads))
            if sum(map(len, key)) + size_of(ad) <= LONG_TEXT:
                self._results[key] = ad
        return ad

    def _apply(self, job: Job) -> Ad:
        ad = self._rule(job)
        if self.overridden.isdisjoint(ad):
            return ad
        return {name: text for name, text in ad.items() if name not in self.overridden}


def _first_job(job: Job) -> tuple[Ad, Ad, list[_VaryingRule]]:
    """The job's ad, the part of it that its statement's jobs share, and the rules that give the rest."""
    ad = Ad()
    fixed = Ad()
    varying: list[_VaryingRule] = []
    for rule in rules(job):
        job.varying_reads.clear()
        attributes = rule(job)
        ad |= attributes
        if job.varying_reads:
            varying.append(_VaryingRule(rule))
        elif attributes:
            fixed |= attributes
            for earlier in varying:
                earlier.overridden.update(attributes)
    return ad, fixed, varying


def _difference(ad: Ad, cluster_ad: Ad) -> Ad:
    """The attributes of `ad` that differ from the cluster's. One that it lacks is given as undefined."""
    absent = {name: "undefined" for name in cluster_ad if name not in ad}
    return {name: text for name, text in (ad | absent).items() if cluster_ad.get(name) != text}


@text_cache(512)
def _is_expression(text: str) -> bool:
    return isinstance(constant(text), Expr)


class _LimitChecker:
    """Checks each job's ad against the limits on expressions, and skips the jobs that cannot fail.

    Each expression has been checked by itself. A constant can push an expression past the limits only if the
    expression refers to it, and only if it is longer than in the last ad that was checked.
    """

    def __init__(self) -> None:
        self._expressions: Ad = {}
        self._longest: dict[str, int] = {}

    def check_whole(self, ad: Ad) -> None:
        by_key = lowered(ad)
        expressions = {name: text for name, text in ad.items() if _is_expression(text)}
        referenced = {key for text in expressions.values() for key in classads.own_references(text)}
        lengths = {key: len(by_key.get(key, "")) for key in referenced}
        is_changed = expressions != self._expressions
        if is_changed or any(length > self._longest[key] for key, length in lengths.items()):
            classads.check_ad({name: ad[name] for name in ad if name.lower() in referenced} | expressions)
            self._expressions = expressions
            self._longest = lengths

    def check_difference(self, own: Ad, cluster_ad: Ad) -> None:
        for name, text in own.items():
            is_longer = len(text) > self._longest.get(name.lower(), len(text))
            is_plain_constant = text.isdigit() or (text[0] == text[-1] == '"' and text.count('"') == 2)
            if is_longer or (
                not is_plain_constant and self._expressions.get(name) != text and _is_expression(text)
            ):
                self.check_whole(cluster_ad | own)
                return
