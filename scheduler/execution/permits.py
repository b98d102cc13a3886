"""A permit lets an auto-cluster's jobs follow one another on a slot without a negotiation cycle.

The planner grants permits and handover.py uses them, so this module imports no Django.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Permit:
    """The limits on one auto-cluster's handovers. It is stored in `AutoCluster.handover_terms`."""

    barred_slots: frozenset[int] = frozenset()
    before: tuple[int, float] | None = None
    """The negated priority and the id of the submitter's first waiting job in another auto-cluster."""

    def covers(self, priority: int, job_id: int) -> bool:
        """Whether a job may start under this permit, which it may not if it would overtake that other job."""
        return self.before is None or (-priority, job_id) < self.before
