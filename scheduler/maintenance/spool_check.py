"""Checks that the database and the spool belong together.

The spool's folders are named by the database's ids. With another database they would be deleted as orphans,
or served as a new job's files. The checks run before migrations, so they assume no column that an older
schema lacks.
"""

from __future__ import annotations

import logging
import os
import socket
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.db import connection
from msgspec.structs import replace

from caraway.errors import Conflict
from scheduler import db, standby
from scheduler.compiled_queries.pool import identity_and_last_event
from scheduler.config import identity
from scheduler.db import sequences
from scheduler.files import spool, spool_mark
from scheduler.files.spool_mark import Location, SpoolMark
from scheduler.models import Event, KeptOutputs, PoolState, Submission, Upload

log = logging.getLogger(__name__)

SET_ASIDE = "set-aside"
NAMED_BY_ID: dict[str, type[Upload | Submission]] = {"uploads": Upload, "outputs": Submission}


class Mismatch(Conflict):
    """The database does not belong with the spool."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem} Nothing has been changed. {remedy}")
        self.problem = problem
        self.remedy = remedy


class Uncertain(Mismatch):
    """A mismatch that an admin may override, since the database could be an older copy of the right one."""

    def __init__(self, problem: str) -> None:
        remedy = "Put the right one back. If that is lost, `caraway take-over` goes on with this one."
        super().__init__(problem, remedy)


def _wrong_database(what: str) -> Mismatch:
    return Mismatch(
        f"The spool, {spool.area('')}, belongs to a pool, but the database is {what}.",
        "Correct CARAWAY_HOME, DATABASE_URL or CARAWAY_SPOOL, or put the pool's database back. To restore a "
        "backup here, or to start a new pool, move the spool away first.",
    )


def require_unused_spool() -> None:
    """Raise Mismatch if the spool belongs to a pool. Call when the database is empty or missing."""
    mark = spool_mark.read()
    if (mark and mark.pool) or any(map(spool.numbered, NAMED_BY_ID)):
        raise _wrong_database("empty")


def verify(thorough: bool = True) -> None:
    """Raise Mismatch unless they belong together. `thorough` also lists the spool's folders."""
    mark = spool_mark.read()  # first, since the database must be at least as new
    if PoolState._meta.db_table not in connection.introspection.table_names():
        require_unused_spool()
        return
    state = _stored_state()
    pool = state.get("identity") or identity.derived_id()
    if mark and mark.pool and mark.pool != pool:
        raise _wrong_database(f"that of pool {pool}, and not of {mark.pool}" if pool else "empty")
    if mark is None:
        _verify_unmarked(bool(pool), is_paired=bool(state.get("identity")))
    last_event = max(sequences.last_id(Event._meta.db_table), state.get("last_pruned_event", 0))
    if (mark and mark.last_event > last_event) or ((thorough or not mark) and _has_newer_folders()):
        what = "an older copy of the one" if mark else "not the one, or an older copy of the one,"
        raise Uncertain(f"The database is {what} that wrote the spool, {spool.area('')}.")


def _stored_state() -> dict[str, Any]:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {PoolState._meta.db_table}")
        names = [column[0] for column in cursor.description]
        return dict(zip(names, cursor.fetchone() or (), strict=False))


def _verify_unmarked(has_pool: bool, is_paired: bool) -> None:
    """Check a spool with no mark. It may be new, older than marks, or on a disk that is not mounted."""
    if not has_pool:
        require_unused_spool()
    if is_paired and any(map(spool.numbered, NAMED_BY_ID)):
        raise Uncertain(f"The spool, {spool.area('')}, does not say that it is this database's.")
    require_spooled_files()


def require_spooled_files() -> None:
    for area, rows in (("uploads", Upload.objects), ("outputs", KeptOutputs.objects)):
        if rows.filter(size__gt=0).exists() and not spool.area(area).is_dir():
            raise Mismatch(
                f"The pool has spooled files, but {spool.area(area)} is missing.",
                "Mount its disk, or correct CARAWAY_HOME or CARAWAY_SPOOL. If the files are lost, make that "
                "folder.",
            )


def _has_newer_folders() -> bool:
    """Whether a folder has an id that the database never gave out. A row is made before its folder."""
    for area, model in NAMED_BY_ID.items():
        if spool.area(area).exists():
            status = spool.area(area).stat()
            newest = _newest_folder(area, (status.st_ino, status.st_mtime_ns))
            if newest > sequences.last_id(model._meta.db_table):
                return True
    return False


@lru_cache(maxsize=len(NAMED_BY_ID))
def _newest_folder(area: str, version: tuple[int, int]) -> int:
    """Cached by the area's inode and mtime, since every new connection asks and the area is large."""
    return max(spool.numbered(area), default=0)


def pair() -> None:
    """Verify, give the database and the spool one identity, and finish a restore. Call after migrating."""
    with db.writing():
        verify(thorough=False)
        if not (mark := spool_mark.read()):
            _set_aside_unknown()
        mark = mark or SpoolMark()
        if not mark.pool:
            known_id = PoolState.load().identity or identity.derived_id()
            if known_id:
                # Before the commit, or a crash would leave a paired database beside files with no mark
                mark = replace(mark, pool=known_id)
                spool_mark.write(mark)
        pool = identity.pool_id()
        if mark.restored_from is not None:
            standby.begin("This is a copy, restored from a backup of", mark.restored_from)
    if mark.pool != pool or mark.restored_from is not None:
        spool_mark.write(replace(mark, pool=pool, restored_from=None))


def recheck(records_progress: bool) -> None:
    """A cheap `pair` for repeated use: one query while all is well.

    With `records_progress`, the latest event id is written to the spool's mark. An older copy of the database
    is recognised by having a lower one.
    """
    mark = spool_mark.read()
    pool, last_event = max(identity_and_last_event(), default=("", 0))
    if not (mark and pool and mark.pool == pool) or mark.restored_from is not None:
        pair()
    elif mark.last_event > (last_event or 0):  # which pruning may explain
        verify(thorough=False)
    elif mark.last_event < (last_event or 0) and records_progress:
        with suppress(OSError):  # a full disk, which the status page reports
            spool_mark.write(replace(mark, last_event=last_event))


def detect_copy() -> None:
    """Go on standby if the home was copied with `cp` or `rsync`. For a home that holds its database."""
    folder = spool.area("").resolve()
    mark = spool_mark.read()
    here = Location(socket.gethostname(), str(folder), folder.stat().st_ino)
    if mark and mark.location != here:
        if mark.location and _is_a_copy(mark.pool, mark.location, here):
            origin = f"{mark.location.host}:{mark.location.path}"
            standby.begin(f"This is a copy of the pool whose spool is {origin}, as it was at")
        spool_mark.write(replace(mark, location=here))


def _is_a_copy(pool: str, before: Location, here: Location) -> bool:
    """A folder that was moved leaves nothing behind, and a host that was renamed has the same folder."""
    if before.inode == here.inode:
        return False
    if before.host != here.host:
        return True
    try:
        left = spool_mark.read(Path(before.path)) if before.path != here.path else None
    except OSError:  # it is another account's
        return True
    return left is not None and left.pool == pool


def accept() -> None:
    """Use a database that was Uncertain. The pool goes on standby, as after a restore."""
    with db.writing():
        mark = spool_mark.read() or SpoolMark()
        pool = identity.pool_id()
        _set_aside_unknown()
        standby.begin("The database was put back by hand, as it was at", ids_seen=mark.last_event)
    spool_mark.write(replace(mark, pool=pool, restored_from=None))


def _set_aside_unknown() -> None:
    """Move the folders that have no row in the database to where expiry does not delete them."""
    folder = spool.area(SET_ASIDE) / time.strftime("%Y-%m-%d-%H%M%S")
    for area, model in NAMED_BY_ID.items():
        for key in set(spool.numbered(area)).difference(model.objects.values_list("id", flat=True)):
            (folder / area).mkdir(parents=True, exist_ok=True)
            os.rename(spool.area(area) / str(key), folder / area / str(key))
    if folder.exists():
        log.warning("Spooled files that the database does not know are kept in %s.", folder)
