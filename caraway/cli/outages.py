"""condor_q's closing notes on jobs whose grid resource is unreachable, or whose file transfer is stalled."""

from __future__ import annotations

from collections.abc import Iterator

from caraway.cli.output import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.output_flags import Fetch, Row

_MAX_REASONS = 10
# Each attribute that holds a reason, with the words that introduce it
_REASON_ATTRIBUTES = {
    "GridResourceUnavailableReason": "cannot be seen at the grid resource, and may have changed",
    "TransferError": "will go on once files can be moved",
}


class Outages:
    """Wraps a fetch function to collect these reasons from the rows it gets, without another request."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._jobs: dict[str, list[str]] = {}

    def fetch(self, columns: list[str] | None, raw: bool) -> Iterator[Row]:
        for row in self._fetch([*(columns or []), *_REASON_ATTRIBUTES], raw):
            for introduction in reversed(_REASON_ATTRIBUTES.values()):
                if reason := row.pop():
                    self._jobs.setdefault(one_line(f"{introduction}: {reason}"), []).append(row[0])
            yield row

    def lines(self) -> Iterator[str]:
        for reason, (first, *others) in list(self._jobs.items())[:_MAX_REASONS]:
            more = f" and {len(others):,} more" if others else ""
            yield f"Job {first}{more} {reason}"
