"""Each limit gives one user a refusal that names it, and leaves the others alone."""

import errno
import io
from types import SimpleNamespace

import pytest

from caraway.protocol import Destination
from caraway.transfer import bundles
from console.common import rate_limit
from scheduler.execution import run_files
from scheduler.files import expiry, space, spool
from scheduler.submit import uploads
from tests.support.fake_pool import SLEEPER

KB = 1024


def test_one_user_cannot_queue_past_their_limit(grid, api, api_as, outsider):
    grid.configure("MAX_JOBS_PER_OWNER = 5")
    three = {"description": f"{SLEEPER}queue 3"}
    api.ok("POST", "/submissions", three)
    assert "MAX_JOBS_PER_OWNER" in api.refused(403, "POST", "/submissions", three)
    api_as(outsider).ok("POST", "/submissions", three)
    grid.act("remove", "1.0")
    api.ok("POST", "/submissions", three)


def test_one_users_requests_are_slowed_across_pages_and_rest_and_an_admins_are_not(
    api, api_as, client, owner, outsider, admin, settings, monkeypatch
):
    settings.REQUESTS_PER_MINUTE, clock = 3, SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(rate_limit, "time", clock)
    client.force_login(owner)
    assert client.get("/account/").status_code == client.get("/api/v1/pool").status_code == 200
    api.ok("GET", "/pool")
    answer, page = api("GET", "/pool"), client.get("/account/")
    assert (answer.status_code, answer["Retry-After"], page.status_code) == (429, "20", 429)
    assert "CARAWAY_REQUESTS_PER_MINUTE" in answer.json()["error"]
    assert "Try again in 20 s" in page.text
    api_as(outsider).ok("GET", "/pool")
    for _ in range(5):
        api_as(admin).ok("GET", "/pool")
    clock.monotonic = lambda: 20.0
    api.ok("GET", "/pool")
    api.refused(429, "GET", "/pool")


@pytest.fixture
def small_spool(grid):
    grid.configure("MAX_SPOOL_MB_PER_OWNER = 1")


def put(api, size, name="data", upload=None):
    upload = upload or api.ok("POST", "/uploads")["id"]
    return upload, api("PUT", f"/uploads/{upload}/files/{name}", b"x" * size)


def test_an_upload_past_its_owners_spool_space_is_refused(small_spool, api, api_as, outsider):
    first, _ = put(api, 600 * KB)
    second, answer = put(api, 600 * KB)
    assert answer.status_code == 413
    assert "MAX_SPOOL_MB_PER_OWNER" in answer.json()["error"]
    assert api.ok("GET", f"/uploads/{second}")["files"] == []
    assert put(api, 900 * KB, upload=first)[1].status_code == 200, "a file that is replaced counts once"
    assert put(api_as(outsider), 900 * KB)[1].status_code == 200


@pytest.mark.parametrize("knob", ["MAX_SPOOL_MB_PER_OWNER", "MAX_UPLOAD_MB"])
def test_uploads_that_overlap_cannot_together_pass_a_limit(grid, owner, knob):
    grid.configure(f"{knob} = 3")
    upload, size = uploads.begin(owner), 2000 * KB

    class Overtaken(io.BytesIO):
        def read(self, most=-1):
            if not self.tell():
                uploads.add(uploads.find(owner, upload.id), "quick", io.BytesIO(b"x" * size), size)
            return super().read(most)

    with pytest.raises(spool.TooLarge, match=knob):
        uploads.add(upload, "slow", Overtaken(b"x" * size), size)
    assert uploads.names(upload) == {"quick": size}
    assert space.used_by(owner.id) == size


def send_output(grid, label, size):
    """The error's number, if the server refuses it."""
    item = (bundles.Entry(bundles.Kind.FILE, b"result", size, 0o644), [b"x" * size])
    run = grid.job(label).run
    answer = run_files.outputs(run, io.BytesIO(b"".join(bundles.encode([item]))))
    try:
        list(bundles.decode(io.BytesIO(b"".join(answer))))
    except bundles.FileError as trouble:
        return trouble.errno
    return None


@pytest.fixture
def two_running(small_spool, grid):
    grid.join()
    submissions = [grid.submit().submission for _ in range(2)]
    grid.negotiate()
    return submissions


def test_an_output_past_its_owners_spool_space_is_refused_until_they_make_room(two_running, grid, api, owner):
    files = f"/submissions/{two_running[0].id}/files"
    assert [send_output(grid, "1.0", 600 * KB) for _ in range(2)] == [None, None]
    assert send_output(grid, "2.0", 600 * KB) == errno.EDQUOT
    assert space.used_by(owner.id) == 600 * KB
    api.refused(409, "DELETE", files)
    grid.finish("1.0")
    api.ok("DELETE", files)
    assert not spool.outputs_folder(grid.job("1.0")).exists()
    assert send_output(grid, "2.0", 600 * KB) is None


def test_outputs_that_overlap_cannot_together_pass_the_owners_spool_space(two_running, grid, owner):
    def overtaken():
        assert send_output(grid, "2.0", 600 * KB) is None
        yield b"x" * 600 * KB

    item = (bundles.Entry(bundles.Kind.FILE, b"result", 600 * KB, 0o644), overtaken())
    with pytest.raises(spool.TooLarge), space.keeping_outputs(grid.job("1.0")) as room:
        spool.keep(room.items([item]), Destination(folder=str(spool.outputs_folder(grid.job("1.0")))))
    assert space.used_by(owner.id) == sum(spool.listing(spool.area("outputs")).values()) == 600 * KB


def test_the_account_page_clears_only_what_is_finished(two_running, grid, client, owner):
    send_output(grid, "1.0", 300 * KB)
    send_output(grid, "2.0", 100 * KB)
    grid.finish("1.0")
    client.force_login(owner)
    assert client.post("/account/spool/clear/", follow=True).context["spool_used"] == 100 * KB
    assert spool.listing(spool.area("outputs")).keys() == {f"{two_running[1].id}/2.0/files/result"}


def test_expired_files_no_longer_count(two_running, grid, owner):
    send_output(grid, "1.0", 300 * KB)
    grid.finish("1.0")
    grid.configure("SPOOL_RETENTION_DAYS = 0")
    expiry.expire()
    assert space.used_by(owner.id) == 0
