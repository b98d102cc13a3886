"""Which jobs a rerun takes, whose it is, and when two submissions are linked."""

import errno
import io

import pytest

from caraway import protocol
from caraway.protocol.hold_codes import HoldCode
from scheduler.models import Event, State, Submission, Upload, User
from scheduler.submit import uploads
from tests.support.fake_pool import SLEEPER

RERUN_PAGE = "/submit/?from=1.0&failed=2"


def fail_transfer(grid, label, **details):
    failure = protocol.Failure(
        reason="no output", code=HoldCode.TransferOutputError, subcode=errno.ENOENT, **details
    )
    grid.finish(label, 1, ending=protocol.Ending.FAILED, failure=failure, duration=60)
    grid.negotiate()


@pytest.fixture
def sweep(grid, api, owner):
    """Ada's: 1.0 succeeded, 1.1 failed, 1.2 is held for a missing output, and she has held 1.3."""
    grid.join()
    upload = uploads.begin(owner)
    uploads.add(upload, "data", io.BytesIO(b"old"), 3)
    text = "executable = /bin/echo\narguments = $(Process)\ntransfer_input_files = data\nqueue 4"
    api.ok("POST", "/submissions", {"name": "sweep", "description": text, "upload": upload.id})
    grid.negotiate()
    grid.finish("1.0")
    grid.finish("1.1", 1, duration=60)
    fail_transfer(grid, "1.2")
    grid.act("hold", "1.3")
    grid.negotiate()
    return grid


def form_of(client, address=RERUN_PAGE):
    initial = client.get(address).context["form"].initial
    return {name: value for name, value in initial.items() if value}


def states(grid):
    return [grid.job(f"1.{proc}").state_word for proc in range(4)]


def offers_rerun(client):
    return 'id="failed-again"' in client.get("/submissions/1/").text


@pytest.mark.parametrize("way", ["page", "rest"])
def test_a_job_that_is_held_after_failing_is_rerun_and_removed(sweep, ada, api, way):
    assert "Rerun 2 failed" in ada.get("/submissions/1/").text
    if way == "page":
        ada.post("/submit/queue/", form_of(ada))
    else:
        api.ok("POST", "/submissions/1/rerun")
    assert [sweep.value(f"2.{proc}", "Arguments") for proc in range(2)] == ["1", "2"]
    assert states(sweep) == ["completed", "completed", "removed", "held"]
    assert sweep.job("1.2").remove_reason == "Rerun in submission 2 (by user ada)"
    assert (api.ok("GET", "/submissions/2")["rerun_of"], offers_rerun(ada)) == (1, False)


@pytest.mark.parametrize("exit_code", [0, 3])
def test_a_hold_by_policy_is_a_failure_only_after_a_bad_exit(grid, ada, exit_code):
    grid.join()
    grid.submit(f"{SLEEPER}on_exit_hold = true\nqueue")
    grid.negotiate()
    grid.finish("1.0", exit_code, duration=60)
    assert (grid.job("1.0").state, offers_rerun(ada)) == (State.HELD, bool(exit_code))


def test_a_job_whose_outputs_wait_for_delivery_is_not_rerun(grid, api):
    grid.join()
    grid.submit()
    grid.negotiate()
    fail_transfer(grid, "1.0", outputs_kept=True)
    api.refused(404, "POST", "/submissions/1/rerun")


def test_a_repeated_request_finds_its_rerun_though_the_held_jobs_are_gone(sweep, api):
    first, again = (api.ok("POST", "/submissions/1/rerun", **{"Idempotency-Key": "k"}) for _ in range(2))
    assert (again["id"], again["repeated"], Upload.objects.count()) == (first["id"], True, 2)


def test_a_job_that_was_released_while_the_page_was_open_does_not_run_twice(sweep, ada):
    form = form_of(ada)
    sweep.act("release", "1.2")
    assert "Job 1.2 is idle" in ada.post("/submit/queue/", form).text
    assert Submission.objects.count() == 1


@pytest.mark.parametrize("cut_at", ["# Was job 1.2", 'arguments = "2"'])
def test_a_held_job_that_is_taken_out_of_the_file_stays_held(sweep, ada, cut_at):
    form = form_of(ada)
    ada.post("/submit/queue/", form | {"text": form["text"][: form["text"].index(cut_at)]})
    assert (Submission.objects.get(id=2).size, states(sweep)[2], offers_rerun(ada)) == (1, "held", True)


@pytest.mark.parametrize("change", [{"text": f"{SLEEPER}queue"}, {"mode": "form", "command": "/bin/true"}])
def test_other_jobs_that_are_typed_over_a_rerun_are_not_linked(sweep, ada, change):
    ada.post("/submit/queue/", form_of(ada) | change)
    assert "/submissions/2/" not in ada.get("/submissions/1/").text
    assert 'id="original"' not in ada.get("/submissions/2/").text
    assert (states(sweep)[2], offers_rerun(ada)) == ("held", True)


def test_a_submission_points_to_its_rerun_and_offers_another_only_if_one_is_needed(busy, ada):
    ada.post("/submit/queue/", form_of(ada) | {"name": "fixed"})
    assert not offers_rerun(ada)
    assert '<a href="/submissions/2/">#2 fixed</a>' in ada.get("/submissions/1/").text
    assert '<a href="/submissions/1/">#1 mixed</a>' in ada.get("/submissions/2/").text
    assert "already been rerun" in ada.get(RERUN_PAGE).text
    busy.act("remove", "2.0")
    assert offers_rerun(ada)
    ada.post("/submit/queue/", form_of(ada))
    assert "already been rerun, in submission 2" in ada.get("/submissions/3/").text
    assert not offers_rerun(ada)
    busy.finish("1.4", exit_code=1)
    assert offers_rerun(ada)


@pytest.mark.parametrize(
    ("address", "size"),
    [
        ("/api/v1/submissions/1/rerun", 2),
        ("/submit/for-owner-of/1.0/?failed=2", 2),
        ("/submit/for-owner-of/1.0/?whole", 4),
        ("/submit/for-owner-of/1.1/", 1),
    ],
)
def test_what_an_operator_runs_again_stays_its_owners(sweep, client_of, operator, owner, address, size):
    assert client_of(operator).post(address, content_type="application/json").status_code < 300
    rerun = Submission.objects.get(id=2)
    assert (rerun.owner, rerun.size, uploads.of(rerun).owner) == (owner, size, owner)
    assert sweep.value("2.0", "Owner") == "ada"
    assert Event.objects.get(cluster=2, kind=Event.Kind.SUBMITTED).actor == "olga"


@pytest.mark.parametrize(("name", "content"), [("data", b"new"), ("other", b"old")])
def test_an_operators_fixed_files_become_the_owners(sweep, api_as, operator, owner, name, content):
    olga = api_as(operator)
    body = {"upload": olga.ok("POST", "/uploads?copy_of=1")["id"]}
    olga.ok("PUT", f"/uploads/{body['upload']}/files/{name}", b"new")
    key = {"Idempotency-Key": "k"}
    first, again = (olga.ok("POST", "/submissions/1/rerun", body, **key) for _ in range(2))
    assert (first["owner"], again["id"]) == ("ada", 2)
    assert list(Upload.objects.values_list("owner", flat=True)) == [owner.id, owner.id]
    assert uploads.read(Upload.objects.get(submission=2), "data") == content
    event = Event.objects.get(cluster=2, kind=Event.Kind.SUBMITTED)
    assert (event.actor, event.reason) == ("olga", f"Changed files: {name}")


def test_a_refused_rerun_leaves_an_operators_upload_as_it_was(sweep, api_as, operator):
    olga = api_as(operator)
    upload = olga.ok("POST", "/uploads?copy_of=1")
    sweep.configure("MAX_JOBS_PER_OWNER = 3")
    olga.refused(403, "POST", "/submissions/1/rerun", {"upload": upload["id"]})
    assert (olga.ok("GET", f"/uploads/{upload['id']}"), Upload.objects.count()) == (upload, 2)


def test_an_operators_own_copy_is_no_rerun(sweep, client_of, operator):
    olga = client_of(operator)
    assert 'name="text"' not in olga.get(RERUN_PAGE).text
    olga.post("/submit/queue/", form_of(olga, f"{RERUN_PAGE}&own") | {"reruns": 1})
    copy = Submission.objects.get(id=2)
    assert (copy.owner, copy.rerun_of, states(sweep)[2]) == (operator, None, "held")


def test_an_operators_key_is_apart_from_the_owners(sweep, api, api_as, operator):
    key = {"Idempotency-Key": "k"}
    api.ok("POST", "/submissions", {"description": f"{SLEEPER}queue"}, **key)
    assert api_as(operator).ok("POST", "/submissions/1/rerun", **key)["id"] == 3


def test_nothing_is_run_again_for_a_disabled_user(sweep, api_as, operator, owner):
    User.objects.filter(id=owner.id).update(is_active=False)
    assert "disabled" in api_as(operator).refused(403, "POST", "/submissions/1/rerun")


def test_a_refused_rerun_leaves_its_jobs_held_and_no_copy_of_their_files(sweep, api):
    sweep.configure("MAX_JOBS_PER_OWNER = 3")
    api.refused(403, "POST", "/submissions/1/rerun")
    assert (states(sweep)[2], Upload.objects.count()) == ("held", 1)
