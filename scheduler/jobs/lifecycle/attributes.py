"""Attributes that Caraway itself keeps on a job. Unlike a user's edits, they leave no event."""

from __future__ import annotations

from collections.abc import Collection

from caraway.language.values import Ad, quote
from scheduler.jobs import writes
from scheduler.jobs.ads import overlaid
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job


def annotate(ledger: Ledger, job: Job, name: str, text: str) -> None:
    """Set a string attribute, or with no text remove it. Matching may read it, so the job is re-clustered."""
    attributes = without(job.attributes, [name])
    if text:
        attributes[name] = quote(text)
    if attributes != job.attributes:
        writes.update(ledger, job, attributes=attributes, auto_cluster_id=None)


def set_grid_attributes(ledger: Ledger, job: Job, attributes: Ad) -> None:
    """Show on a grid job what its resource reports. Nothing is written if the job has these values."""
    if any(job.attributes.get(name) != text for name, text in attributes.items()):
        writes.update(ledger, job, attributes=overlaid(job.attributes, attributes))


def clear_grid_attributes(ledger: Ledger, job: Job, names: Collection[str]) -> None:
    writes.update(ledger, job, attributes=without(job.attributes, names))


def without(attributes: Ad, names: Collection[str]) -> Ad:
    return {name: text for name, text in attributes.items() if name not in names}
