"""Whether the embedded database would be on a network file system."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from caraway.errors import BadInput
from console.home import Home

MOUNTS = Path("/proc/self/mounts")
_NETWORKED = frozenset(
    """afs beegfs ceph ceph-fuse cifs daos gcsfuse gfs2 glusterfs gpfs juicefs lustre mfs nfs nfs4 ocfs2 panfs
    pvfs2 rclone s3fs smb3 smbfs sshfs wekafs""".split()  # noqa: SIM905
)
_ESCAPE = re.compile(r"\\([0-7]{3})")


def require_local_database(home: Home) -> None:
    """SQLite's write-ahead log needs locks and shared memory that hold only within one machine."""
    database, kind, depth = home.sqlite.resolve(), "", 0
    for folder, mounted in _mounts():
        if database.is_relative_to(folder) and len(folder.parts) >= depth:  # a later one hides an earlier
            kind, depth = mounted, len(folder.parts)
    if kind.removeprefix("fuse.") in _NETWORKED:
        raise BadInput(
            f"{database.parent} is on a network file system ({kind}), where SQLite can corrupt a database. "
            "Give --home, or CARAWAY_HOME, a folder on a local disk, such as /var/lib/caraway, and move any "
            f"pool that is in {home.path} there. Jobs' own files may stay where they are."
        )


def _mounts() -> Iterator[tuple[Path, str]]:
    for line in MOUNTS.read_bytes().splitlines():
        _, folder, kind, *_ = os.fsdecode(line).split(" ")
        yield Path(_ESCAPE.sub(lambda found: chr(int(found[1], 8)), folder)), kind
