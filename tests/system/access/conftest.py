"""A pool in which one user has something of every kind, each marked with a secret; and those who call it."""

import io
import shutil
from contextlib import contextmanager

import pytest
from django.db import transaction
from django.test import Client

from caraway.language.dag.workflow import Options
from caraway.protocol import SupplyInputs
from console.submit import saved_templates
from scheduler.dags.submission import accept_upload
from scheduler.files import agent_requests, spool
from scheduler.models import App, Token, Webhook
from scheduler.operations.config import snapshots
from scheduler.submit import uploads

SECRET = "xyzzy"
JOBS = f"""
executable = /opt/{SECRET}/run
arguments = {SECRET}
environment = "KEY={SECRET}"
output = {SECRET}.out
+Project = "{SECRET}"
+Rank2 = $(Process)
queue 3
requirements = TARGET.Has_{SECRET}
queue
"""


class World:
    """Job 1.0 has failed, 1.1 runs on node1, 1.2 is held, and 1.3 can run nowhere. Cluster 2 is a DAG."""

    secret, labels = SECRET, ("1.0", "1.1", "1.2", "1.3", "2.0")

    def __init__(self, grid, operator, outsider):
        owner, self.grid = grid.owner, grid
        App.objects.get_or_create(name="terminal", listens="nowhere")  # a test that commits deletes it
        agent = grid.join()
        inputs = self._upload({SECRET: SECRET})
        submission = grid.submit(
            JOBS, name="work", source=JOBS, on_publish=uploads.attaching(inputs)
        ).submission
        grid.act("hold", "1.2", reason=SECRET)
        grid.negotiate()
        grid.finish("1.0", exit_code=3)
        for name in ("stdout", "stderr", f"files/{SECRET}"):
            path = spool.outputs_folder(grid.job("1.0")) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(SECRET)
        files = self._upload({"a.dag": f"JOB {SECRET} a.sub", "a.sub": "executable = /bin/true\nqueue"})
        dag = accept_upload(owner, files, ["a.dag"], Options(), "flow").submission
        run = grid.job("1.1").run
        agent_request = agent_requests.send(
            agent.machine.id, owner, SupplyInputs(sources=[], known=[], most_bytes=1), run=run
        )
        spool.agent_request_file(agent_request).parent.mkdir(exist_ok=True)
        spool.agent_request_file(agent_request).write_text(SECRET)
        self.arguments = {
            **dict.fromkeys(("label", "job_id", "job"), "1.0"),
            **dict.fromkeys(("id", "submission_id"), submission.id),
            **dict.fromkeys(("word", "action"), "hold"),
            "dag": dag.id,
            "cluster": 1,
            "run": run.id,
            "agent_request": agent_request,
            "offset": 0,
            "name": "node1",
            "file": SECRET,
            "stream": "stdout",
            "kind": "csv",
            "username": outsider.username,
            "upload": self._upload({SECRET: SECRET}).id,
            "token_id": Token.objects.issue(user=owner, name=SECRET)[0].id,
            "template_id": saved_templates.save(owner, SECRET, {"command": SECRET}).id,
            "snapshot_id": snapshots.take("before", grid.admin).id,
        }
        """What goes into a route's path, by the name of the place."""
        self.users = {"owner": owner, "other user": outsider, "operator": operator, "admin": grid.admin}
        for user in self.users.values():
            mark = SECRET if user == owner else "own"
            Webhook.objects.create(owner=user, url=f"http://127.0.0.1/{mark}", secret=mark)
        self.tokens = {who: Token.objects.issue(user=user, name="t")[1] for who, user in self.users.items()}
        self.tokens["read-only token"] = Token.objects.issue(user=owner, name="t", read_only=True)[1]
        self.tokens |= {"agent": agent.secret, "other agent": grid.join("node2").secret}
        self._files = spool.listing(spool.area(""))
        self._spare = shutil.copytree(spool.area(""), spool.area("").with_name("spare"))

    def restore_spool(self):
        """Says whether it had changed."""
        if changed := spool.listing(spool.area("")) != self._files:
            shutil.rmtree(spool.area(""))
            shutil.copytree(self._spare, spool.area(""))
        return changed

    def _upload(self, files):
        upload = uploads.begin(self.grid.owner)
        for name, text in files.items():
            uploads.add(upload, name, io.BytesIO(text.encode()), len(text))
        return upload

    def client(self, who):
        """It carries all that the caller has: a user both a sign-in and a token."""
        headers = {"Authorization": f"Bearer {self.tokens[who]}"} if who in self.tokens else {}
        client = Client(headers=headers, raise_request_exception=False)
        if who in self.users:
            client.force_login(self.users[who])
        return client

    @contextmanager
    def undone(self):
        with transaction.atomic():
            yield
            transaction.set_rollback(True)


@pytest.fixture
def world(grid, operator, outsider, settings, tmp_path):
    settings.MEDIA_ROOT, settings.REQUESTS_PER_MINUTE = tmp_path / "spool", 0
    return World(grid, operator, outsider)
