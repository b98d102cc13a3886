"""Counting the files that a transfer moves, and the time that it takes."""

import contextlib
from collections.abc import Iterable, Iterator

from caraway.clock import steady_time
from caraway.protocol import CEDAR, TransferStats
from caraway.transfer.bundles import Item, Kind


class ItemCounter:
    """Counts the latest try at a transfer. As in HTCondor, an empty stream is no file."""

    def __init__(self) -> None:
        self.files = 0
        self.size = 0

    def counted(self, items: Iterable[Item]) -> Iterator[Item]:
        self.files = 0
        self.size = 0
        for entry, pieces in items:
            begins_stream = entry.kind is Kind.STREAM and entry.size > 0 and not entry.offset
            self.files += entry.kind is Kind.FILE or begins_stream
            if entry.kind in (Kind.FILE, Kind.STREAM):
                self.size += entry.size
            yield entry, pieces


@contextlib.contextmanager
def counting(stats: TransferStats) -> Iterator[ItemCounter]:
    """Add what the counter has counted to the stats, unless the transfer fails."""
    counter = ItemCounter()
    yield counter
    if counter.files or counter.size:
        stats.add(CEDAR, counter.size, counter.files)


@contextlib.contextmanager
def timing(stats: TransferStats) -> Iterator[None]:
    began = steady_time()
    try:
        yield
    finally:
        stats.seconds += steady_time() - began


def if_begun(stats: TransferStats) -> TransferStats | None:
    """The stats as a report has them."""
    return stats if stats.seconds or stats.methods else None
