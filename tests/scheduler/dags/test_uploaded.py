"""DAGs with no access point, over REST and on their pages."""

import re

import pytest
from django.urls import reverse

from scheduler.files import spool
from tests.support.fake_dags import STEP

DIAMOND = "".join(f"JOB {name} step.sub\n" for name in "abcd") + "PARENT a CHILD b c\nPARENT b c CHILD d\n"


@pytest.fixture
def page(client, owner):
    client.force_login(owner)

    def text_of(address):
        answer = client.get(address)
        assert answer.status_code == 200
        return answer.text

    return text_of


def upload(api, text, **more):
    key = api.ok("POST", "/uploads")["id"]
    for name, content in {"flow.dag": text, "step.sub": f"{STEP}queue", **more}.items():
        api.ok("PUT", f"/uploads/{key}/files/{name}", content.encode())
    return {"files": ["flow.dag"], "upload": key}


def follow(flow, receipt):
    flow.submission = receipt["id"]
    flow.settle()
    return f"/submissions/{receipt['id']}"


def test_a_failed_dag_goes_on_after_an_edit_in_the_same_submission(flow, api):
    address = follow(flow, api.ok("POST", "/dags", upload(api, DIAMOND)))
    flow.finish("a")
    assert "has not ended" in api.refused(409, "POST", f"{address}/dag/retry", {})
    flow.finish("b")
    failed = flow.label("c")
    flow.finish("c", 7)
    dag = api.ok("GET", f"{address}/dag")
    assert (dag["state"], dag["nodes"]["done"], dag["nodes"]["futile"]) == ("failed", 2, 1)
    (node,) = api.ok("GET", f"{address}/dag/nodes?state=failed")["nodes"]
    assert (node["name"], node["exit_code"], node["failed_job"]) == ("c", 7, failed)

    unsound = {"files": {"flow.dag": f"{DIAMOND}PARENT d CHILD a"}}
    assert "cycle" in api.refused(400, "POST", f"{address}/dag/retry", unsound)
    fixed = {"files": {"flow.dag": f'{DIAMOND}VARS c note="fixed"'}}
    follow(flow, api.ok("POST", f"{address}/dag/retry", fixed))
    assert flow.grid.value(flow.label("c"), "Args") == "c fixed"
    flow.finish("c")
    flow.finish("d")
    assert flow.submitted() == list("abccd")
    assert (api.ok("GET", f"{address}/dag")["state"], api.ok("GET", address)["totals"]["completed"]) == (
        "succeeded",
        5,
    )
    assert api.ok("GET", f"{address}/dag?controller={dag['controller']}")["state"] == "failed"


def test_nodes_are_paged_with_parents_first(flow, api):
    address = follow(flow, api.ok("POST", "/dags", upload(api, DIAMOND)))
    first = api.ok("GET", f"{address}/dag/nodes?limit=3")
    rest = api.ok("GET", f"{address}/dag/nodes?cursor={first['next']}")
    assert ([node["name"] for node in first["nodes"] + rest["nodes"]], rest["next"]) == (list("abcd"), None)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("PARENT d CHILD a", "d -> a"), ("RETRY e 1", "no node named e"), ("JOB b x.sub", "line 2 of flow.dag")],
)
def test_an_unsound_dag_is_refused_with_its_line_and_its_upload_can_be_used_again(flow, api, fault, cause):
    body = upload(api, DIAMOND + fault)
    refusal = api("POST", "/dags", body).json()
    assert (cause in refusal["error"], refusal["file"], refusal["line"]) == (True, "flow.dag", 7)
    api.ok("PUT", f"/uploads/{body['upload']}/files/flow.dag", DIAMOND.encode())
    assert api.ok("POST", "/dags", body)["name"] == "flow.dag"


def test_a_repeated_request_queues_one_dag(flow, api):
    body, key = upload(api, DIAMOND), {"Idempotency-Key": "once"}
    first, second = (api.ok("POST", "/dags", body, **key) for _ in range(2))
    assert (second["id"], second["repeated"]) == (first["id"], True)
    assert "already belongs" in api.refused(409, "POST", "/dags", body)


def test_a_repeated_request_tells_how_its_dag_ended(flow, api):
    body, key = upload(api, "JOB a step.sub"), {"Idempotency-Key": "once"}
    follow(flow, api.ok("POST", "/dags", body, **key))
    flow.finish("a", 7)
    assert api.ok("POST", "/dags", body, **key)["dag_exit_code"] == 1


def test_a_key_that_was_used_for_another_dag_is_refused(flow, api):
    body, key = upload(api, DIAMOND), {"Idempotency-Key": "once"}
    api.ok("POST", "/dags", body, **key)
    for other in (upload(api, DIAMOND), body | {"options": {"max_jobs": 1}}):
        assert "used for other jobs" in api.refused(409, "POST", "/dags", other, **key)


def test_the_page_takes_a_double_click_once_and_refuses_other_choices_for_its_upload(flow, api, client):
    client.force_login(flow.grid.owner)
    form, address = (
        {"upload": upload(api, DIAMOND)["upload"], "file": "flow.dag"},
        reverse("submit-dag-queue"),
    )
    first, again = (client.post(address, form)["HX-Redirect"] for _ in range(2))
    assert first == again
    assert "already belongs" in client.post(address, form | {"max_jobs": 1}).text


def test_the_end_of_a_failed_nodes_standard_error_is_shown_without_terminal_escapes(flow, api, page):
    follow(flow, api.ok("POST", "/dags", upload(api, DIAMOND)))
    label = flow.label("a")
    flow.finish("a", 1)
    folder = spool.outputs_folder(flow.grid.job(label))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "stderr").write_text("no \x1b[31mtides\x1b[0m today")
    assert "no tides today" in page(reverse("error-tail", args=[label]))


def test_a_held_dag_runs_no_script_and_can_be_released_from_its_page(flow, api, page):
    body = upload(api, f"{DIAMOND}SCRIPT POST a /bin/true")
    receipt = api.ok("POST", "/dags", body)
    address, controller = follow(flow, receipt), f"{receipt['controller']}.0"
    flow.act("hold", controller)
    flow.finish("a")
    assert (flow.submitted(), 'id="release-all"' in page(f"{address}/")) == (["a"], True)
    flow.act("release", controller)
    flow.finish("a")
    assert flow.running() == ["b", "c"]


def test_another_user_sees_the_totals_and_not_the_nodes(flow, api, api_as, outsider, client):
    address = follow(flow, api.ok("POST", "/dags", upload(api, "JOB secret step.sub")))
    flow.finish("secret", 1)
    for method, path in (("GET", "dag"), ("GET", "dag/nodes"), ("POST", "dag/retry")):
        api_as(outsider).refused(403, method, f"{address}/{path}", {})
    client.force_login(outsider)
    assert client.get(f"{address}/retry/").status_code == 403
    assert api_as(outsider).ok("GET", address)["totals"]["completed"] == 1
    theirs = client.get(f"{address}/")
    assert (theirs.status_code, "dag-graph" in theirs.text) == (200, False)
    client.force_login(flow.grid.owner)
    assert "dag-graph" in client.get(f"{address}/").text


def test_the_page_draws_each_node_and_edge_and_shows_names_as_text(flow, api, page):
    address = follow(flow, api.ok("POST", "/dags", upload(api, f"{DIAMOND}JOB <i>e</i> step.sub")))
    flow.finish("<i>e</i>", 3)
    text = page(f"{address}/")
    assert (text.count('id="box-'), text.count('class="edge"'), "<i>e</i>" in text) == (5, 4, False)
    assert "Its job exited with code 3." in text
    assert 'aria-label="a: Running"' in text


def test_wide_layers_are_folded_and_a_long_chain_is_shown_around_its_progress(flow, api, page):
    wide, long = [f"w{at}" for at in range(2000)], [f"n{at}" for at in range(40)]
    lines = [f"JOB {name} step.sub {'DONE' * (name in long[:20])}" for name in long + wide]
    lines += [f"PARENT n{at} CHILD n{at + 1}" for at in range(39)] + [f"PARENT n20 CHILD {' '.join(wide)}"]
    address = follow(flow, api.ok("POST", "/dags", upload(api, "\n".join(lines))))
    text = page(f"{address}/")
    assert re.findall(r'aria-label="(n\d+): ', text) == ["n18", "n19", "n20", "n22", "n23"]
    assert ("2,001 nodes" in text, len(text) < 150_000) == (True, True)
    assert page(f"{address}/?layer=21").count('id="row-') == 30


def test_a_script_has_the_dags_environment(flow, api):
    follow(
        flow,
        api.ok("POST", "/dags", upload(api, "ENV SET CROP=rye\nJOB a step.sub\nSCRIPT PRE a /bin/true\n")),
    )
    (script,) = flow.grid.agents["node1"].runs.values()
    assert script.environment["CROP"] == "rye"
