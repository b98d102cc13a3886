"""Changing an uploaded DAG's files for a retry, and submitting a DAG again."""

import errno

import pytest

from caraway import protocol
from caraway.protocol.hold_codes import HoldCode
from scheduler.dags.repairs import Repair
from scheduler.files import agent_requests, spool
from scheduler.models import Dag, Event, Submission, Upload
from tests.support.fake_dags import STEP

CHAIN = "JOB a step.sub\nJOB b b.sub\nPARENT a CHILD b\n"
NEEDS_DATA = f"{STEP}transfer_input_files = in/data\nqueue"
RETRY = "/submissions/1/dag/retry"


@pytest.fixture
def ada(client, owner):
    client.force_login(owner)
    return client


def upload(api, files):
    key = api.ok("POST", "/uploads")["id"]
    for name, content in files.items():
        api.ok(
            "PUT", f"/uploads/{key}/files/{name}", content if isinstance(content, bytes) else content.encode()
        )
    return key


def start(flow, api, more=None, text=CHAIN):
    """Submit the DAG in the folder `run`, as its page does, and finish its first node."""
    files = {"flow.dag": text, "step.sub": f"{STEP}queue", **(more or {})}
    key = upload(api, {f"run/{name}": content for name, content in files.items()})
    api.ok("POST", "/dags", {"files": ["run/flow.dag"], "upload": key, "options": {"use_dag_dir": True}})
    flow.submission = 1
    flow.settle()
    flow.finish("a")


def hold_for_input(flow, name="b"):
    failure = protocol.Failure(reason="no data", code=HoldCode.TransferInputError, subcode=errno.ENOENT)
    flow.finish(name, None, ending=protocol.Ending.FAILED, failure=failure, duration=None)


def stored():
    """Every upload's charge, and its files' contents."""
    folder = spool.area("uploads")
    uploads = dict(Upload.objects.values_list("id", "size"))
    files = [path for key in uploads for path in (folder / str(key)).rglob("*") if path.is_file()]
    return uploads, {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_retry_adds_and_replaces_files_of_any_kind(flow, api):
    start(flow, api, {"old.bin": b"\0old"})
    large = bytes(range(256)) * 1000
    key = upload(api, {"run/old.bin": b"\0newer", "run/in/large": large})
    api.ok("POST", RETRY, {"files": {"run/b.sub": f"{STEP}queue"}, "upload": key})
    flow.settle()
    assert flow.running() == ["b"]
    assert api("GET", "/submissions/1/dag/files/run/in/large").getvalue() == large
    sizes = {file["name"]: file["size"] for file in api.ok("GET", "/submissions/1/dag/files")["files"]}
    assert (sizes["run/old.bin"], stored()[0]) == (6, {1: sum(sizes.values())})


@pytest.mark.parametrize(
    ("status", "texts", "cause"),
    [
        (400, {"run/flow.dag": f"{CHAIN}PARENT b CHILD a"}, "cycle"),
        (400, {"run/in": ""}, "is a folder"),
        (400, {"run/in/data/inner": ""}, "is a file"),
        (400, {"../out": ""}, "cannot name a file"),
        (400, {"run/new": ""}, "two new versions"),
        (413, {"run/large": "x" * (2**20 - 20)}, "MAX_UPLOAD_MB"),
    ],
)
def test_a_refused_retry_changes_nothing_that_is_stored(flow, api, status, texts, cause):
    flow.grid.configure("MAX_UPLOAD_MB = 1")
    start(flow, api, {"in/data": ""})
    body = {"files": {"run/step.sub": "changed"} | texts, "upload": upload(api, {"run/new": "1"})}
    before = stored()
    assert cause in api.refused(status, "POST", RETRY, body)
    assert stored() == before


def test_a_retry_that_is_refused_as_it_is_queued_changes_no_file(flow, api):
    start(flow, api)
    flow.grid.submit()
    flow.grid.configure("MAX_JOBS_PER_OWNER = 1")
    before = stored()
    api.refused(403, "POST", RETRY, {"files": {"run/b.sub": "queue"}})
    assert stored() == before


def test_a_node_whose_job_is_held_is_submitted_afresh_with_the_new_files(flow, api, ada):
    start(flow, api, {"b.sub": NEEDS_DATA})
    hold_for_input(flow)
    assert "Retry failed nodes" in ada.get("/submissions/1/").text
    assert Repair(Dag.objects.get()).missing == ["run/in/data"]
    api.ok("POST", RETRY, {"files": {"run/b.sub": f"note = fixed\n{NEEDS_DATA}", "run/in/data": "1"}})
    flow.settle()
    assert flow.grid.value(flow.label("b"), "Args") == "b fixed"
    flow.finish("b")
    assert api.ok("GET", "/submissions/1/dag")["state"] == "succeeded"
    assert [job.state_word for _, job in flow.jobs()] == ["completed", "removed", "completed"]


def test_an_input_whose_name_no_file_could_have_is_shown_as_missing(flow, api, ada):
    name = "x" * 300
    start(flow, api, {"b.sub": f"{STEP}transfer_input_files = {name}\nqueue"})
    hold_for_input(flow)
    assert f"Missing: <code>run/{name}</code>" in ada.get("/submissions/1/retry/").text


def test_a_node_keeps_the_work_of_its_other_jobs_and_its_held_ones_are_released(flow, api):
    start(flow, api, {"b.sub": f"{NEEDS_DATA} 2"})
    flow.finish("b")
    hold_for_input(flow)
    api.ok("POST", RETRY, {"files": {"run/in/data": "1"}})
    flow.settle()
    assert (flow.submitted(), flow.running()) == (["a", "b", "b"], ["b"])


def test_a_held_script_is_run_afresh(flow, api):
    start(flow, api, {"b.sub": f"{STEP}queue"}, f"{CHAIN}SCRIPT PRE b check.sh")
    hold_for_input(flow)
    (warning,) = api.ok("POST", RETRY, {"files": {"run/check.sh": "", "run/flow.dag": CHAIN}})["warnings"]
    assert "after the DAG has ended" in warning
    flow.settle()
    assert flow.grid.value(flow.label("b"), "TransferExecutable") is not False


@pytest.mark.parametrize(
    ("name", "folder", "place"),
    [
        ("b.sub", "", "run/b.sub"),
        ("table", "", "run/in/table"),
        ("twice", "", "run/twice"),
        ("new", "", "run/new"),
        ("run/in/new", "", "run/in/new"),
        ("in/new", "", "run/in/new"),
        ("table", "run/other/", "run/other/table"),
        ("table", "/", "table"),
    ],
)
def test_a_new_file_goes_where_it_belongs(flow, api, name, folder, place):
    start(flow, api, {"in/table": "", "in/twice": "", "out/twice": ""})
    assert Repair(Dag.objects.get()).places([name], folder) == {name: place}


@pytest.mark.parametrize(
    ("content", "is_editable"), [(b"x" * 200_000, True), (b"\0", False), (b"\xff", False)]
)
def test_only_text_gets_an_editor(flow, api, ada, content, is_editable):
    start(flow, api, {"data": content})
    assert ("<textarea" in ada.get("/submissions/1/dag-files/editor/?name=run/data").text) == is_editable


def test_a_file_that_is_opened_and_not_edited_is_left_as_it_is(flow, api, ada):
    start(flow, api, {"data": "1\r\n2\r\n"})
    editor = ada.get("/submissions/1/dag-files/editor/?name=run/data").context
    before = stored()
    fields = {"opened": f"{editor['digest']} run/data", "file:run/data": editor["text"]}
    assert ada.post("/submissions/1/retry/", fields).status_code == 200
    assert stored() == before


@pytest.mark.parametrize("action", ["retry", "resubmit"])
def test_a_dag_that_an_operator_repairs_stays_its_owners(flow, api, api_as, operator, ada, action):
    start(flow, api)
    olga = api_as(operator)
    changes = {"files": {"run/b.sub": f"{STEP}queue"}, "upload": upload(olga, {"run/data": "1"})}
    receipt = olga.ok("POST", f"/submissions/1/dag/{action}", changes)
    event = Event.objects.get(cluster=receipt["controller"], kind=Event.Kind.SUBMITTED)
    assert (receipt["owner"], event.cluster.owner.username, event.actor) == ("ada", "ada", "olga")
    assert "Changed files: run/b.sub and run/data" in ada.get(f"/jobs/{receipt['controller']}.0/").text
    charges, contents = stored()
    assert sum(charges.values()) == sum(map(len, contents.values()))
    assert not Upload.objects.filter(owner=operator).exists()


def test_a_held_jobs_event_says_who_changed_which_files(flow, api, api_as, operator):
    start(flow, api, {"b.sub": NEEDS_DATA})
    label = flow.label("b")
    hold_for_input(flow)
    api_as(operator).ok("POST", RETRY, {"files": {"run/in/data": "1"}})
    reason = "Its node was retried. Changed files: run/in/data (by user olga)"
    assert flow.grid.job(label).remove_reason == reason


def test_an_operators_files_must_fit_the_owners_room(flow, api, api_as, operator):
    start(flow, api, {"data": bytes(600_000)})
    flow.grid.configure("MAX_SPOOL_MB_PER_OWNER = 1")
    olga = api_as(operator)
    body = {"upload": upload(olga, {"run/more": bytes(600_000)})}
    before = stored()
    assert "MAX_SPOOL_MB_PER_OWNER" in olga.refused(413, "POST", RETRY, body)
    assert stored() == before


def test_an_uploaded_dag_is_submitted_again_once_with_a_copy_of_its_files(flow, api, ada):
    start(flow, api)
    assert 'href="/submissions/1/again/"' in ada.get("/jobs/1.0/").text
    assert "stands for a DAG" in api.refused(400, "GET", "/jobs/1.0/description")
    body = {"upload": upload(api, {"run/b.sub": f"{STEP}queue"})}
    key = {"Idempotency-Key": "k"}
    first, again = (api.ok("POST", "/submissions/1/dag/resubmit", body, **key) for _ in range(2))
    assert (first["id"], first["rerun_of"], again["id"]) == (2, 1, 2)
    flow.submission = 2
    flow.settle()
    flow.finish("a")
    assert flow.running() == ["b"]
    api.refused(404, "GET", "/submissions/1/dag/files/run/b.sub")


def test_a_dag_from_an_access_point_is_submitted_again_from_the_start(flow, ada, monkeypatch):
    monkeypatch.setattr(agent_requests, "ask", lambda machine, by, request: flow.answer(request))
    flow.submit(CHAIN)
    flow.finish("a")
    assert ada.post("/submissions/1/again/")["HX-Redirect"] == "/submissions/2/"
    flow.submission = 2
    flow.settle()
    assert flow.running() == ["a"]


def test_a_nodes_job_is_copied_with_the_whole_names_of_its_files_and_without_its_dag(flow, api):
    start(flow, api, {"b.sub": "executable = b.sh\ntransfer_input_files = in/, ../top\nqueue", "b.sh": ""})
    text = api.ok("GET", f"/jobs/{flow.label('b')}/description")["description"]
    assert "executable = run/b.sh\n" in text
    assert "transfer_input_files = run/in/,top\n" in text
    assert "+" not in text


@pytest.mark.parametrize(
    ("text", "force", "original"),
    [
        (CHAIN, False, 1),
        (CHAIN, True, 1),
        (f"{CHAIN}JOB c step.sub", False, 1),
        ("JOB x step.sub", True, None),
    ],
)
def test_a_file_of_the_same_name_is_a_rerun_only_if_it_holds_the_same_dag(
    flow, tmp_path, text, force, original
):
    flow.submit(CHAIN)
    flow.finish("a")
    if force:
        (tmp_path / "flow.dag.rescue001").unlink()
    flow.accept(text)
    assert Submission.objects.get(id=2).rerun_of_id == original
