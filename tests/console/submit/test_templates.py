"""A template and the files that it keeps."""

import io
import shutil

import pytest
from django.db import connection

from scheduler.files import expiry, space, spool
from scheduler.models import SubmitTemplate, Upload
from scheduler.submit import uploads


def upload_of(owner, name, size=3):
    uploads.add(upload := uploads.begin(owner), name, io.BytesIO(bytes(size)), size)
    return upload.id


def save(client, **fields):
    return client.post("/submit/templates/", {"template_name": "daily", "command": "./run.sh", **fields})


def kept(api):
    template = api.ok("GET", f"/templates/{SubmitTemplate.objects.get().id}")
    return template["fields"]["command"], list(template["files"])


@pytest.fixture(autouse=True)
def template(grid, ada, owner):
    assert "with 1 file" in save(ada, upload=upload_of(owner, "run.sh")).text
    return SubmitTemplate.objects.get()


def test_its_files_outlast_expiry_and_making_room_and_serve_many_submissions(api, ada, owner, template):
    Upload.objects.update(created_at=0)
    expiry.expire()
    expiry.discard_finished(owner)
    assert space.used_by(owner.id) == 3
    assert "Template daily" in ada.get("/account/").text
    for _ in range(2):
        upload = api.ok("POST", f"/templates/{template.id}/uploads")["id"]
        job = {"description": "executable = run.sh\nqueue", "upload": upload}
        assert api.ok("POST", "/previews", job)["unchecked"] == []
        api.ok("POST", "/submissions", job)
    assert kept(api) == ("./run.sh", ["run.sh"])


def test_its_files_cannot_be_changed_or_taken_as_an_upload(api, template):
    api.refused(404, "DELETE", f"/uploads/{Upload.objects.get(template=template).id}/files/run.sh")


def test_the_page_replaces_it_only_when_told_to(ada, api, owner):
    fields = {"command": "./new.sh", "upload": upload_of(owner, "new.sh")}
    assert "Replace the template daily?" in save(ada, **fields).text
    assert kept(api) == ("./run.sh", ["run.sh"])
    save(ada, replace="yes", **fields)
    assert kept(api) == ("./new.sh", ["new.sh"])


def test_rest_replaces_its_files_only_with_an_upload(api):
    body = {"name": "daily", "fields": {"command": "true"}}
    assert api.ok("POST", "/templates", body)["files"] == {"run.sh": 3}
    assert api.ok("POST", "/templates", body | {"upload": api.ok("POST", "/uploads")["id"]})["files"] == {}


def test_files_past_the_owners_limit_are_refused_and_leave_it_as_it_was(grid, ada, api, owner):
    grid.configure("MAX_SPOOL_MB_PER_OWNER = 1")
    answer = save(ada, replace="yes", command="true", upload=upload_of(owner, "large", 600_000))
    assert "MAX_SPOOL_MB_PER_OWNER" in answer.text
    assert kept(api) == ("./run.sh", ["run.sh"])


@pytest.mark.parametrize("action", ["delete", "replace"])
def test_its_files_are_freed_without_holding_up_other_writers(ada, template, monkeypatch, action):
    folder = spool.upload_folder(Upload.objects.get(template=template).id)
    outside = len(connection.atomic_blocks)
    depths = []
    rmtree = shutil.rmtree

    def remove(path, **options):
        depths.append(len(connection.atomic_blocks))
        rmtree(path, **options)

    monkeypatch.setattr(shutil, "rmtree", remove)
    if action == "delete":
        ada.post(f"/submit/templates/{template.id}/delete/")
    else:
        save(ada, replace="yes")
    assert (folder.exists(), Upload.objects.count(), depths) == (False, 1, [outside])
