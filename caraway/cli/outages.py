"""Jobs that cannot be seen at their grid resource or whose files wait, for condor_q to name at its end."""

from __future__ import annotations

from collections.abc import Iterator

from caraway.cli.output import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.output_flags import Fetch, Row

_MOST_REASONS = 10
# Each attribute that gives a reason, and the words that come before it
_TROUBLES = {
    "GridResourceUnavailableReason": "cannot be seen at the grid resource, and may have changed",
    "TransferError": "will go on once files can be moved",
}


class Outages:
    """Its `fetch` is the given one's, and notes each reason that passes, so it costs no request."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._jobs: dict[str, list[str]] = {}

    def fetch(self, columns: list[str] | None, raw: bool) -> Iterator[Row]:
        for row in self._fetch([*(columns or []), *_TROUBLES], raw):
            for words in reversed(_TROUBLES.values()):
                if reason := row.pop():
                    self._jobs.setdefault(one_line(f"{words}: {reason}"), []).append(row[0])
            yield row

    def lines(self) -> Iterator[str]:
        for reason, (first, *others) in list(self._jobs.items())[:_MOST_REASONS]:
            more = f" and {len(others):,} more" if others else ""
            yield f"Job {first}{more} {reason}"
