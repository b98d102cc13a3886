"""Which jobs may use the room that is kept for interactive jobs.

The planner and the pages both ask, so this module imports no Django.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from caraway.language.interactive import is_interactive


class Admissions:
    """Counts each owner's jobs in the room. Offer it the runs on slots with room, oldest first."""

    def __init__(self, jobs_per_owner: int) -> None:
        self._jobs_per_owner = jobs_per_owner
        self._admitted = Counter[str]()

    def places_left(self, ad: Mapping[str, str]) -> int:
        """How many more jobs with this ad may use the room."""
        if not is_interactive(ad):
            return 0
        return self._jobs_per_owner - self._admitted[ad.get("owner", "")]

    def admit(self, ad: Mapping[str, str]) -> bool:
        """Count a job if it may use the room. One that may not is an ordinary job."""
        if not self.places_left(ad):
            return False
        self._admitted[ad.get("owner", "")] += 1
        return True
