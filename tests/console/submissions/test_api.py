import io

import pytest

from caraway.language.submit import LocalSide, parse
from scheduler.models import Job
from scheduler.submit import uploads
from tests.support.fake_pool import SLEEPER

THREE = {"name": "aaa", "description": f"{SLEEPER}queue 3"}
NONE = dict.fromkeys(("idle", "running", "suspended", "held", "completed", "removed"), 0)


def test_a_submission_follows_its_jobs(grid, api):
    answer = api("POST", "/submissions", THREE)
    made = answer.json()
    assert (answer.status_code, made["name"], made["cluster"], made["count"]) == (201, "aaa", 1, 3)
    grid.act("hold", "1.1")
    assert api.ok("GET", f"/submissions/{made['id']}")["totals"] == NONE | {"idle": 2, "held": 1}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("request_memory = 2 +", "request_memory"),
        ("include : /etc/passwd", "include"),
        ("x = $ENV(HOME)", "$ENV"),
    ],
)
def test_a_fault_is_given_with_its_line_and_nothing_is_queued(grid, api, line, cause):
    answer = api("POST", "/submissions", {"description": f"{SLEEPER}{line}\n+X = $(x:1)\nqueue"})
    assert (answer.status_code, answer.json()["line"]) == (400, 3)
    assert cause in answer.json()["error"]
    assert not Job.objects.exists()


def test_a_retry_with_the_same_key_queues_no_more(grid, api, api_as, outsider):
    key = {"Idempotency-Key": "nightly-7"}
    first, again = (api.ok("POST", "/submissions", THREE, **key) for _ in range(2))
    assert (again["id"], first["repeated"], again["repeated"]) == (first["id"], False, True)
    assert api_as(outsider).ok("POST", "/submissions", THREE, **key)["id"] != first["id"]
    assert Job.objects.count() == 6


@pytest.mark.parametrize("change", [{"description": f"{SLEEPER}queue"}, {"name": "other"}, {"spool": True}])
def test_a_key_that_was_used_for_other_jobs_is_refused(grid, api, change):
    key = {"Idempotency-Key": "nightly-7"}
    api.ok("POST", "/submissions", THREE, **key)
    assert "other jobs, in submission 1" in api.refused(409, "POST", "/submissions", THREE | change, **key)
    assert Job.objects.count() == 3


def test_a_key_tells_resolved_descriptions_apart_but_not_spellings_of_one_request(grid, api):
    key = {"Idempotency-Key": "nightly-7"}
    one, two = ({"resolved": parse(f"{SLEEPER}queue {count}").to_json()} for count in (1, 2))
    api.ok("POST", "/submissions", one, **key)
    api.refused(409, "POST", "/submissions", two, **key)
    respelt = {"name": "", "resolved": dict(reversed(one["resolved"].items()))}
    assert api.ok("POST", "/submissions", respelt, **key)["repeated"]


def test_an_upload_goes_to_one_submission_of_its_owner(grid, api, api_as, owner, outsider):
    upload = uploads.begin(owner)
    uploads.add(upload, "run.sh", io.BytesIO(b"true"), 4)
    body = {"description": "executable = run.sh\nqueue", "upload": upload.id}
    api_as(outsider).refused(404, "POST", "/submissions", body)
    api.ok("POST", "/submissions", body)
    assert grid.value("1.0", "TransferExecutable") is not False
    api.refused(409, "POST", "/submissions", body)


@pytest.mark.parametrize(("host", "spooled"), [("Login", False), ("node1", True), ("laptop", True)])
def test_inputs_are_spooled_from_any_host_that_is_no_access_point(grid, api, host, spooled):
    grid.join("login", is_access_point=True)
    grid.join("node1")
    resolved = parse(f"{SLEEPER}queue", local=LocalSide("/home/ada", {})).to_json()
    made = api.ok("POST", "/submissions", {"resolved": resolved, "access_point": host})
    assert (made["spool"], made["totals"]["held"]) == (spooled, spooled)


def test_the_list_is_paged_newest_first(grid, api, outsider, django_assert_num_queries):
    for name in "abcde":
        grid.submit(name=name, by=outsider if name == "c" else None)
    names, cursor = [], ""
    while cursor is not None:
        with django_assert_num_queries(2):
            page = api.ok("GET", f"/submissions?owner=ada&limit=2{cursor and f'&cursor={cursor}'}")
        names.append([submission["name"] for submission in page["submissions"]])
        cursor = page["next"]
    assert names == [["e", "d"], ["b", "a"]]


def test_a_preview_counts_jobs_and_machines_and_queues_nothing(grid, api):
    grid.join("small", memory_mb=1024)
    grid.join("large")
    text = "executable = /bin/echo\narguments = $(Process)\nrequest_memory = 2GB\nqueue 100"
    found = api.ok("POST", "/previews", {"description": text})
    assert (found["count"], found["commands"][:2]) == (100, ["/bin/echo 0", "/bin/echo 1"])
    assert (found["survey"]["machines"], found["survey"]["suitable"]) == (2, 1)
    assert not Job.objects.exists()


def test_a_template_is_replaced_by_name_and_can_be_deleted(api):
    for command in ("true", "false"):
        saved = api.ok("POST", "/templates", {"name": "daily", "fields": {"command": command}})
    assert api.ok("GET", "/templates")["templates"] == [{"id": saved["id"], "name": "daily"}]
    assert api.ok("GET", f"/templates/{saved['id']}")["fields"] == {"command": "false"}
    api.ok("DELETE", f"/templates/{saved['id']}")
    assert api.ok("GET", "/templates")["templates"] == []


SWEEP = "executable = run.sh\narguments = $(f)\ntransfer_input_files = $(f)\nqueue f in (a, b, c)"


def fail_the_last_two(grid):
    grid.negotiate()
    for proc, code in enumerate((0, 1, 1)):
        grid.finish(f"1.{proc}", exit_code=code)


@pytest.mark.parametrize("fixed", [False, True])
def test_failed_jobs_are_rerun_once_with_their_files_or_with_fixed_ones(grid, api, owner, fixed):
    grid.join()
    upload = uploads.begin(owner)
    for name in ("run.sh", "a", "b", "c"):
        uploads.add(upload, name, io.BytesIO(b"old"), 3)
    api.ok("POST", "/submissions", {"name": "sweep", "description": SWEEP, "upload": upload.id})
    api.refused(404, "POST", "/submissions/1/rerun", {})
    fail_the_last_two(grid)
    body = {"upload": api.ok("POST", "/uploads?copy_of=1")["id"]} if fixed else {}
    if fixed:
        uploads.add(uploads.find(owner, body["upload"]), "b", io.BytesIO(b"new"), 3)

    made, again = (api.ok("POST", "/submissions/1/rerun", body, **{"Idempotency-Key": "k"}) for _ in range(2))
    assert (made["name"], made["count"], again["id"]) == ("sweep", 2, made["id"])
    assert api.ok("GET", "/pool/attention")["troubles"] == []
    assert [grid.value(f"2.{proc}", "TransferInput") for proc in range(2)] == ["b", "c"]
    assert uploads.read(uploads.of(grid.job("2.0").submission), "b") == (b"new" if fixed else b"old")


def test_a_second_rerun_warns_of_the_first(grid, api):
    grid.join()
    api.ok("POST", "/submissions", {"description": "executable = /bin/false\nqueue 3"})
    fail_the_last_two(grid)
    answers = [api.ok("POST", "/submissions/1/rerun", **{"Idempotency-Key": key}) for key in "aab"]
    assert [(it["id"], it["warnings"]) for it in answers] == [
        (2, []),
        (2, []),
        (3, ["Failed jobs of submission 1 had already been rerun, in submission 2."]),
    ]


def test_jobs_from_an_access_point_are_rerun_in_their_folder(grid, api):
    grid.join(is_access_point=True)
    resolved = parse(SWEEP, local=LocalSide("/home/ada", {})).to_json()
    api.ok("POST", "/submissions", {"resolved": resolved, "access_point": "node1"})
    fail_the_last_two(grid)
    api.ok("POST", "/submissions/1/rerun", {})
    assert grid.job("2.0").cluster.access_point.name == "node1"
    for name in ("Cmd", "Iwd", "TransferInput", "TransferExecutable", "FileSystemDomain"):
        assert grid.value("2.0", name) == grid.value("1.1", name)


@pytest.mark.parametrize(
    ("inputs", "warned"), [("./a, data/, data/b", False), ("$$(Name).txt", False), ("a, dat", True)]
)
def test_a_preview_warns_of_an_input_that_was_not_uploaded(grid, api, owner, inputs, warned):
    upload = uploads.begin(owner)
    for name in ("a", "data/b"):
        uploads.add(upload, name, io.BytesIO(b"1"), 1)
    body = {"description": f"{SLEEPER}transfer_input_files = {inputs}\nqueue", "upload": upload.id}
    warnings = api.ok("POST", "/previews", body)["warnings"]
    assert ["'dat' is not among the uploaded" in warning for warning in warnings] == [True] * warned


@pytest.mark.parametrize(("name", "sent"), [("program", True), ("./program", True), ("./other", False)])
def test_an_executable_is_sent_with_the_job_if_it_was_uploaded(grid, api, owner, name, sent):
    upload = uploads.begin(owner)
    uploads.add(upload, "program", io.BytesIO(b"1"), 1)
    api.ok("POST", "/submissions", {"description": f"executable = {name}\nqueue", "upload": upload.id})
    assert api.ok("GET", "/jobs/1.0")["attributes"].get("TransferExecutable", True) is sent


def test_a_submissions_file_comes_back_as_it_was_written(grid, api):
    api.ok("POST", "/submissions", THREE)
    assert api.ok("GET", "/submissions/1/description") == {"description": THREE["description"]}
    api.refused(404, "GET", f"/submissions/{grid.submit().submission.id}/description")
