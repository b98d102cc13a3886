"""Uploads, outputs and the spool, through the routes of users and of agents."""

import io
import time

import pytest
from django.test import Client

from caraway.transfer import bundles
from caraway.transfer.bundles import Entry, Kind, SenderFailed
from scheduler.files import expiry, spool
from scheduler.models import Submission, Token, Upload

DAY = 86400
JOB = "executable = tool\ntransfer_input_files = data\nqueue"
RESULTS = [(Kind.FILE, "plots/one.html", b"<script>"), (Kind.STREAM, "stdout", b"0123456789")]


def bundle(files):
    return b"".join(
        bundles.encode((Entry(kind, name.encode(), len(data)), [data]) for kind, name, data in files)
    )


def call(secret, method, path, body=b""):
    headers = {"Authorization": f"Bearer {secret}"}
    return Client().generic(method, f"/agent/{path}", headers=headers, **{"wsgi.input": io.BytesIO(body)})


def files_in(answer):
    assert answer.status_code == 200
    items = bundles.decode(io.BytesIO(answer.getvalue()))
    return {entry.name: b"".join(pieces) for entry, pieces in items if entry.kind is Kind.FILE}


@pytest.fixture
def upload(api, grid):
    key = api.ok("POST", "/uploads")["id"]
    api.ok("PUT", f"/uploads/{key}/files/tool", b"#!/bin/sh")
    api.ok("PUT", f"/uploads/{key}/files/data", b"1 2 3")
    return key


@pytest.fixture
def running(api, grid, upload):
    """The job, and the agent that has it."""
    agent = grid.join()
    cluster = api.ok("POST", "/submissions", {"description": JOB, "upload": upload})["cluster"]
    grid.negotiate()
    return grid.job(f"{cluster}.0"), agent


@pytest.fixture
def finished(grid, running):
    job, agent = running
    files_in(call(agent.secret, "POST", f"runs/{job.run_id}/outputs", bundle(RESULTS)))
    grid.finish(job.label)
    return f"/jobs/{job.label}"


def test_a_run_is_given_the_files_that_were_uploaded(running):
    job, agent = running
    given = files_in(call(agent.secret, "POST", f"runs/{job.run_id}/inputs", b"[]"))
    assert given == {"data": b"1 2 3", "tool": b"#!/bin/sh"}


@pytest.mark.parametrize(("removed", "names"), [(True, ["plots/one.html", "stdout"]), (False, ["stdout"])])
def test_an_earlier_runs_files_are_replaced_only_by_a_run_that_finishes(api, running, removed, names):
    job, agent = running
    outputs = f"runs/{job.run_id}/outputs"
    files_in(call(agent.secret, "POST", outputs, bundle(RESULTS)))
    if removed:
        api.ok("POST", f"/jobs/{job.label}/remove")
    files_in(call(agent.secret, "POST", outputs, bundle([(Kind.STREAM, "stdout", b"begun")])))
    assert [file["name"] for file in api.ok("GET", f"/jobs/{job.label}/files")["files"]] == names


def test_outputs_are_listed_and_downloaded_but_never_shown_as_a_page(api, finished):
    assert {"name": "plots/one.html", "size": 8} in api.ok("GET", f"{finished}/files")["files"]
    answer = api("GET", f"{finished}/files/plots/one.html")
    assert (answer.getvalue(), answer["Content-Type"]) == (b"<script>", "application/octet-stream")
    assert answer["Content-Disposition"].startswith("attachment")


@pytest.mark.parametrize(("query", "headers", "status", "data"), [
    ("", {}, 200, b"0123456789"),
    ("?offset=-3", {}, 200, b"789"),
    ("?offset=2&length=2", {}, 200, b"23"),
    ("", {"Range": "bytes=4-5"}, 206, b"45"),
    ("", {"Range": "bytes=-2"}, 206, b"89"),
])  # fmt: skip
def test_output_is_read_by_range(api, finished, query, headers, status, data):
    answer = api("GET", f"{finished}/output/stdout{query}", **headers)
    assert (answer.status_code, answer.getvalue(), answer["X-Size"]) == (status, data, "10")


def test_a_range_past_the_end_is_answered_with_the_size(api, finished):
    answer = api("GET", f"{finished}/output/stdout", Range="bytes=10-")
    assert (answer.status_code, answer["Content-Range"]) == (416, "bytes */10")


@pytest.mark.parametrize("path", ["output/stdout", "files", "files/plots/one.html", "bundle"])
def test_another_user_cannot_read_a_jobs_files(api_as, outsider, finished, path):
    assert api_as(outsider)("GET", f"{finished}/{path}").status_code == 403


def test_another_user_cannot_see_change_or_submit_an_upload(api_as, outsider, upload):
    api = api_as(outsider)
    api.refused(404, "GET", f"/uploads/{upload}")
    api.refused(404, "PUT", f"/uploads/{upload}/files/data", b"x")
    api.refused(404, "POST", "/submissions", {"description": JOB, "upload": upload})


@pytest.mark.parametrize("name", ["../1/data", "a/%2E%2E/%2E%2E/x", "a//b", "a%00b", "x" * 300])
def test_an_uploads_name_cannot_lead_out_of_its_folder(api, upload, spool_folder, name):
    api.refused(400, "PUT", f"/uploads/{upload}/files/{name}", b"x")
    assert list(spool.listing(spool_folder)) == [f"uploads/{upload}/data", f"uploads/{upload}/tool"]


def test_a_downloads_name_cannot_lead_out_of_the_jobs_files(api, finished, upload):
    api.refused(404, "GET", f"{finished}/files/../../../../uploads/{upload}/data")


def test_an_upload_past_the_limit_is_refused_and_the_old_file_stays(api, grid, upload):
    grid.configure("MAX_UPLOAD_MB = 1")
    assert "MAX_UPLOAD_MB" in api.refused(413, "PUT", f"/uploads/{upload}/files/data", b"x" * 2**20)
    assert api.ok("GET", f"/uploads/{upload}")["files"][0] == {"name": "data", "size": 5}


def test_a_full_spool_refuses_uploads_and_outputs_and_says_so(api, grid, running):
    job, agent = running
    grid.configure("RESERVED_SPOOL_MB = 1000000000")
    key = api.ok("POST", "/uploads")["id"]
    assert "no room" in api.refused(507, "PUT", f"/uploads/{key}/files/data", b"x")
    with pytest.raises(SenderFailed, match="no room"):
        files_in(call(agent.secret, "POST", f"runs/{job.run_id}/outputs", bundle(RESULTS)))


def test_outputs_that_were_cut_short_are_not_kept(api, running):
    job, agent = running
    answer = call(agent.secret, "POST", f"runs/{job.run_id}/outputs", bundle(RESULTS)[:-20])
    assert answer.status_code == 408
    assert api.ok("GET", f"/jobs/{job.label}/files") == {"files": []}


RUN_ROUTES = [("POST", "inputs"), ("POST", "outputs"), ("POST", "work"), ("GET", "earlier-work")]
RUN_ROUTES += [("POST", "undelivered"), ("POST", "redelivery")]


@pytest.mark.parametrize(("method", "route"), [*RUN_ROUTES, ("GET", "requests/1")])
def test_only_the_agent_that_has_a_run_reaches_its_files_and_only_while_it_lasts(
    grid, admin, running, method, route
):
    job, agent = running
    path, admins = f"runs/{job.run_id}/{route}", Token.objects.issue(user=admin, name="test")[1]
    statuses = [call(secret, method, path).status_code for secret in (grid.join("node2").secret, admins, "x")]
    grid.finish(job.label)
    assert [*statuses, call(agent.secret, method, path).status_code] == [410, 403, 401, 410]


def test_only_the_access_point_reaches_the_outputs_that_it_is_to_land(grid):
    door, far = grid.join("door", cpus=0, is_access_point=True), grid.join("far")
    text = "executable = /bin/true\ninitialdir = /tmp\nshould_transfer_files = YES\nqueue"
    job = f"{grid.submit(text, access_point=door.machine).cluster.id}.0"
    grid.negotiate()
    sent = call(far.secret, "POST", f"runs/{grid.job(job).run_id}/outputs", bundle(RESULTS))
    agent_request = f"requests/{sent['Location'].rpartition('/')[2]}"
    assert call(far.secret, "GET", f"{agent_request}/bundle").status_code == 410
    assert call(far.secret, "POST", f"{agent_request}/answer", b"{}\n").status_code == 410
    assert files_in(call(door.secret, "GET", f"{agent_request}/bundle")) == {"plots/one.html": b"<script>"}


def test_spooled_files_expire_after_the_time_that_the_admin_sets(api, grid, finished, spool_folder):
    Submission.objects.update(finished_at=time.time() - 3 * DAY)
    expiry.expire()
    assert len(spool.listing(spool_folder)) == 4
    grid.configure("SPOOL_RETENTION_DAYS = 2")
    expiry.expire()
    assert spool.listing(spool_folder) == {}
    assert "expired" in api("GET", f"{finished}/output/stdout")["X-Note"]
    assert "expired" in api.refused(404, "GET", f"{finished}/bundle")


def test_an_unused_upload_expires_but_not_one_whose_jobs_have_yet_to_end(api, running, upload, spool_folder):
    api.ok("PUT", f"/uploads/{api.ok('POST', '/uploads')['id']}/files/unused", b"x")
    Upload.objects.update(created_at=time.time() - 100 * DAY)
    expiry.expire()
    assert list(spool.listing(spool_folder)) == [f"uploads/{upload}/data", f"uploads/{upload}/tool"]
