"""Changing a queued job's attributes."""

from __future__ import annotations

from collections import ChainMap

from caraway.errors import BadInput, Conflict
from caraway.language import classads
from caraway.language.expression_guards.limits import SHORT_VALUE
from caraway.language.submit import limits
from caraway.language.submit.commands import unsupported
from caraway.language.submit.meter import size_of
from caraway.language.values import Ad, Expr, constant, lowered, quote
from caraway.protocol.hold_codes import UNDELIVERED_RUN
from scheduler import signals
from scheduler.jobs import deferral, policy_attributes, writes
from scheduler.jobs.ads import JobAd, overlaid
from scheduler.jobs.columns import JobColumns
from scheduler.jobs.edits import INTEGER_COLUMNS
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.attributes import annotate
from scheduler.jobs.lifecycle.history import leave_queue_if_done
from scheduler.jobs.lifecycle.interruptions import evict
from scheduler.jobs.lifecycle.prefetched import recall_if_prefetched
from scheduler.jobs.measured import MEASURED
from scheduler.models import Event, Job, State
from scheduler.models.jobs import ACTIVE

MAX_ATTRIBUTES = 2000
# After an edit to one of these, the undelivered outputs of an earlier run are no longer the job's result
_WORK = ("cmd", "args", "arguments", "env", "environment", "in", "transferinput", "transferoutput")
_START_TIME = ("deferraltime", "deferralwindow", *deferral.CRON_FIELDS)


def edit(ledger: Ledger, job: Job, edits: Ad, reason: str = "") -> None:
    """Set attributes that have passed `edits.checked_edits`. They apply from the job's next run."""
    if job.left_at is not None:
        raise Conflict("Cannot edit a job that has left the queue.")
    for name in edits:
        if job.measured and name.lower() in MEASURED:
            raise Conflict(f"{name} is measured once a job has run, and cannot be edited.")
    before = JobAd(job)
    max_size = _max_own_size(job)
    changes = {name: [_abridged(before.get(name.lower()), max_size), text] for name, text in edits.items()}
    attributes = {name: text for name, text in edits.items() if name.lower() not in INTEGER_COLUMNS}

    columns: JobColumns = {"auto_cluster_id": None}
    for name, text in edits.items():
        if column := INTEGER_COLUMNS.get(name.lower()):
            columns[column] = int(text)
    if attributes:
        columns.update(_attribute_columns(job, attributes))
    writes.update(ledger, job, **columns)

    names = lowered(attributes).keys()
    is_deferred = job.deadline is not None
    if not names.isdisjoint(_WORK):
        annotate(ledger, job, UNDELIVERED_RUN, "")
    if job.state == State.IDLE:
        if attributes and (job.has_policy or is_deferred):
            keep_time = is_deferred and names.isdisjoint(deferral.CRON_FIELDS)
            writes.update(ledger, job, **deferral.schedule(job, ledger.now, keep_time))
        recall_if_prefetched(ledger, job)  # its agent has the attributes from before the edit
        ledger.wake(signals.NEGOTIATE)
    writes.record(ledger, job, Event.Kind.EDITED, reason, changes=changes)
    if job.state in ACTIVE and is_deferred and not names.isdisjoint(_START_TIME):
        evict(ledger, job, "Its start time was changed while it waited for that time in a slot.")
    leave_queue_if_done(ledger, job)


def _max_own_size(job: Job) -> int:
    """How many bytes a job's own attributes may take. The larger its cluster, the fewer."""
    return limits.MAX_BLOCK_TEXT // min(max(job.cluster.size, 1), limits.BLOCK)


def _abridged(old_value: str | None, max_size: int) -> str | None:
    """A long value that the cluster stores once must not be copied into an event for each of its jobs."""
    if old_value and len(old_value) > max_size:
        return quote(f"({len(old_value):,} characters)")
    return old_value


def _attribute_columns(job: Job, edits: Ad) -> JobColumns:
    """The columns that store the edited attributes. Raises Conflict if the job would be past a limit."""
    attributes = overlaid(job.attributes, edits)
    if len(attributes) > MAX_ATTRIBUTES:
        raise Conflict(f"A job may have at most {MAX_ATTRIBUTES:,} attributes of its own.")
    max_size = _max_own_size(job)
    if size_of(attributes) > max(max_size, size_of(job.attributes)):
        raise Conflict(
            f"In a cluster of {job.cluster.size:,} jobs, a job's own attributes may take {max_size:,} bytes."
        )
    edited_ad = ChainMap(lowered(edits), lowered(job.attributes), job.cluster.lowered_ad)
    _check_whole_ad(edits, edited_ad)
    return {"attributes": attributes, "has_policy": policy_attributes.has_policy(edited_ad)}


def _check_whole_ad(edits: Ad, ad: ChainMap[str, str]) -> None:
    """Expressions that are each within the limits may still exceed them by referring to one another."""
    try:
        if any(len(text) > SHORT_VALUE or isinstance(constant(text), Expr) for text in edits.values()):
            classads.check_ad(dict(ad))
        if any(name.lower() in deferral.CRON_FIELDS for name in edits):
            deferral.next_cron_time(ad, 0)
        unsupported.check_attributes(edits, ad)
    except BadInput as error:
        raise Conflict(str(error)) from None
