"""The sweep that applies periodic policy to the queue.

It has three steps, and only the last takes the writer's lock: find in bulk the jobs that a rule may act on,
decide on each of those, and carry out the verdicts on jobs that have not changed since.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from typing import Any

from django.core.cache import cache
from django.db.models import Max

from caraway.errors import BadInput, Conflict
from caraway.language.values import ERROR, Value, is_true
from scheduler import db
from scheduler.compiled_queries.sweep import any_job_with_policy, any_throttled_cluster
from scheduler.config import knobs
from scheduler.config.site_rules import site_has_rules
from scheduler.jobs.ledger import open_ledger, with_clusters
from scheduler.jobs.reader import Reader, Row
from scheduler.models import Event, Job
from scheduler.models.jobs import ACTIVE, FINISHED, JobQuerySet
from scheduler.policy import verdicts
from scheduler.policy.verdicts import Site, Verdict

log = logging.getLogger(__name__)

BATCH = 5000  # jobs read at once
CHUNK = 500  # verdicts in one transaction
MAX_DUTY_CYCLE = 0.1  # the share of the time that sweeps of the whole queue may take
_CURSOR = "policy:cursor"  # cache key: the newest event at the last pass
_RESTING = "policy:resting"  # cache key: present until the whole queue is next due


def has_work() -> bool:
    return site_has_rules() or any_job_with_policy() or any_throttled_cluster()


def run_pass() -> None:
    """Sweep the whole queue if that is due, and otherwise the jobs that have changed since the last pass."""
    with db.one_at_a_time("policy"):
        site = Site.load()
        since = cache.get(_CURSOR)
        latest = Event.objects.aggregate(id=Max("id"))["id"] or 0
        if since is None or not cache.get(_RESTING):
            began = time.monotonic()
            sweep(site)
            seconds_taken = time.monotonic() - began
            interval = knobs().number("PERIODIC_EXPR_INTERVAL")
            cache.set(_RESTING, True, timeout=max(interval - 1, seconds_taken / MAX_DUTY_CYCLE, 1))
        else:
            changed = Event.objects.filter(id__gt=since, id__lte=latest).values("job")
            sweep(site, Job.objects.queue().filter(id__in=changed))
        cache.set(_CURSOR, latest, timeout=None)


def sweep(site: Site, among: JobQuerySet | None = None) -> None:
    """Apply policy to these jobs, or to the whole queue. An attached pool applies its own."""
    jobs = (Job.objects.queue() if among is None else among).own()
    for keys in _candidates(jobs if site.rules else jobs.filter(has_policy=True), site):
        _judge(keys, site)


def _candidates(jobs: JobQuerySet, site: Site) -> Iterator[list[int]]:
    """In batches, the keys of the jobs that a rule may act on. `verdicts.verdict` has the last word."""
    rules = [*verdicts.OWN_RULES.items(), *((kind, rule.expression) for kind, rule in site.rules)]
    kinds = [kind for kind, _ in rules]
    expressions = [*(text for _, text in rules), "LeaveJobInQueue", *verdicts.DURATIONS]
    reader = Reader(extra_columns=["state", "hold_code", "started_at"], max_seconds=1)
    last_key = 0
    while True:
        batch = jobs.filter(id__gt=last_key).order_by("id")[:BATCH]
        try:
            rows, _, values = reader.read(batch, "", expressions)
        except BadInput:  # an expression is too slow, and judging the jobs one by one finds whose it is
            keys = list(batch.values_list("id", flat=True))
            yield keys
        else:
            keys = [row[0] for row in rows]
            found = _with_rule_firing(rows, kinds, values[: len(rules)])
            found |= _overdue(rows, values[len(rules) :])
            yield sorted(found)
        if len(keys) < BATCH:
            return
        last_key = keys[-1]


def _with_rule_firing(rows: list[Row], kinds: list[str], values_by_rule: list[list[Value]]) -> set[int]:
    """The jobs for which a rule is true, or is an error, which holds the job."""
    found = set()
    for kind, values in zip(kinds, values_by_rule, strict=True):
        if not any(values):
            continue
        for row, value in zip(rows, values, strict=True):
            key, _owner_id, state, hold_code = row[:4]
            if value == ERROR and verdicts.can_act("hold", state, hold_code):
                found.add(key)
            if is_true(value) and verdicts.can_act(kind, state, hold_code):
                found.add(key)
    return found


def _overdue(rows: list[Row], values: list[list[Any]]) -> set[int]:
    """The finished jobs that should leave the queue, and the running ones past an allowed duration."""
    now = time.time()
    found = set()
    for row, leave_in_queue, *durations in zip(rows, *values, strict=True):
        key, _owner_id, state, _hold_code, started_at = row[:5]
        if state in FINISHED and not is_true(leave_in_queue):
            found.add(key)
        elif state in ACTIVE:
            seconds_run = now - (started_at or now)
            if any(is_true(allowed) and seconds_run > allowed for allowed in durations):
                found.add(key)
    return found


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
    """`decided` has, by job, the version that was judged and the verdict on it."""
    with open_ledger(verdicts.ACTOR) as ledger:
        for job in ledger.load(Job.objects.filter(id__in=decided).order_by("id")):
            version, verdict = decided[job.id]
            if job.version == version:
                try:
                    verdict(ledger, job)
                except Conflict as error:
                    log.warning("Policy could not act on job %s: %s", job.label, error)
