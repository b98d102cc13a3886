"""Inputs that have crossed the network, kept for the other jobs of their cluster.

A part is one Source's files, as a bundle that only the agent can read. It is used only after the sender has
confirmed its fingerprint, so a file that changed between two jobs is sent again.
"""

import contextlib
import itertools
import os
import shutil
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator

from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.scratch import ScratchSpace
from caraway.protocol import Source
from caraway.transfer import bundles
from caraway.transfer.bundles import Item
from caraway.transfer.writer import write_file

IDLE_SECONDS = 600
SHARE_OF_DISK = 0.1
BLOCK_BYTES = 4096


class Part:
    """One cached source. Its file is deleted once nothing refers to this object."""

    def __init__(self, fingerprint: str, path: str) -> None:
        self.fingerprint = fingerprint
        self.path = path
        self.size = 0
        weakref.finalize(self, _remove, path)


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


class InputCache:
    """Safe to use from several threads. It drops the least recently used parts to keep to its budget."""

    def __init__(self, space: ScratchSpace) -> None:
        self.space = space
        self.budget = shutil.disk_usage(space.root).free * SHARE_OF_DISK
        self.parts: OrderedDict[tuple[int, Source], Part] = OrderedDict()  # least recently used first
        self.size = 0
        self.needed_at: dict[int, float] = {}  # by cluster
        self.fetching: set[tuple[int, Source]] = set()
        self.changed = threading.Condition()
        self.serial_numbers = itertools.count()

    @contextlib.contextmanager
    def fetch_lock(
        self, cluster: int, sources: list[Source], stopped: threading.Event
    ) -> Iterator[dict[Source, Part]]:
        """Wait until no other run is fetching these sources, and give those that are cached.

        The caller adds the parts that it fetches to the dictionary, and they are cached when it leaves.
        """
        keys = {(cluster, source) for source in sources}
        with self.changed:
            while not self.changed.wait_for(lambda: self.fetching.isdisjoint(keys), 0.2):
                if stopped.is_set():
                    raise GivenUp
            cached = {
                source: self.parts[cluster, source] for _, source in keys if (cluster, source) in self.parts
            }
            missing = {key for key in keys if key not in self.parts}
            self.fetching |= missing
        try:
            yield cached
        finally:
            with self.changed:
                self.fetching -= missing
                self._admit(cluster, cached)
                self.changed.notify_all()

    def store(self, source: Source, fingerprint: str, items: Iterable[Item]) -> Part:
        part = Part(fingerprint, f"{self.space.root}/input_{next(self.serial_numbers)}")
        write_file(
            part.path, source.name or source.path, bundles.encode(items, send_errors=False), os.O_EXCL, 0o600
        )
        part.size = os.path.getsize(part.path) + BLOCK_BYTES
        return part

    def _admit(self, cluster: int, parts: dict[Source, Part]) -> None:
        self.needed_at[cluster] = time.monotonic()
        for source, part in parts.items():
            self._drop((cluster, source))
            if os.path.exists(part.path):  # unless a cleaner of temporary files took it
                self.parts[cluster, source] = part
                self.size += part.size
        while self.size > self.budget and len(self.parts) > len(parts):
            self._drop(next(iter(self.parts)))

    def _drop(self, key: tuple[int, Source]) -> None:
        if part := self.parts.pop(key, None):
            self.size -= part.size

    def expire(self, running: Collection[int | None]) -> None:
        """Drop the parts of clusters that have had no job here for a while."""
        now = time.monotonic()
        with self.changed:
            self.needed_at = {
                cluster: now if cluster in running else at
                for cluster, at in self.needed_at.items()
                if cluster in running or now - at < IDLE_SECONDS
            }
            for key in [key for key in self.parts if key[0] not in self.needed_at]:
                self._drop(key)
