"""The policy sweep. It sifts the queue cheaply, decides on what it read, and commits if that still stands."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator

from django.core.cache import cache
from django.db.models import F, Max

from caraway.errors import BadInput, Conflict
from caraway.language.values import ERROR, is_true
from scheduler import db
from scheduler.config import knobs
from scheduler.config.site_rules import site_has_rules
from scheduler.jobs.ledger import open_ledger, with_clusters
from scheduler.jobs.reader import Reader
from scheduler.models import Cluster, Event, Job
from scheduler.models.jobs import ACTIVE, FINISHED, JobQuerySet
from scheduler.policy import verdicts
from scheduler.policy.verdicts import Site, Verdict

log = logging.getLogger(__name__)

BATCH = 5000
CHUNK = 500  # verdicts in one transaction
MOST_OF_THE_TIME = 0.1  # that passes over the whole queue may take
_CURSOR, _RESTING = "policy:cursor", "policy:resting"


def has_work() -> bool:
    return (
        site_has_rules()
        or Job.objects.filter(has_policy=True, in_queue=True).exists()
        or Cluster.objects.filter(throttled=True).exists()
    )


def look() -> None:
    """At the whole queue if that is due, and otherwise at the jobs that have changed since the last look."""
    with db.one_at_a_time("policy"):
        site, since = Site.load(), cache.get(_CURSOR)
        latest = Event.objects.aggregate(id=Max("id"))["id"] or 0
        if since is None or not cache.get(_RESTING):
            began = time.monotonic()
            sweep(site)
            rest = max(
                knobs().number("PERIODIC_EXPR_INTERVAL") - 1, (time.monotonic() - began) / MOST_OF_THE_TIME
            )
            cache.set(_RESTING, True, timeout=max(rest, 1))
        else:
            changed = Event.objects.filter(id__gt=since, id__lte=latest).values("job")
            sweep(site, Job.objects.queue().filter(id__in=changed))
        cache.set(_CURSOR, latest, timeout=None)


def sweep(site: Site, among: JobQuerySet | None = None) -> None:
    jobs = (Job.objects.queue() if among is None else among).own()
    if site.enforces_memory:
        greedy = Job.objects.filter(state__in=ACTIVE, run__peak_memory_kb__gt=F("memory_mb") * 1024)
        _judge(list(greedy.filter(memory_mb__gt=0).values_list("id", flat=True)), site)
    for keys in _suspects(jobs if site.rules else jobs.filter(has_policy=True), site):
        _judge(keys, site)


def _suspects(jobs: JobQuerySet, site: Site) -> Iterator[list[int]]:
    """In batches, the jobs about which a rule may have something to say."""
    tests = [*verdicts.OWN_RULES.items(), *((kind, rule.expression) for kind, rule in site.rules)]
    expressions = [*(text for _, text in tests), "LeaveJobInQueue", *verdicts.DURATIONS]
    reader, after = Reader(also=["state", "hold_code", "started_at"], patience=1), 0
    while True:
        batch = jobs.filter(id__gt=after).order_by("id")[:BATCH]
        try:
            rows, _, columns = reader.read(batch, "", expressions)
        except BadInput:  # some expression is slow: judging them one by one finds whose
            keys = suspects = list(batch.values_list("id", flat=True))
        else:
            keys, now, found = [row[0] for row in rows], time.time(), set[int]()
            for (kind, _), values in zip(tests, columns, strict=False):
                for row, value in zip(rows, values, strict=True) if any(values) else ():
                    if value == ERROR and verdicts.can_act("hold", *row[2:4]):
                        found.add(row[0])
                    if is_true(value) and verdicts.can_act(kind, *row[2:4]):
                        found.add(row[0])
            for (key, _, state, _, started_at, *_), stays, *allowed in zip(
                rows, *columns[len(tests) :], strict=True
            ):
                if state in FINISHED and not is_true(stays):
                    found.add(key)
                if state in ACTIVE and any(is_true(it) and now - (started_at or now) > it for it in allowed):
                    found.add(key)
            suspects = sorted(found)
        yield suspects
        if len(keys) < BATCH:
            return
        after = keys[-1]


def _judge(keys: list[int], site: Site) -> None:
    for chunk in db.chunks(keys, CHUNK):
        decided: dict[int, tuple[int, Verdict]] = {}
        for job in with_clusters(Job.objects.queue().filter(id__in=chunk).select_related("run")):
            try:
                if verdict := verdicts.verdict(job, site):
                    decided[job.id] = job.version, verdict
            except Exception:  # one job must not stop the sweep
                log.exception("Cannot apply policy to job %s", job.label)
        if decided:
            _carry_out(decided)


def _carry_out(decided: dict[int, tuple[int, Verdict]]) -> None:
    with open_ledger(verdicts.ACTOR) as ledger:
        for job in ledger.load(Job.objects.filter(id__in=decided).order_by("id")):
            version, verdict = decided[job.id]
            if job.version == version:
                try:
                    verdict(ledger, job)
                except Conflict as refusal:
                    log.warning("Policy could not act on job %s: %s", job.label, refusal)
