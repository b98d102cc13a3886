"""Stores a small pool of this release, which every later one must open. Run it once for each release:

    python -m tests.system.releases.store

The pool is caught in a crash: a job has ended while the server was away, so only the agent's journal knows.
"""

import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.pools import until
from benchmarks.pools.caraway import CARAWAY, caraway_pool
from benchmarks.pools.pool import clean_environment
from caraway import __version__
from tests.support.rest_calls import upload

HOST, ADMIN = "stored", "admin"
SECRETS = {name: f"stored-{name}" for name in ("secret-key", "admin-token", "agent-token", "agent/instance")}
CONFIG = """
NUM_CPUS = 2
MEMORY = 4096
DISK = 1000000
JOB_DEFAULT_REQUESTDISK = 1024
SPOOL_RETENTION_DAYS = 36500
MAX_JOBS_PER_OWNER = 4321
"""
SORT = "executable = /usr/bin/sort\narguments = -o sorted herbs\ntransfer_input_files = herbs\n"
HERBS = "fennel\ncaraway\ndill\n"
FLOW = {
    "flow.dag": "JOB first first.sub\nJOB second second.sub\nPARENT first CHILD second\n",
    "first.sub": f"{SORT}queue\n",
    "second.sub": "executable = /bin/cat\ninput = sorted\nhold = true\nqueue\n",
    "herbs": HERBS,
}
_FOUND = f"""
from django.core.management import call_command
call_command("migrate", verbosity=0)
admin = User.objects.create_superuser({ADMIN!r})
machine = Machine.objects.create(name={HOST!r}, is_access_point=True)
Token.objects.issue({SECRETS["admin-token"]!r}, name="stored", user=admin)
Token.objects.issue({SECRETS["agent-token"]!r}, name="stored", machine=machine)
"""


def write_secrets(home):
    for name, secret in SECRETS.items():
        (home / "data" / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "data" / name).write_text(secret)


def fill(pool):
    """Job 1.0 has ended, 2.0 is held, 3.0 runs, and DAG 4 waits for its held second node, 6.0."""

    def submit(path, inputs, **body):
        status, answer = pool.api("POST", path, body | {"upload": upload(pool, inputs)})
        assert status == 201, answer

    def reaches(job, state):
        until(lambda: pool.api("GET", f"/jobs/{job}")[1].get("state") == state, 120)

    submit("/submissions", {"herbs": HERBS}, name="ended", description=f"{SORT}queue")
    submit("/submissions", {"herbs": HERBS}, name="held", description=f"{SORT}hold = true\nqueue")
    submit(
        "/submissions",
        {"nap": "#!/bin/sh\nsleep 600 & wait\nexit 7\n"},
        description="executable = nap\nqueue",
    )
    submit("/dags", FLOW, files=["flow.dag"])
    reaches("1.0", "completed")
    reaches("6.0", "held")
    until(lambda: pool.api("GET", "/jobs/3.0/runs")[1]["runs"][0]["started_at"])


def crash(pool):
    agent = psutil.Process(int((pool.home / "data/agent/agent.pid").read_text()))
    (nap,) = [each for each in agent.children(recursive=True) if each.name() == "sleep"]
    pool.kill()
    nap.kill()
    until(lambda: b'"exit_code":7' in (pool.home / "data/agent/results").read_bytes())
    agent.kill()


def store(target):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        write_secrets(home := Path(top, "home"))
        environment = clean_environment() | {"CARAWAY_HOME": str(home)}
        subprocess.run([CARAWAY, "shell", "-c", _FOUND], env=environment, check=True)
        with caraway_pool("caraway", home, None) as pool:
            assert pool.api("POST", "/configuration/import", {"text": CONFIG})[0] == 200
            fill(pool)
            crash(pool)
            target.mkdir()
            pool.manage("backup", target / "backup.zip")
        shutil.copytree(home / "data/spool", target / "spool")
        shutil.copy(home / "data/agent/results", target / "journal")
        with closing(sqlite3.connect(home / "data/caraway.sqlite3")) as database:
            text = "\n".join([*database.iterdump(), ""])
        assert top not in text
        (target / "database.sql").write_text(text)


if __name__ == "__main__":
    store(Path(__file__).with_name(__version__))
