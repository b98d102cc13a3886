"""What the simple form, and "Submit again", make of what was typed."""

import html
import io
import re

import pytest

from caraway.language.submit import LocalSide, parse
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, Submission
from scheduler.submit import clusters, uploads
from scheduler.submit.previews import words_of
from scheduler.submit.resubmission import text_for_cluster
from tests.support.commands import populate


def commands():
    return [words_of(JobAd(job)) for job in Job.objects.order_by("id")]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"command": "/bin/echo 'a b' \"it's\" ''"}, [["/bin/echo", "a b", "it's", ""]]),
        ({"command": "/bin/echo $(Process)", "count": 2}, [["/bin/echo", "0"], ["/bin/echo", "1"]]),
        (
            {"command": "/bin/echo", "values": "a, 'b'\r\n\r\n# $(x)\r\n"},
            [["/bin/echo", "a, 'b'"], ["/bin/echo", "# $(x)"]],
        ),
        ({"command": "wc $(Item) > out", "values": "x; y"}, [["/bin/sh", "-c", "wc 'x; y' > out"]]),
        (
            {"command": "/bin/sim $(Process)", "values": "a\nb"},
            [["/bin/sim", "0", "a"], ["/bin/sim", "1", "b"]],
        ),
        ({"command": "/bin/true", "ec2_tags": "x" * 20_000}, [["/bin/true"]]),
    ],
    ids=[
        "quotes group words",
        "jobs are numbered",
        "a value is one word",
        "a value is not shell code",
        "a numbered job still gets its value",
        "a hidden field does not count",
    ],
)
def test_the_form_queues_the_command_that_was_typed(ada, grid, fields, expected):
    assert ada.post("/submit/queue/", fields).status_code == 200
    assert commands() == expected


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("command", "/bin/echo 'open"),
        ("requirements", "a &&"),
        ("memory", "2 +"),
        ("start", "2001-01-01T00:00"),
    ],
)
def test_a_fault_names_its_field_and_queues_nothing(ada, grid, field, text):
    answer = ada.post("/submit/queue/", {"command": "/bin/true", field: text})
    assert answer.status_code == 400
    assert f'data-field="{field}"' in answer.text
    assert not Submission.objects.exists()


def test_the_form_names_a_group_and_limits(ada, grid):
    ada.post("/submit/queue/", {"command": "/bin/true", "group": "ice", "limits": "Solver:2"})
    ad = JobAd(Job.objects.get())
    assert (ad["accountinggroup"], ad["concurrencylimits"]) == ('"ice.ada"', '"solver:2"')
    about = re.search(r'<section id="about".*?</section>', ada.get("/jobs/1.0/").text, re.S)[0]
    assert ">ice<" in about
    assert ">solver:2<" in about


def test_another_users_outputs_and_failed_jobs_are_refused(ada, client_of, outsider, grid):
    stranger = client_of(outsider)
    ada.post("/submit/queue/", {"command": "/bin/true"})
    job = Job.objects.get()
    for address in (
        f"/api/v1/submissions/{job.submission_id}/outputs.zip",
        f"/submit/?from={job.label}&failed",
    ):
        assert stranger.get(address).status_code == 403


def test_a_shell_command_is_shown_as_it_was_typed(ada, grid):
    ada.post("/submit/queue/", {"command": "echo 'a b' | wc"})
    assert ">echo 'a b' | wc</code>" in html.unescape(ada.get("/jobs/").text)
    assert Submission.objects.get().name == "echo 'a b' | wc"


def test_only_one_who_controls_a_job_may_submit_beside_it(client_of, outsider, grid):
    grid.submit()
    fields = {"mode": "file", "text": "executable = /bin/true\nqueue", "beside": "1.0"}
    assert client_of(outsider).post("/submit/queue/", fields).status_code == 400
    assert Submission.objects.count() == 1


def test_a_long_list_of_uploads_is_counted(ada, grid, owner):
    upload = uploads.begin(owner)
    for name in "abcdef":
        uploads.add(upload, name, io.BytesIO(b"12"), 2)
    assert "6 files, 12 B in all" in ada.get("/submit/files/", {"upload": upload.id}).text


def test_the_same_form_sent_twice_is_queued_once(ada, grid):
    first, second = (ada.post("/submit/queue/", {"command": "/bin/true", "nonce": "n"}) for _ in range(2))
    assert first["HX-Redirect"] == second["HX-Redirect"]
    assert Submission.objects.count() == 1


def test_submitting_again_makes_that_one_job_as_it_was_edited(ada, grid):
    grid.submit("executable = /bin/echo\narguments = \"'a b' $(Process)\"\n+Size = 4\nqueue 3")
    grid.join()
    grid.act("edit", "1.2", attributes={"RequestMemory": "900"})
    page = ada.get("/submit/?from=1.2").text
    text = html.unescape(re.search(r'<textarea name="text"[^>]*>(.*?)</textarea>', page, re.S)[1])
    assert "arguments = \"'a b' 2\"" in text
    assert "warning" not in ada.post("/submit/preview/", {"mode": "file", "text": text}).text
    ada.post("/submit/queue/", {"mode": "file", "text": text})
    assert commands()[3:] == [["/bin/echo", "a b", "2"]]
    assert (grid.value("2.0", "RequestMemory"), grid.value("2.0", "Size")) == (900, 4)


def test_a_local_job_is_local_again(ada, grid):
    here = grid.join(is_access_point=True).machine
    grid.submit("universe = local\nexecutable = /bin/true\nqueue 2", access_point=here)
    assert "universe = local" in ada.get("/submit/?from=1.1").text


def test_the_whole_file_is_submitted_again_in_its_own_folder_and_not_the_jobs(ada, grid, owner):
    here = grid.join(is_access_point=True).machine
    text = "executable = run.sh\ninitialdir = north\nqueue"
    clusters.submit(owner, parse(text)._replace(directory="/home/ada"), access_point=here, source=text)
    assert "<code>/home/ada</code>" in ada.get("/submit/?from=1.0&whole").text
    ada.post("/submit/queue/", {"mode": "file", "text": text, "beside": "1.0"})
    assert (grid.value("2.0", "Cmd"), grid.value("2.0", "Iwd")) == ("/home/ada/run.sh", "/home/ada/north")


def test_a_working_directory_that_uploads_would_override_is_refused(ada, grid, owner):
    uploads.add(upload := uploads.begin(owner), "data", io.BytesIO(b"12"), 2)
    answer = ada.post("/submit/queue/", {"command": "/bin/ls", "directory": "/srv", "upload": upload.id})
    assert (answer.status_code, 'data-field="directory"' in answer.text) == (400, True)


def test_a_file_that_needs_condor_submit_comes_back_as_its_jobs_with_their_log(ada, grid, owner, tmp_path):
    here = grid.join(is_access_point=True).machine
    populate(tmp_path, {"a.in": "", "b.in": ""})
    text = "executable = /bin/cat\narguments = $(name)\nlog = all.log\nqueue name matching *.in"
    clusters.submit(owner, parse(text, local=LocalSide(str(tmp_path), {})), access_point=here, source=text)
    page = ada.get("/submit/?from=1.0&whole").text
    again = html.unescape(re.search(r'<textarea name="text"[^>]*>(.*?)</textarea>', page, re.S)[1])
    ada.post("/submit/queue/", {"mode": "file", "text": again, "beside": "1.0"})
    assert commands() == [["/bin/cat", "a.in"], ["/bin/cat", "b.in"]] * 2
    assert grid.value("2.1", "UserLog") == f"{tmp_path}/all.log"


@pytest.mark.parametrize("rest", [
    "getenv = true\nqueue",
    "output = out.$(Cluster)\nqueue matching *.in",
    "hold = true\nqueue matching *.in",
])  # fmt: skip
def test_a_file_is_not_spelt_out_where_that_would_change_its_meaning(grid, owner, tmp_path, rest):
    here, text = grid.join(is_access_point=True).machine, f"executable = /bin/true\n{rest}"
    populate(tmp_path, {"a.in": ""})
    description = parse(text, local=LocalSide(str(tmp_path), {}))
    receipt = clusters.submit(owner, description, access_point=here, source=text)
    assert text_for_cluster(receipt.cluster) == text
