"""The preview is green only for jobs whose files have all been seen."""

import html
import io
import re
from posixpath import normpath

import pytest

from scheduler.files import agent_requests, reads
from scheduler.submit import uploads

PROGRAMS = {"/bin/cat", "/usr/bin/python3", "/usr/bin/timeout"}
ON_MACHINES = PROGRAMS | {"/srv", "/srv/sim", "/home/ada", "/home/ada/run.sh"}


@pytest.fixture
def verdict(grid, ada, owner, monkeypatch):
    """verdict(fields) is the colour and the text, once machines that have ON_MACHINES have been asked."""

    def answer(machine, user, request):
        yield from ()
        found = {path: 0 for path in request.paths + request.programs if normpath(path) in ON_MACHINES}
        return found

    def preview(fields, query="?check"):
        page = ada.post(f"/submit/preview/{query}", {"upload": upload.id} | fields).text
        shown = html.unescape(re.search(r'<div id="verdict".*?</div>', page, re.S)[0])
        return re.search(r"notice (\w+)", shown)[1], shown

    monkeypatch.setattr(reads, "listing", answer)
    grid.join(is_access_point=True)
    upload = uploads.begin(owner)
    for name in ("run.sh", "a.py"):
        uploads.add(upload, name, io.BytesIO(b"1"), 1)
    return preview


def file(text):
    return {"mode": "file", "text": f"{text}\nqueue"}


@pytest.mark.parametrize(
    ("fields", "colour", "words"),
    [
        ({"command": "./run.sh"}, "success", "could run it."),
        ({"command": "/bin/cat a.py"}, "success", "could run it."),
        ({"command": "python3 a.py > out 2>&1"}, "success", "could run it."),
        ({"command": "./sim", "directory": "/srv", "upload": ""}, "success", "could run it."),
        ({"command": "./rnu.sh"}, "warning", "program './rnu.sh' is not among the uploaded files"),
        ({"command": "./rnu.sh > out"}, "warning", "program './rnu.sh' is not among the uploaded files"),
        ({"command": "/bin/cta"}, "warning", "No program '/bin/cta' was found on node1"),
        ({"command": "pyhton3 a.py"}, "warning", "No program 'pyhton3' was found"),
        ({"command": "python3 b.py"}, "warning", "script 'b.py' is not among the uploaded files"),
        ({"command": "/bin/cat", "directory": "/none", "upload": ""}, "warning", "No folder '/none'"),
        ({"command": "cat a.py | nonesuch"}, "info", "Not checked: what else the command runs"),
        ({"command": "cd /srv && ./sim"}, "info", "Not checked: what else the command runs"),
        ({"command": "timeout 60 ./rnu.sh"}, "info", "Not checked: what else the command runs"),
        (file("executable = /usr/bin/timeout\narguments = 60 x"), "info", "what else the command runs"),
        (file("executable = rnu.sh"), "warning", "No program 'rnu.sh'"),
        (file("executable = run.sh"), "success", "No job is given a.py"),
        (file("executable = run.sh\ninput = b.txt"), "warning", "'b.txt' is not among"),
        (file("executable = python3\narguments = a.py"), "warning", "not named in transfer_input_files"),
        (file("executable = run.sh\nqueue 9\ntransfer_input_files = b"), "warning", "'b' is not among"),
        (file("executable = run.$$(OpSys)"), "info", "depend on the machine"),
        (file("executable = run.sh\ntransfer_input_files = $(Step)\nqueue 9"), "warning", "6 more files"),
    ],
)
def test_the_verdict_follows_the_files(verdict, fields, colour, words):
    found, shown = verdict(fields)
    assert (found, words in shown) == (colour, True), shown


def test_a_program_on_the_machines_is_not_green_until_one_has_been_asked(verdict):
    colour, shown = verdict({"command": "/bin/cat"}, query="")
    assert (colour, "?check" in shown) == ("info", True)


def test_a_machine_that_is_away_proves_nothing(verdict, monkeypatch):
    def away(machine, user, request):
        raise agent_requests.MachineAway

    monkeypatch.setattr(reads, "listing", away)
    colour, shown = verdict({"command": "/bin/cta"})
    assert (colour, "Not checked: /bin/cta" in shown, "?check" in shown) == ("info", True, False)


@pytest.mark.parametrize("transfer", ["YES", "NO"])
@pytest.mark.parametrize(("program", "colour"), [("run.sh", "success"), ("rnu.sh", "warning")])
def test_a_program_is_looked_for_in_the_folder_on_the_access_point(grid, verdict, transfer, program, colour):
    grid.submit(
        "executable = /bin/true\ninitialdir = /home/ada\nqueue", access_point=grid.agents["node1"].machine
    )
    fields = file(f"executable = {program}\nshould_transfer_files = {transfer}")
    assert verdict(fields | {"beside": "1.0", "upload": ""})[0] == colour


def test_rest_asks_the_machines_only_when_told_to(verdict, api):
    body = {"description": "executable = /bin/cta\nqueue"}
    assert api.ok("POST", "/previews", body)["unchecked"] == ["/bin/cta"]
    found = api.ok("POST", "/previews", body | {"check_machines": True})
    assert (found["unchecked"], found["warnings"]) == ([], ["No program '/bin/cta' was found on node1."])
