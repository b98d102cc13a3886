"""A database and a spool that do not belong together."""

import os
import shutil

import pytest
from msgspec.structs import replace

from scheduler import standby
from scheduler.config import identity
from scheduler.files import expiry, spool, spool_mark
from scheduler.maintenance import spool_check
from scheduler.models import PoolState, Upload
from scheduler.submit import uploads


def leave_output(submission):
    folder = spool.area("outputs") / f"{submission}/{submission}.0"
    folder.mkdir(parents=True)
    (folder / "stdout").write_text("a result")


def test_every_copy_of_a_database_with_no_identity_gets_the_same(grid):
    first = identity.pool_id()
    PoolState.objects.update(identity="")
    assert identity.pool_id() == first != ""


def test_a_spool_with_no_mark_is_taken_whole_by_a_database_with_no_identity(grid):
    leave_output(grid.submit().submission.id)
    spool_check.pair()
    assert spool_mark.read().pool == identity.pool_id()
    assert [*spool.listing(spool.area("outputs"))] == ["1/1.0/stdout"] and not standby.reason()


def test_a_spool_with_no_mark_is_refused_by_an_empty_database(transactional_db):
    leave_output(1)
    with pytest.raises(spool_check.Mismatch, match="the database is empty"):
        spool_check.pair()


def test_a_spool_with_no_mark_is_refused_by_a_database_that_has_had_another(grid):
    leave_output(grid.submit().submission.id)
    identity.pool_id()
    with pytest.raises(spool_check.Uncertain, match="does not say"):
        spool_check.pair()


def test_another_pools_spool_is_refused_for_certain(grid):
    spool_mark.write(spool_mark.SpoolMark(pool="another"))
    with pytest.raises(spool_check.Mismatch, match="and not of another") as refusal:
        spool_check.recheck(records_progress=True)
    assert not isinstance(refusal.value, spool_check.Uncertain)


def test_two_writers_of_the_mark_with_one_pid_do_not_spoil_it(grid, monkeypatch):
    """The web processes of two containers may have the same pid, and both note the database's progress."""

    def overtaken(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        spool_mark.write(spool_mark.SpoolMark(pool="ours", last_event=1000))

    fsync = os.fsync
    monkeypatch.setattr(os, "fsync", overtaken)
    spool_mark.write(spool_mark.SpoolMark(pool="ours", last_event=999))
    assert spool_mark.read().last_event == 999


def test_a_spool_whose_disk_is_not_mounted_is_refused(grid):
    Upload.objects.filter(id=uploads.begin(grid.owner).id).update(size=1)
    with pytest.raises(spool_check.Mismatch, match="Mount its disk"):
        spool_check.pair()
    assert spool_mark.read() is None


@pytest.mark.parametrize("later", ["event", "folder"])
def test_an_older_database_is_refused_until_an_admin_accepts_it(grid, later):
    spool_check.pair()
    grid.submit()
    spool_check.recheck(records_progress=True)
    if later == "event":
        mark = spool_mark.read()
        spool_mark.write(replace(mark, last_event=mark.last_event + 1))
    leave_output(2 if later == "folder" else 1)
    with pytest.raises(spool_check.Uncertain, match="older copy"):
        spool_check.verify()

    spool_check.accept()
    spool_check.verify()
    expiry.expire()
    assert [path.read_text() for path in spool.area("").rglob("stdout")] == ["a result"]
    assert standby.reason() and grid.submit().submission.id > 2


@pytest.mark.parametrize(("carry", "is_a_copy"), [(shutil.copytree, True), (shutil.move, False)])
def test_a_copied_home_is_a_copy_and_a_moved_one_is_not(grid, settings, tmp_path, carry, is_a_copy):
    spool_check.pair()
    spool_check.detect_copy()
    settings.MEDIA_ROOT = carry(settings.MEDIA_ROOT, tmp_path / "elsewhere")
    spool_check.detect_copy()
    assert bool(standby.reason()) == is_a_copy
