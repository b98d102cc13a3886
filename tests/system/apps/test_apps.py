"""Apps that an admin has added, on real agents. The browser tests run the real JupyterLab."""

import asyncio
import os
import pwd

import pytest

from benchmarks.pools import running, until
from caraway.client.rest import Client
from caraway.client.streams import open_job_stream
from tests.support.app_jobs import files_after, start_app

pytestmark = pytest.mark.once("the database only holds the records")

# For each connection, it runs a line of shell and answers with the output
STAND_IN = """#!/usr/bin/python3
import os, socket, subprocess
if port := os.environ.get("APP_PORT"):
    listener = socket.create_server(("127.0.0.1", int(port)))
else:
    listener = socket.create_server(os.environ["APP_SOCKET"], family=socket.AF_UNIX)
while True:
    with listener.accept()[0] as client:
        subprocess.run(client.makefile().readline(), shell=True, stdout=client)
"""
RECORD = {"is_offered": "on", "program": "stand-in", "cpus": 1, "memory_mb": 100, "gpus": 0}
RECORDS = {
    "notes": {"listens": "socket", "command": 'exec "$APP_PROGRAM" # at $APP_SOCKET'},
    "board": {
        "listens": "port",
        "command": 'exec "$APP_PROGRAM" # at $APP_PORT, with $APP_SECRET',
        "secret_header": "Authorization: $APP_SECRET",
    },
    "broken": {"listens": "socket", "command": 'echo "cannot bind $APP_SOCKET"; exit 3'},
}


@pytest.fixture(scope="module")
def lab(kind, blank_home):
    with running(kind, "NUM_CPUS = 2", blank_home) as pool:
        yield pool
        pool.check()


@pytest.fixture(scope="module", autouse=True)
def agent(lab):
    """Only its machine has the program. That shares no files, and its scratch folders have long paths."""
    folder = lab.scratch()
    program = folder / "stand-in"
    program.write_text(STAND_IN)
    program.chmod(0o755)
    path = f"PATH={folder}:{os.environ['PATH']}"
    process = lab.add_agent("node2", "--scratch", str(folder / ("s" * 100)), through=("env", path))
    session = lab.session()
    for name, fields in RECORDS.items():
        lab.page("/admin/scheduler/app/add/", RECORD | fields | {"name": name, "title": name}, session)
    return process


def ask(pool, label, line):
    port = int(pool.run("condor_q", label, "-af", "AppReady").stdout.partition(":")[2])

    async def exchange():
        request = {"port": port} if port else {"socket": ".app/socket"}
        async with open_job_stream(Client(pool.url, pool.token), label, "port", request) as stream:
            await stream.write(f"{line}\n".encode())
            answer = b""
            while piece := await stream.read():
                answer += piece
            return answer.decode().split()

    return asyncio.run(exchange())


def test_saved_work_passes_from_each_job_to_the_next_however_it_ends(lab):
    first = start_app(lab, "notes", folder="new")
    ask(lab, first, 'mkdir d; echo one > d/kept; touch gone "$TMPDIR/junk"')
    assert files_after(lab, first, "end") == ["d/kept", "gone", "notes.log"]
    second = start_app(lab, "notes")
    assert ask(lab, second, "cat ~/d/kept; rm gone; touch new") == ["one"]
    first_run = lab.rows("condor_q", second, "-af", "AppReady")
    lab.run("condor_hold", second)
    lab.run("condor_release", second)
    until(lambda: lab.rows("condor_q", second, "-af", "AppReady") != first_run)
    assert files_after(lab, second, "remove") == ["d/kept", "new", "notes.log"]


def test_an_app_on_a_port_has_a_secret_and_outlives_its_agent(lab, agent):
    label = start_app(lab, "board", folder="new")
    secret, base_path = ask(lab, label, "echo $APP_SECRET $APP_BASE_PATH")
    assert (len(secret), base_path) == (64, f"/apps/{label}/")
    agent.kill()
    agent.start()
    until(lambda: "Took over 1" in agent.output())
    assert ask(lab, label, "echo $APP_SECRET") == [secret]
    files_after(lab, label, "end")


def test_a_failure_keeps_its_log(lab):
    label = start_app(lab, "broken", state="failed", folder="new")
    assert "cannot bind" in lab.page(f"/jobs/{label}/error-tail/")


def test_it_runs_in_its_owners_home_on_a_machine_that_shares_that(lab):
    label = start_app(lab, "terminal")
    shown = lab.run("condor_ssh_to_job", label, "pwd; echo $HOME").stdout.split()
    assert shown == [pwd.getpwuid(os.getuid()).pw_dir] * 2
    assert set(files_after(lab, label, "end")) <= {"terminal.log"}
