"""Where a shape's jobs may be placed now."""

from __future__ import annotations

from scheduler.negotiation.planner.job_matcher import Catalogue, Suitor


def homes_of(suitor: Suitor, catalogue: Catalogue) -> frozenset[int]:
    """The suitable slots that are open, on machines that the shape does not avoid."""
    slots, avoided = suitor.suitable & catalogue.open, suitor.shape.avoids
    return (
        frozenset(key for key in slots if catalogue.slots[key].machine not in avoided) if avoided else slots
    )
