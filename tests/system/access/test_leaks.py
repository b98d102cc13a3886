"""What another user is told must not depend on anything in a job but its summary."""

import re
from urllib.parse import urlencode

import pytest

from scheduler.maintenance.invariants import violations
from scheduler.models import Job

CONSTRAINTS = (
    'Project == "xyzzy"',
    'MY.Project == "xyzzy"',
    'regexp("^xy", Project)',
    'MY["Project"] == "xyzzy"',
    'eval("Project") == "xyzzy"',
    'JobStatus > 0 && Owner == "ada" && Project is "xyzzy"',
    "RequestDisk == 4242",
)


def labels(page):
    return re.findall(r"(?<![\w.-])1\.[0-3](?![\w.])", page.text.partition("<tbody")[2])


def page(path, **query):
    return lambda client: labels(client.get(f"{path}?{urlencode(query)}"))


def export(**query):
    def probe(client):
        answer = client.get(f"/jobs/export.json?{urlencode(query)}")
        return answer.getvalue() if answer.status_code == 200 else answer.status_code

    return probe


def call(path, **body):
    return lambda client: client.post(f"/api/v1{path}", body, "application/json").json()


def dialog(**query):
    return lambda client: re.findall(r"\d+ jobs?", client.get(f"/jobs/actions/hold/?{urlencode(query)}").text)


PROBES = {
    "text search": page("/jobs/", q="xyzzy"),
    "sort": page("/jobs/", sort="Project"),
    "sort in a submission": page("/submissions/1/", sort="-Project"),
    "export of a column": export(columns="Project"),
    "columns": call("/jobs/query", columns=["Project", "strcat(Project)", "size(Project)"]),
    "source text": call("/jobs/query", columns=["Project"], raw=True),
}
for _text in CONSTRAINTS:
    PROBES |= {
        f"page: {_text}": page("/jobs/", constraint=_text),
        f"export: {_text}": export(constraint=_text),
        f"query: {_text}": call("/jobs/query", constraint=_text, columns=[]),
        f"totals: {_text}": call("/jobs/totals", constraint=_text),
        f"action: {_text}": call("/jobs/actions/vacate", constraint=_text),
        f"dialog: {_text}": dialog(constraint=_text),
    }


def answers(world, who):
    client, found = world.client(who), {}
    for name, probe in PROBES.items():
        with world.undone():
            found[name] = probe(client)
    return found


def test_no_constraint_sort_column_or_search_tells_two_secrets_apart(world):
    through_the_summary = 'ifThenElse(Project =?= "xyzzy", 4242, 1)'
    world.grid.act("edit", "1.2", attributes={"RequestDisk": through_the_summary})
    before = {who: answers(world, who) for who in ("owner", "other user")}
    world.grid.act("edit", "1.2", attributes={"Project": '"another"', "Args": '""', "Cmd": '"/bin/true"'})
    world.grid.act("edit", "1.3", attributes={"Project": '"zzz"', "Args": '""', "Cmd": '"/bin/true"'})
    assert answers(world, "other user") == before["other user"]
    unmoved = [name for name, answer in answers(world, "owner").items() if answer == before["owner"][name]]
    assert [name for name in unmoved if "eval" not in name and "MY[" not in name] == [], "each probe works"


@pytest.mark.parametrize("action", ["hold", "release", "remove", "suspend", "vacate", "priority", "edit"])
def test_acting_on_everything_changes_nothing_of_anothers(world, action):
    client, before = world.client("other user"), list(Job.objects.order_by("id").values())
    details = {"priority": {"set": 5}, "edit": {"attributes": {"Colour": "1"}}}.get(action, {})
    assert call(f"/jobs/actions/{action}", all=True, **details)(client)["changed"] == 0
    form = {"priority": 5, "name": "Colour", "value": "1"}
    for query in ("", "id=1.1&id=1.2", "submission=1"):
        client.post(f"/jobs/actions/{action}/?{query}", form)
    assert list(Job.objects.order_by("id").values()) == before
    assert violations() == []


SHOW_THE_OWNER_A_SECRET = (
    "/submit/?from=1.0",
    "/submit/?from=1.0&whole",
    "/submit/?template={template_id}",
    "/submit/files/?upload={upload}",
    "/jobs/actions/edit/?id=1.2&name=Project",
    "/api/v1/events?submission={id}",
    "/submissions/{dag}/?node=1",
)
SHOW_NOBODY_A_SECRET = (
    "/jobs/actions/more-memory/?id=1.2",
    "/search/?q=xyzz",
    "/api/v1/submissions/{id}/dag?controller=2",
)


@pytest.mark.parametrize("path", SHOW_THE_OWNER_A_SECRET + SHOW_NOBODY_A_SECRET)
def test_naming_anothers_work_in_a_query_string_shows_nothing(world, path):
    if path in SHOW_THE_OWNER_A_SECRET:  # or an address that had gone out of use would pass
        assert world.secret in world.client("owner").get(path.format(**world.arguments)).text
    answer = world.client("other user").get(path.format(**world.arguments))
    assert answer.status_code < 500
    assert world.secret not in answer.text


def test_anothers_files_cannot_be_copied_or_submitted(world):
    client, upload = world.client("other user"), world.arguments["upload"]
    assert client.post(f"/api/v1/uploads?copy_of={world.arguments['id']}").status_code == 403
    job = {"description": "executable = /bin/true\nqueue"}
    for path, body in (("/submissions", job), ("/previews", job), ("/dags", {"files": ["a.dag"]})):
        assert client.post(f"/api/v1{path}", body | {"upload": upload}, "application/json").status_code == 404
    copied = world.client("owner").post(f"/api/v1/uploads?copy_of={world.arguments['id']}").json()
    assert [file["name"] for file in copied["files"]] == [world.secret]
