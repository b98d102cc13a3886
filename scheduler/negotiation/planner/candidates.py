"""Where an auto-cluster's jobs may be placed now."""

from __future__ import annotations

from scheduler.negotiation.planner.job_matcher import Catalogue, JobMatcher


def homes_of(matcher: JobMatcher, catalogue: Catalogue) -> frozenset[int]:
    """The suitable slots that are open, on machines that the auto-cluster does not avoid."""
    slots, avoided = matcher.suitable & catalogue.open, matcher.auto_cluster.avoids
    return (
        frozenset(key for key in slots if catalogue.slots[key].machine not in avoided) if avoided else slots
    )
