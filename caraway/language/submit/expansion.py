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

_REMEMBERED = 200


class Expansion(NamedTuple):
    cluster_ad: Ad
    """The whole ad of the first job, without ProcId."""
    count: int  # type: ignore[assignment]
    warnings: list[str]
    """Those of the description too. Later jobs may add to them."""
    jobs: Iterator[Ad]
    """For each job in order, what differs from `cluster_ad`. It raises BadInput at a faulty job."""


def expand(description: Description, context: Context) -> Expansion:
    count = description.count
    check_count(count)
    if not count:
        raise BadInput("Every queue statement is empty, so there are no jobs to queue.")
    job, cluster_ad = Job(description, context), Ad()
    differences = _differences(job, cluster_ad)
    first = next(differences)
    return Expansion(cluster_ad, count, job.warnings, chain([first], differences))


def _differences(job: Job, cluster_ad: Ad) -> Iterator[Ad]:
    """Applies every rule to a statement's first job, and to the others only those that read what varies."""
    checker, meter = _Checker(), Meter(job)
    for statement in job.statements():
        procs = job.procs(statement)
        next(procs)
        ad, fixed, varying = _first_job(job)
        if not cluster_ad:
            cluster_ad.update(ad)
            meter.add_shared(ad)
        first = _difference(ad, cluster_ad)
        checker.check_whole(cluster_ad | first)
        meter.foresee(statement.jobs, {name: ad[name] for name in ad if name in first or name not in fixed})
        meter.check_restating(ad)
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
    """Remembers its results while they are few: a thousand items may ask for just three sizes of memory."""

    def __init__(self, rule: Rule) -> None:
        self.overridden: set[str] = set()
        """The attributes that a later rule sets."""
        self._rule = rule
        self._reads: set[str] = set()
        self._results: dict[tuple[str, ...], Ad] = {}

    def attributes(self, job: Job) -> Ad:
        if len(self._results) == _REMEMBERED:
            return self._applied(job)
        ad = self._results.get(tuple(map(job.macro, self._reads)))
        if ad is None:
            job.varying_reads.clear()
            ad = self._applied(job)
            if not job.varying_reads <= self._reads:
                self._reads, self._results = self._reads | job.varying_reads, {}
            key = tuple(map(job.macro, self._reads))
            if sum(map(len, key)) + size_of(ad) <= LONG_TEXT:
                self._results[key] = ad
        return ad

    def _applied(self, job: Job) -> Ad:
        ad = self._rule(job)
        if self.overridden.isdisjoint(ad):
            return ad
        return {name: text for name, text in ad.items() if name not in self.overridden}


def _first_job(job: Job) -> tuple[Ad, Ad, list[_VaryingRule]]:
    """The job's ad, the part of it that its statement's jobs share, and the rules that give the rest."""
    ad, fixed, varying = Ad(), Ad(), list[_VaryingRule]()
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
    absent = {name: "undefined" for name in cluster_ad if name not in ad}
    return {name: text for name, text in (ad | absent).items() if cluster_ad.get(name) != text}


@text_cache(512)
def _is_expression(text: str) -> bool:
    return isinstance(constant(text), Expr)


class _Checker:
    """Holds each job's ad to the limits on expressions, which count what an expression refers to.

    Each expression has been checked by itself. A constant can push another past the limits only if that one
    refers to it, and only if it is longer than it has been.
    """

    def __init__(self) -> None:
        self._expressions: Ad = {}
        self._longest: dict[str, int] = {}

    def check_whole(self, ad: Ad) -> None:
        by_key = lowered(ad)
        expressions = {name: text for name, text in ad.items() if _is_expression(text)}
        referenced = {key for text in expressions.values() for key in classads.own_references(text)}
        lengths = {key: len(by_key.get(key, "")) for key in referenced}
        if expressions != self._expressions or any(n > self._longest[key] for key, n in lengths.items()):
            classads.check_ad({name: ad[name] for name in ad if name.lower() in referenced} | expressions)
            self._expressions, self._longest = expressions, lengths

    def check_difference(self, own: Ad, cluster_ad: Ad) -> None:
        for name, text in own.items():
            longer = len(text) > self._longest.get(name.lower(), len(text))
            plain = text.isdigit() or (text[0] == text[-1] == '"' and text.count('"') == 2)
            if longer or (not plain and self._expressions.get(name) != text and _is_expression(text)):
                self.check_whole(cluster_ad | own)
                return
