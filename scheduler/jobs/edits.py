"""Changing a queued job's attributes."""

from __future__ import annotations

from collections import ChainMap
from typing import Any

from caraway.errors import BadInput, Conflict
from caraway.language import classads
from caraway.language.expression_limits import SHORT_VALUE
from caraway.language.submit import limits, unsupported
from caraway.language.submit.meter import size_of
from caraway.language.values import Ad, Expr, constant, lowered, quote
from caraway.protocol.hold_codes import UNDELIVERED_RUN
from scheduler import signals
from scheduler.accounts import charges
from scheduler.jobs import deferral, lifecycle
from scheduler.jobs.ads import DERIVED, JobAd, overlaid
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job, State, User
from scheduler.models.jobs import ACTIVE
from scheduler.policy import rules, throttles

MAX_ATTRIBUTES = 2000
_COUNTER_RANGE = (0, 10**9)  # its column must have room to go on counting
_PRIORITY_RANGE = (-(2**31), 2**31 - 1)
_FIXED = frozenset({"owner", "user", "osuser", "jobuniverse", "mytype", "dagmanjobid", "userlog", "iwd"})
# After an edit to one of these, the outputs of an earlier run are not the job's
_WORK = ("cmd", "args", "arguments", "env", "environment", "in", "transferinput", "transferoutput")
_TIMING = ("deferraltime", "deferralwindow", *deferral.CRON_FIELDS)
_WHOLE_NUMBERS = {
    "jobprio": "priority",
    "numjobstarts": "starts",
    "numjobcompletions": "completions",
    "numholds": "holds",
    "numsystemholds": "system_holds",
}


def is_free_attribute(name: str) -> bool:
    """Whether it means nothing to Caraway's bookkeeping, so that the job's owner may set it to anything."""
    meaningful = (_FIXED, DERIVED, _WHOLE_NUMBERS, charges.CHARGING, throttles.LIMITS)
    return not any(name.lower() in names for names in meaningful)


def checked_edits(edits: Ad, by: User) -> Ad:
    """The edits as they will be stored. Raises for any that this user could make to no job."""
    if not edits:
        raise BadInput("Name at least one attribute to set.")
    classads.check_ad(edits)
    for name, text in edits.items():
        key = name.lower()
        if key in _WHOLE_NUMBERS:
            value = constant(text.strip())
            least, most = _PRIORITY_RANGE if key == "jobprio" else _COUNTER_RANGE
            if type(value) is not int or not least <= value <= most:
                raise BadInput(f"{name} must be a whole number from {least:,} to {most:,}.")
        elif key in _FIXED or key in DERIVED:
            raise BadInput(f"{name} is kept by Caraway, and cannot be edited.")
        elif key in throttles.LIMITS:
            raise BadInput(
                f"{name} cannot be edited: a cluster keeps the max_materialize and max_idle that it was "
                "submitted with. Remove the jobs that have not started, and submit them again."
            )
    stored = {name: classads.normalised(text.strip()) for name, text in edits.items()}
    charges.check_charging(by, lowered(stored))
    return stored


def edit(ledger: Ledger, job: Job, edits: Ad, reason: str = "") -> None:
    """Set attributes that passed `checked_edits`. They apply from the job's next run."""
    if job.left_at is not None:
        raise Conflict("Cannot edit a job that has left the queue.")
    before = JobAd(job)
    share = limits.MAX_BLOCK_TEXT // min(max(job.cluster.size, 1), limits.BLOCK)
    changes = {name: [_for_event(before.get(name.lower()), share), text] for name, text in edits.items()}
    columns: dict[str, Any] = {
        _WHOLE_NUMBERS[name.lower()]: int(text)
        for name, text in edits.items()
        if name.lower() in _WHOLE_NUMBERS
    }
    if stored := {name: text for name, text in edits.items() if name.lower() not in _WHOLE_NUMBERS}:
        columns["attributes"] = overlaid(job.attributes, stored)
        if len(columns["attributes"]) > MAX_ATTRIBUTES:
            raise Conflict(f"A job may have at most {MAX_ATTRIBUTES:,} attributes of its own.")
        if size_of(columns["attributes"]) > max(share, size_of(job.attributes)):
            raise Conflict(
                f"In a cluster of {job.cluster.size:,} jobs, a job's own attributes may take {share:,} bytes."
            )
        after = ChainMap(lowered(stored), lowered(job.attributes), job.cluster.lowered_ad)
        _check_together(stored, after)
        columns["has_policy"] = rules.needs_watching(after)
    ledger.change(job, auto_cluster_id=None, **columns)
    names, awaits_time = lowered(stored).keys(), job.deadline is not None
    if not names.isdisjoint(_WORK):
        lifecycle.annotate(ledger, job, UNDELIVERED_RUN, "")
    if job.state == State.IDLE:
        if (job.has_policy or awaits_time) and stored:
            keep_time = awaits_time and names.isdisjoint(deferral.CRON_FIELDS)
            ledger.change(job, **deferral.schedule(job, ledger.now, keep_time))
        lifecycle.recall(ledger, job)
        ledger.wake(signals.NEGOTIATE)
    ledger.record(job, Event.Kind.EDITED, reason, changes=changes)
    if job.state in ACTIVE and awaits_time and not names.isdisjoint(_TIMING):
        lifecycle.evict(ledger, job, "Its start time was changed while it waited for that time in a slot.")
    lifecycle.settle(ledger, job)


def _for_event(earlier: str | None, most: int) -> str | None:
    """A long value that the cluster stores once must not be copied into an event for each of its jobs."""
    return quote(f"({len(earlier):,} characters)") if earlier and len(earlier) > most else earlier


def _check_together(edits: Ad, ad: ChainMap[str, str]) -> None:
    """Expressions that are each within the limits may still be past them through one another."""
    try:
        if any(len(text) > SHORT_VALUE or isinstance(constant(text), Expr) for text in edits.values()):
            classads.check_ad(dict(ad))
        if any(name.lower() in deferral.CRON_FIELDS for name in edits):
            deferral.next_cron_time(ad, 0)
        unsupported.check_attributes(edits, ad)
    except BadInput as error:
        raise Conflict(str(error)) from None
