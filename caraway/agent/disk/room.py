"""How much room the scratch disk has."""

import os
from typing import NamedTuple

from caraway.agent.disk.tally import Tally

RESERVED_SHARE = 0.05
MOST_RESERVED_KB = 1 << 20
LEAST_USABLE_KB = 1024  # with less free than this, writes may fail


class Room(NamedTuple):
    """The disk's blocks, or else its inodes, each of which counts as its equal share of the disk's size."""

    size_kb: float
    free_kb: float
    kb_per_file: float = 0  # 0 for blocks

    @property
    def reserve_kb(self) -> float:
        """What is kept free, which gives time to stop a job before the disk is full."""
        return min(self.size_kb * RESERVED_SHARE, MOST_RESERVED_KB)

    @property
    def is_full(self) -> bool:
        return self.free_kb < min(LEAST_USABLE_KB, self.reserve_kb)

    def taken_by(self, tally: Tally) -> float:
        return tally.files * self.kb_per_file if self.kb_per_file else tally.kb


def rooms_of(path: str) -> list[Room]:
    """The blocks and then the inodes of a file system. Those that it sets no bound on are left out."""
    try:
        disk = os.statvfs(path)
    except OSError:  # the self-check reports a disk that is broken
        return []
    size_kb = disk.f_blocks * disk.f_frsize / 1024
    if not size_kb:
        return []
    rooms = [Room(size_kb, disk.f_bavail * disk.f_frsize / 1024)]
    if disk.f_files:
        kb_per_file = size_kb / disk.f_files
        rooms.append(Room(size_kb, disk.f_favail * kb_per_file, kb_per_file))
    return rooms
