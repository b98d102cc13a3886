"""How long the spool keeps a submission's files, and how their owner frees the space."""

import errno
import io
import re
import time
import zipfile
from datetime import UTC, datetime
from importlib import import_module
from unittest.mock import Mock

import pytest
from django.apps import apps
from django.db import OperationalError

from caraway.transfer.bundles import Entry, Kind
from scheduler.execution import run_files
from scheduler.execution.run_spec import run_specs
from scheduler.files import expiry, space
from scheduler.files.plans import FilePlan
from scheduler.jobs.run_details import with_details
from scheduler.maintenance import retention
from scheduler.models import Job, KeptOutputs, Run, Submission
from scheduler.negotiation.cycle import run_cycle
from tests.support.fake_pool import SLEEPER

DAY = 86400


@pytest.fixture
def finish(grid, settings, tmp_path):
    """finish(size) runs a job that leaves plots/a.png of that size, and returns its submission."""
    settings.MEDIA_ROOT = tmp_path
    grid.join()

    def run(size=5):
        receipt = grid.submit()
        grid.negotiate()
        job = grid.job(f"{receipt.cluster.id}.0")
        plot = Entry(Kind.FILE, b"plots/a.png", size), [b"x" * size]
        run_files.keep_outputs(FilePlan(job), [plot, (Entry(Kind.STREAM, b"stdout", 2), [b"ok"])])
        grid.finish(job.label)
        return receipt.submission

    return run


@pytest.fixture
def ada(client, owner):
    client.force_login(owner)
    return client


def test_outputs_are_kept_however_old_they_are(finish, api, ada):
    finish()
    Submission.objects.update(finished_at=time.time() - 4000 * DAY)
    expiry.expire()
    assert api("GET", "/jobs/1.0/files/plots/a.png").getvalue() == b"xxxxx"
    assert api("GET", "/jobs/1.0/bundle").status_code == 200
    assert api.ok("GET", "/submissions/1")["files_expire_at"] is None
    assert "kept until they are deleted" in ada.get("/submissions/1/").text


def test_outputs_can_be_downloaded_after_their_jobs_are_pruned_from_history(finish, grid, api, ada):
    finish()
    grid.configure("HISTORY_RETENTION_DAYS = 1")
    run_cycle()
    assert "stay in history until" in ada.get("/submissions/1/").text
    retention.prune(time.time() + 2 * DAY)
    expiry.expire()
    assert not Job.objects.exists()
    assert "Download outputs" in ada.get("/submissions/1/").text
    archive = zipfile.ZipFile(io.BytesIO(api("GET", "/submissions/1/outputs.zip").getvalue()))
    assert {name: archive.read(name) for name in archive.namelist()} == {
        "1.0/plots/a.png": b"xxxxx",
        "1.0/stdout": b"ok",
    }


def test_whatever_expires_shows_its_date(finish, grid, api, ada):
    finish()
    grid.configure("SPOOL_RETENTION_DAYS = 30")
    due = api.ok("GET", "/submissions/1")["files_expire_at"]
    assert due == Submission.objects.get().finished_at + 30 * DAY
    for address in ("/submissions/1/", "/jobs/1.0/files/", "/account/"):
        assert f"{datetime.fromtimestamp(due, UTC):%Y-%m-%d}" in ada.get(address).text, address
    upload = api.ok("POST", "/uploads")
    api.ok("PUT", f"/uploads/{upload['id']}/files/data", b"1")
    assert f"{datetime.fromtimestamp(upload['expires_at'], UTC):%Y-%m-%d}" in ada.get("/account/").text


def test_expired_files_stay_gone_when_the_admin_keeps_files_for_longer(finish, grid, api):
    finish()
    grid.configure("SPOOL_RETENTION_DAYS = 0")
    expiry.expire()
    grid.configure("SPOOL_RETENTION_DAYS =")
    assert "deleted" in api.refused(404, "GET", "/jobs/1.0/bundle")


def test_files_that_an_earlier_release_expired_are_known_to_be_gone(finish):
    expired, kept = finish(), finish()
    Submission.objects.update(finished_at=time.time() - 15 * DAY)
    KeptOutputs.objects.filter(submission=expired).delete()
    import_module("scheduler.migrations.0019_mark_expired_files").mark_them(apps, None)
    assert dict(Submission.objects.values_list("id", "files_deleted")) == {expired.id: True, kept.id: False}


def test_the_account_page_lists_the_largest_first_and_deletes_one_submissions_files(finish, ada, owner):
    finish(100)
    finish(900)
    first, second = re.findall(r'hx-post="(/submissions/\d+/files/delete/)"', ada.get("/account/").text)
    assert (first, second) == ("/submissions/2/files/delete/", "/submissions/1/files/delete/")
    ada.post(first)
    assert space.used_by(owner.id) == 102
    assert "deleted from the spool" in ada.get("/jobs/2.0/files/").text


def test_making_room_spares_a_submission_that_ended_after_the_page_was_shown(finish, ada, owner):
    finish(100)
    (counted_at,) = re.findall(r'name="counted_at" value="([\d.]+)"', ada.get("/account/").text)
    finish(900)
    ada.post("/account/spool/clear/", {"counted_at": counted_at})
    assert space.used_by(owner.id) == 902


def test_one_who_submits_is_told_before_their_room_is_full(finish, grid, api):
    grid.configure("MAX_SPOOL_MB_PER_OWNER = 1")
    finish(2**20 * 9 // 10)
    (warning,) = api.ok("POST", "/submissions", {"description": f"{SLEEPER}queue"})["warnings"]
    assert "90% of your room" in warning


def test_a_job_is_not_run_while_its_outputs_might_not_fit(finish, grid, outsider):
    grid.configure("MAX_SPOOL_MB_PER_OWNER = 1")
    full = finish(2**20 * 9 // 10)
    grid.submit()
    grid.submit(by=outsider)
    run_cycle()
    own, others = run_specs(with_details(list(Run.objects.unended().order_by("job"))))
    assert (own.executable, own.failure.code, own.failure.subcode) == ("", 12, errno.EDQUOT)
    assert "90% of their room" in own.failure.reason and others.failure is None
    expiry.discard_submission(grid.owner, Submission.objects.get(id=full.id))
    assert [spec.failure for spec in run_specs(with_details(list(Run.objects.unended())))] == [None, None]


def test_a_database_that_fails_as_the_room_is_checked_holds_no_job(finish, grid, monkeypatch):
    grid.submit()
    run_cycle()
    monkeypatch.setattr(space, "used_by", Mock(side_effect=OperationalError("the connection is closed")))
    with pytest.raises(OperationalError):
        run_specs(with_details(list(Run.objects.unended())))
