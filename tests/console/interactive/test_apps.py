"""Starting apps from the Interactive page and REST, on agents that run nothing."""

import importlib

import pytest
from django.apps import apps as registry

from caraway.protocol import Capability, Progress, Usage
from scheduler.execution import apps
from scheduler.files import spool
from scheduler.models import App, Job, Machine, Upload
from scheduler.submit.apps import environment_file

HAS_JUPYTER = Capability(attributes={"HasApp_jupyterlab": True, "HasUv": True})
PORT_APP = {
    "title": "Board", "name": "board", "is_offered": "on", "program": "board", "listens": "port",
    "command": 'echo $$ "$(date)" \\\r\n  $$(x)\r\nboard $APP_PORT $APP_SECRET',
    "secret_header": "Authorization: token $APP_SECRET", "cpus": 1, "memory_mb": 100, "gpus": 0,
}  # fmt: skip


@pytest.fixture(autouse=True)
def node(grid):
    if not App.objects.exists():  # a test that commits has emptied the tables
        importlib.import_module("scheduler.migrations.0041_apps").add_apps(registry, None)
    agent = grid.join()
    agent.advertise(Apps=HAS_JUPYTER)
    return agent


def start(api, app="jupyterlab", **choices):
    return api.ok("POST", f"/apps/{app}/jobs", choices)["id"]


def state(api, label):
    found = api.ok("GET", f"/app-jobs/{label}")
    return found["state"], found["reason"]


def spec_of(grid, node, label):
    grid.negotiate()
    return node.runs[grid.job(label).run_id]


def listen(grid, node, label, port=0):
    node.report(Progress(run=grid.job(label).run_id, usage=Usage(), app_port=port))


def leave_files(grid, label, *names):
    grid.negotiate()
    grid.finish(label)
    for name in names:
        path = spool.outputs_folder(grid.job(label)) / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)


def inputs_of(grid, label):
    upload = Upload.objects.filter(submission=grid.job(label).submission).first()
    return list(spool.listing(spool.upload_folder(upload.id))) if upload else []


def test_open_is_offered_only_once_the_app_listens(grid, node, api, ada):
    assert "JupyterLab is job 1.0" in ada.post("/interactive/jupyterlab/").text
    assert state(api, "1.0")[0] == "waiting"
    grid.negotiate()
    assert (state(api, "1.0")[0], apps.endpoint(grid.job("1.0"))) == ("starting", None)
    assert "</svg>Open" not in ada.get("/interactive/").text
    listen(grid, node, "1.0")
    page = ada.get("/interactive/").text
    assert all(f"{word}</" in page for word in ("Open", "Extend", "End", " left"))
    assert 'href="/jobs/1.0/app/"' in page
    assert 'href="/jobs/1.0/app/"' in ada.get("/jobs/1.0/").text
    assert apps.endpoint(grid.job("1.0")).target("/apps/1.0/lab") == "/apps/1.0/lab"
    grid.configure("ENABLE_INTERACTIVE_APPS = false")
    assert "</svg>Open" not in ada.get("/interactive/").text
    grid.act("hold", "1.0")
    grid.negotiate()
    grid.act("release", "1.0")
    grid.negotiate()
    assert state(api, "1.0")[0] == "starting"


def test_an_app_goes_only_to_a_machine_that_has_it(grid, node, api):
    label = start(api, "vscode")
    grid.negotiate()
    assert state(api, label)[0] == "waiting"
    assert "the app vscode is not installed" in state(api, label)[1]
    other = grid.join("node2")
    other.advertise(Apps=Capability(attributes={"HasApp_vscode": True}))
    assert spec_of(grid, other, label).app.program == "code-server"
    listen(grid, other, label)
    assert apps.endpoint(grid.job(label)).target(f"/apps/{label}/static/a.js") == "/static/a.js"


@pytest.mark.parametrize(("app", "choices", "needs_it"), [
    ("jupyterlab", {"image": "docker://jupyter/base"}, False),
    ("jupyterlab", {"packages": "numpy"}, False),
    ("vscode", {"packages": "numpy"}, True),
    ("terminal", {}, False),
])  # fmt: skip
def test_an_image_or_an_environment_may_bring_the_app(grid, api, app, choices, needs_it):
    assert ("HasApp" in grid.job(start(api, app, **choices)).cluster.ad["Requirements"]) == needs_it


@pytest.mark.parametrize(("packages", "name", "text"), [
    ("\ufeffnumpy\r\njupyterlab-git", "requirements.txt", "numpy\njupyterlab-git\njupyterlab\n"),
    ("JupyterLab==4.2", "requirements.txt", "JupyterLab==4.2\n"),
    ("dependencies: #\n\n  - r", "environment.yml", "dependencies: #\n\n  - jupyterlab\n  - r\n"),
    ("dependencies:\n- c::jupyterlab=4", "environment.yml", "dependencies:\n- c::jupyterlab=4\n"),
])  # fmt: skip
@pytest.mark.once("it reads no row")
def test_the_apps_package_is_added_to_an_environment_once(packages, name, text):
    assert environment_file(App(package="jupyterlab"), packages) == (name, text)


def test_each_user_has_their_last_choices_again(grid, api, api_as, ada, outsider):
    fields = {"cpus": 2, "memory": "3 GB", "hours": 1.5, "folder": "new"}
    assert ada.post("/interactive/jupyterlab/", fields).status_code == 200
    assert 'value="3 GB"' in ada.get("/interactive/jupyterlab/").text
    label = start(api, gpus=1)
    names = ("RequestCpus", "RequestMemory", "RequestGPUs", "InteractiveTimeLimit")
    assert [grid.value(label, name) for name in names] == [2, 3072, 1, 5400]
    assert [app["choices"]["cpus"] for app in api.ok("GET", "/apps")["apps"]] == [2, 1, 1]
    assert api_as(outsider).ok("GET", "/apps")["apps"][0]["choices"]["cpus"] == 1
    assert api_as(outsider).ok("GET", "/app-jobs") == {"jobs": []}


def test_the_next_one_starts_from_the_files_that_the_last_left(grid, api, api_as, outsider):
    leave_files(grid, start(api), "a, b.ipynb", "data/x")
    never_ran = start(api)
    grid.act("remove", never_ran)
    assert inputs_of(grid, start(api)) == ["work/a, b.ipynb", "work/data/x"]
    assert inputs_of(grid, start(api, folder="new")) == []
    assert inputs_of(grid, start(api, "terminal")) == []
    assert len(inputs_of(grid, start(api, "terminal", folder="1.0"))) == 2
    api.refused(409, "POST", "/apps/terminal/jobs", {"folder": never_ran})
    api_as(outsider).refused(403, "POST", "/apps/terminal/jobs", {"folder": "1.0"})


def test_an_apps_own_hidden_files_do_not_crowd_out_the_users(grid, api, ada):
    leave_files(grid, label := start(api), *(f".local/{number}" for number in range(300)), "notes.ipynb")
    assert "notes.ipynb" in ada.get(f"/jobs/{label}/files/").text


def test_one_that_is_still_saving_is_not_passed_over(grid, api):
    label = start(api)
    grid.negotiate()
    api.ok("POST", f"/jobs/{label}/end")
    assert state(api, label)[0] == "ending"
    assert "still saving" in str(api.refused(409, "POST", "/apps/jupyterlab/jobs", {}))


def test_it_runs_in_the_home_where_that_is_shared(grid, api, owner):
    api.refused(400, "POST", "/apps/terminal/jobs", {"folder": "home"})
    owner.unix_account = "ada"
    owner.save()
    login = grid.join("login", cpus=2, is_access_point=True)
    assert spec_of(grid, login, start(api, "terminal")).app.runs_in_home
    elsewhere = api.ok("POST", "/apps/jupyterlab/jobs", {})
    assert (elsewhere["runs_in_home"], len(elsewhere["warnings"])) == (False, 1)


@pytest.mark.parametrize(("choices", "cause"), [
    ({"memory": "lots and lots"}, "request_memory"),
    ({"memory": "1\nqueue 5"}, "line break"),
    ({"memory": "4"}, "such as 4 GB"),
    ({"hours": 1000}, "INTERACTIVE_MAX_TIME"),
    ({"image": "docker://a", "packages": "b"}, "not both"),
    ({"packages": "dependencies: [a]"}, "Add jupyterlab"),
    ({"folder": "../x"}, "../x"),
])  # fmt: skip
def test_a_bad_choice_is_named_and_leaves_nothing_behind(api, choices, cause):
    answer = api("POST", "/apps/jupyterlab/jobs", choices)
    assert answer.status_code in (400, 404)
    assert cause in answer.text
    assert not (Job.objects.exists() or Upload.objects.exists())


def test_a_repeated_request_starts_one(api):
    labels = {api.ok("POST", "/apps/terminal/jobs", {}, **{"Idempotency-Key": "k"})["id"] for _ in range(2)}
    assert labels == {"1.0"}
    api.refused(409, "POST", "/apps/vscode/jobs", {}, **{"Idempotency-Key": "k"})


def test_a_failure_shows_the_end_of_the_log(grid, api, ada):
    label = start(api)
    grid.negotiate()
    grid.finish(label, exit_code=127)
    assert state(api, label) == ("failed", "It stopped by itself: exit code 127.")
    assert f'hx-get="/jobs/{label}/error-tail/"' in ada.get("/interactive/").text


def test_an_admin_adds_an_app_and_its_secret_is_in_no_ad(grid, node, api, site):
    site.save("app/add/", **PORT_APP)
    assert Machine.objects.get().agent_settings.app_programs["board"] == "board"
    node.advertise(Apps=Capability(attributes={"HasApp_board": True}))
    assert '<td class="field-machines">1</td>' in site.get("app/").text
    spec = spec_of(grid, node, label := start(api, "board"))
    assert spec.arguments[1].endswith(PORT_APP["command"].replace("\r", ""))
    listen(grid, node, label, port=4321)
    secret = spec.environment["APP_SECRET"]
    found = apps.endpoint(grid.job(label))
    assert (found.port, found.socket, found.headers) == (4321, "", {"Authorization": f"token {secret}"})
    assert secret not in f"{spec.job_ad} {spec.arguments} {api.ok('GET', f'/jobs/{label}')}"


@pytest.mark.parametrize(("fields", "cause"), [
    ({"secret_header": ""}, "must ask for a secret"),
    ({"secret_header": "token"}, "NAME: VALUE"),
    ({"command": "board $APP_PORT"}, "must use $APP_SECRET"),
    ({"listens": "socket"}, "must use $APP_SOCKET"),
    ({"name": "a-b"}, "underscores"),
    ({"program": "../board"}, "full path"),
])  # fmt: skip
def test_a_record_that_is_unsafe_or_cannot_work_is_refused(site, fields, cause):
    assert cause in site.post("app/add/", **PORT_APP | fields).text


def test_an_admin_turns_apps_off(grid, api):
    App.objects.filter(name="vscode").update(is_offered=False)
    assert [app["name"] for app in api.ok("GET", "/apps")["apps"]] == ["jupyterlab", "terminal"]
    grid.configure("ENABLE_INTERACTIVE_APPS = false")
    assert [app["name"] for app in api.ok("GET", "/apps")["apps"]] == ["terminal"]
    api.refused(403, "POST", "/apps/jupyterlab/jobs", {})
    api.refused(404, "POST", "/apps/vscode/jobs", {})
