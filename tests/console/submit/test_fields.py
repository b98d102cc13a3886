"""Each tab applies the fields that it shows and no others, and shows only what the user can use."""

import io
import re

import pytest

from scheduler.accounts import keys
from scheduler.models import AccountingGroup, Submission, Upload
from scheduler.submit import uploads

START = {"start": "2099-01-01T00:00"}
START_SECONDS = 4070908800
FILE = "executable = /bin/true\n{}\nqueue\nqueue"


@pytest.fixture(autouse=True)
def in_utc(owner):
    owner.time_zone = "UTC"
    owner.save()


@pytest.mark.parametrize("line", ["", f"deferral_time = {START_SECONDS}"])
def test_a_start_time_applies_to_every_job_of_a_submit_file(ada, grid, line):
    fields = {"mode": "file", "text": FILE.format(line), **START}
    assert "will not start before" in ada.post("/submit/preview/", fields).text
    ada.post("/submit/queue/", fields)
    assert [grid.value(label, "DeferralTime") for label in ("1.0", "1.1")] == [START_SECONDS] * 2


def test_a_changed_start_time_is_not_taken_for_a_double_click(ada, grid):
    for start in ("", START["start"]):
        ada.post("/submit/queue/", {"mode": "file", "text": FILE.format(""), "nonce": "n", "start": start})
    assert Submission.objects.count() == 2


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("start", {"mode": "file", "text": FILE.format("deferral_time = 5"), **START}),
        ("start", {"mode": "file", "text": FILE.format("cron_minute = 5"), **START}),
        ("start", {"mode": "file", "text": FILE.format(""), "start": "2001-01-01T00:00"}),
        ("start", {"mode": "file", "text": FILE.format(""), "start": "soon"}),
        ("start", {"command": "/bin/true", "pool": "campus", **START}),
        ("directory", {"command": "/bin/true", "pool": "campus", "directory": "/srv"}),
    ],
)
def test_a_field_that_cannot_be_applied_is_refused(ada, grid, field, fields):
    answer = ada.post("/submit/queue/", fields)
    assert (answer.status_code, f'data-field="{field}"' in answer.text) == (400, True)


def test_the_ec2_tab_leaves_the_other_tabs_files_and_fields_alone(ada, grid, owner):
    keys.save_ec2(owner, "DUMMYKEYID", "dummy-secret")
    grid.configure("GRID_ALLOWED_HOSTS = 127.0.0.1")
    uploads.add(upload := uploads.begin(owner), "data", io.BytesIO(b"1"), 1)
    hidden = {"upload": upload.id, "pool": "campus", "cpus": "many", "beside": "9.9", **START}
    shown = {"mode": "ec2", "ec2_ami_id": "ami-1", "ec2_region": "http://127.0.0.1:1/"}
    assert ada.post("/submit/queue/", hidden | shown).status_code == 200
    assert Upload.objects.unused().exists()


def offered(client, address="/submit/"):
    page = client.get(address).text
    return set(re.findall(r'name="(gpus|group|limits|pool|ec2_ami_id)"', page))


def test_a_field_is_offered_once_it_is_of_use(ada, grid, owner):
    grid.join()
    assert offered(ada, "/submit/?pool=all") == set()
    keys.save_ec2(owner, "DUMMYKEYID", "dummy-secret")
    grid.configure("MACHINE_RESOURCE_GPUs = 1\nSOLVER_LIMIT = 1")
    grid.join("with-a-gpu")
    assert offered(ada) == {"ec2_ami_id", "gpus", "limits"}


def test_what_a_template_holds_is_shown_even_where_it_cannot_be_used(ada, grid, api):
    fields = {"mode": "ec2", "gpus": "1", "group": "ice", "limits": "solver", "pool": "campus"}
    saved = api.ok("POST", "/templates", {"name": "old", "fields": fields})
    assert offered(ada, f"/submit/?template={saved['id']}") == {
        "ec2_ami_id",
        "gpus",
        "group",
        "limits",
        "pool",
    }


def test_a_members_only_group_and_its_subgroups_are_offered_to_members(ada, grid, owner):
    closed = AccountingGroup.objects.create(name="ice", restricted=True)
    AccountingGroup.objects.create(name="ice.core", parent=closed)
    AccountingGroup.objects.create(name="iceland")
    assert ada.get("/submit/").context["groups"] == ["iceland"]
    closed.members.add(owner)
    assert set(ada.get("/submit/").context["groups"]) == {"ice", "ice.core", "iceland"}


def test_an_environment_file_is_looked_for_and_its_programs_are_not(ada, grid):
    fields = {"command": "pytest", "environment": "requirements.txt"}
    preview = ada.post("/submit/preview/", fields).text
    assert "requirements.txt&#x27; is not among the uploaded files" in preview
    assert "Not checked: pytest" in preview
    ada.post("/submit/queue/", fields)
    assert grid.value("1.0", "EnvironmentFile") == "requirements.txt"


def test_an_image_is_in_a_registry_or_uploaded_and_is_not_an_input(ada, grid, owner):
    assert "begin with docker://" in ada.post("/submit/preview/", {"command": "id", "image": "debian"}).text
    fields = {"command": "/app/run", "image": "a.sif", "upload": upload_of(owner, {"a.sif": "image"})}
    assert "Not checked: what is in the image" in ada.post("/submit/preview/", fields).text
    ada.post("/submit/queue/", fields)
    assert [grid.value("1.0", name) for name in ("ContainerImage", "TransferInput")] == ["a.sif", None]


def upload_of(owner, files):
    upload = uploads.begin(owner)
    for name, text in files.items():
        uploads.add(upload, name, io.BytesIO(text.encode()), len(text))
    return upload.id


def test_uploaded_files_keep_their_folders(ada, grid, owner):
    agent = grid.join()
    ada.post("/submit/queue/", {"command": "cat a/x b/x", "upload": upload_of(owner, {"a/x": "", "b/x": ""})})
    grid.negotiate()
    [spec] = agent.runs.values()
    assert [source.name for source in spec.transfer.inputs] == ["a/x", "b/x"]


def test_what_an_uploaded_environment_file_names_goes_with_it(ada, grid, owner):
    files = {"requirements.txt": "-r more/base.txt", "more/base.txt": "-f ../wheels", "wheels/a.whl": ""}
    fields = {"mode": "file", "text": FILE.format("environment_file = requirements.txt")}
    ada.post("/submit/queue/", fields | {"upload": upload_of(owner, files)})
    assert grid.value("1.0", "EnvironmentInputs") == "more/base.txt,wheels"


@pytest.mark.parametrize("name", ["base.txt", "..", "../" * 20 + "etc/passwd"])
def test_an_uploaded_environment_file_can_name_only_uploaded_files(ada, grid, owner, name):
    upload = upload_of(owner, {"r.txt": f"-r {name}"})
    answer = ada.post("/submit/queue/", {"command": "pytest", "environment": "r.txt", "upload": upload})
    assert answer.status_code == 400
    assert "line 1 of r.txt: There is no file or folder" in answer.text
    assert "spool" not in answer.text
