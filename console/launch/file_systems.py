"""Whether the embedded database would be on a network file system."""

from __future__ import annotations

from pathlib import Path

import psutil

from caraway.errors import BadInput
from console.common.home import Home

_NETWORKED = frozenset(
    """afs beegfs ceph ceph-fuse cifs daos gcsfuse gfs2 glusterfs gpfs juicefs lustre mfs nfs nfs4 ocfs2 panfs
    pvfs2 rclone s3fs smb3 smbfs sshfs wekafs""".split()  # noqa: SIM905
)


def require_local_database(home: Home) -> None:
    """SQLite's write-ahead log needs locks and shared memory that hold only within one machine."""
    database = home.sqlite.resolve()
    kind = _file_system_of(database)
    if kind.removeprefix("fuse.") in _NETWORKED:
        raise BadInput(
            f"{database.parent} is on a network file system ({kind}), where SQLite can corrupt a database. "
            "Give --home, or CARAWAY_HOME, a folder on a local disk, such as /var/lib/caraway, and move any "
            f"pool that is in {home.path} there. Jobs' own files may stay where they are."
        )


def _file_system_of(path: Path) -> str:
    """The type of the deepest mount above the path. Of two on one folder, the later hides the earlier."""
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")
