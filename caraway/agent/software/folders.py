"""Where the software cache is on disk, and who may enter each part of it.

    ROOT/home            a link to the home of the agent that uses it
    ROOT/public/         for any job
    ROOT/USER/           for the jobs that have this folder's group
    ROOT/PART/NAME/      an entry
    ROOT/PART/NAME.json  its record, written once the entry is whole

A user with no Unix account has another uid in each slot, and uids pass between users. So a private part is
guarded by a group of its own, which only that user's jobs are given.
"""

import contextlib
import grp
import os
import secrets
import tempfile
from pathlib import Path

from caraway.agent.scratch import is_ours, remove_tree
from caraway.agent.tmpfiles import exempt_from_ageing, is_in_use

PUBLIC = "public"
PREFIX = "caraway-software-"
SYSTEM_CACHE = Path("/var/cache/caraway")
UNUSED_GIDS = range(2_010_000_000, 2_140_000_000)  # above those of subgid, systemd's containers and SSSD
UNUSED_SHORT_GIDS = range(63_000, 65_500)  # for an agent in a container that has only 65,536


class CacheRoot:
    """The cache's top folder, which is made when it is first needed. A link in the home leads to it."""

    def __init__(self, home: Path, scratch_parent: Path) -> None:
        self.home = home
        self.scratch_parent = scratch_parent
        self.path: Path | None = None
        self._exemption: int | None = None

    def find(self) -> Path | None:
        """The folder that an earlier agent of this home made, if it is still there."""
        with contextlib.suppress(OSError):
            path = (self.home / "software").readlink()
            if is_ours(str(path)) and _home_of(path) == self.home:
                self._use(path)
        return self.path

    def ensure(self) -> Path:
        if self.path and is_ours(str(self.path)):  # a cleaner may have taken it
            return self.path
        parent = self._make_parent()
        _remove_abandoned(parent)
        path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
        self._use(path)
        path.chmod(0o711)
        (path / "home").symlink_to(self.home)
        (self.home / "software").unlink(missing_ok=True)
        (self.home / "software").symlink_to(path)
        return path

    def _make_parent(self) -> Path:
        """The cache is beside the scratch folders, except in /var/tmp, whose older files get cleaned away."""
        if self.scratch_parent == Path("/var/tmp"):
            with contextlib.suppress(OSError):
                SYSTEM_CACHE.mkdir(exist_ok=True)
                if os.access(SYSTEM_CACHE, os.W_OK):
                    return SYSTEM_CACHE
        return self.scratch_parent.resolve()

    def _use(self, path: Path) -> None:
        self.close()
        self._exemption = exempt_from_ageing(path)
        self.path = path

    def close(self) -> None:
        if self._exemption is not None:
            os.close(self._exemption)
            self._exemption = None

    def ensure_part(self, name: str) -> Path:
        part = self.ensure() / name
        part.mkdir(0o700, exist_ok=True)
        if name == PUBLIC:
            part.chmod(0o711)
        elif os.geteuid() == 0 and part.stat().st_mode & 0o777 != 0o710:
            _give_new_group(part)
            part.chmod(0o710)
        return part


def group_of(part: Path) -> int | None:
    """The group that another account needs to enter a part, if it needs one."""
    return part.stat().st_gid if part.name != PUBLIC and os.geteuid() == 0 else None


def _give_new_group(part: Path) -> None:
    taken = {other.lstat().st_gid for other in part.parent.parent.glob(f"{PREFIX}*/*")}
    try:
        os.chown(part, -1, _unused_gid(UNUSED_GIDS, taken))
    except OSError:
        os.chown(part, -1, _unused_gid(UNUSED_SHORT_GIDS, taken))


def _unused_gid(choices: range, taken: set[int]) -> int:
    while True:
        gid = secrets.choice(choices)
        try:
            grp.getgrgid(gid)
        except KeyError:
            if gid not in taken:
                return gid


def _home_of(root: Path) -> Path:
    return (root / "home").readlink()


def _remove_abandoned(parent: Path) -> None:
    """Delete the caches whose agents' homes have been deleted or moved."""
    for root in parent.glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError):
            if is_ours(str(root)) and not is_in_use(str(root)):
                link = _home_of(root) / "software"
                if not link.is_symlink() or link.readlink() != root:
                    remove_tree(str(root))
