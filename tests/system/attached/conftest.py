"""A real HTCondor pool, attached to the Caraway in this process through the admin site's own forms."""

import os

import pytest
from django.core.cache import cache
from django.test import Client
from django.urls import reverse

from benchmarks.pools import until
from benchmarks.pools.attached_site import CONSOLE, OWNER, running_site
from scheduler import signals, waits
from scheduler.models import AttachedPool, Job, Launch, PoolOwner
from scheduler.models.jobs import FIRST_MIRRORED_KEY
from scheduler.remote.attached import call_worker, mirror, probes
from scheduler.remote.grid import manager
from scheduler.remote.htcondor import bindings_client
from tests.support.commands import needs_root

CONFIG = """NUM_CPUS = 4
GROUP_NAMES = physics physics.theory
GROUP_QUOTA_physics = 3
GROUP_QUOTA_physics.theory = 1
SOLVER_LIMIT = 1
UPDATE_INTERVAL = 2
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_UPDATE_INTERVAL = 1
"""


@pytest.fixture(scope="package")
def started_site():
    needs_root()
    with running_site(CONFIG) as started:
        yield started


@pytest.fixture
def site(started_site):
    """With nothing in its queue or its history."""
    yield started_site
    bindings_client.close_idle_clients(every=True)
    started_site.run("condor_qedit", "-constraint", "true", "LeaveJobInQueue", "false", check=False)
    started_site.run("condor_rm", "-all", check=False)
    until(lambda: not started_site.rows("condor_q", "-allusers", "-af", "ClusterId"))
    for history in started_site.home.glob("spool/history*"):
        os.truncate(history, 0)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """On a busy machine a sound schedd may be silent for seconds, and must not be taken to have hung."""
    monkeypatch.setattr(probes, "SHORT_TIMEOUT_SECONDS", bindings_client.TIMEOUT_SECONDS)


@pytest.fixture
def as_admin(grid, monkeypatch):
    """With no worker in this process, whoever waits for a call answers it."""
    monkeypatch.setattr(signals, "wake_in", lambda *_: None)
    monkeypatch.setattr(signals, "_wake_now", lambda *_: None)
    monkeypatch.setattr(waits, "sleep", lambda _: call_worker.answer_calls())
    client = Client()
    client.force_login(grid.admin)
    return client


class Attached:
    def __init__(self, site, admin):
        self.site, self.admin = site, admin
        fields = {
            "name": "campus",
            "collector": site.collector,
            "token": site.token(CONSOLE),
            "mirrored": "on",
        }
        assert admin.post(reverse("admin:scheduler_attachedpool_add"), fields).status_code == 302
        self.pool = AttachedPool.objects.get()
        until(lambda: self.poll() or self.pool.schedds.exclude(heard_at=None))

    def map(self, user, name=OWNER, token=True):
        fields = {"pool": self.pool.id, "name": name, "user": user.id, "token": self.site.token(name) * token}
        known = PoolOwner.objects.filter(name=name).first()
        page = "admin:scheduler_poolowner_" + ("change" if known else "add")
        assert self.admin.post(reverse(page, args=[known.id] if known else []), fields).status_code == 302

    def poll(self):
        """A poll by the mirror and by the grid manager, as if every pause had passed."""
        for part in ("collector", "priorities", *self.pool.schedds.values_list("id", flat=True)):
            if schedule := cache.get(key := mirror.schedule_key(self.pool, part)):
                schedule.due_at = 0
                cache.set(key, schedule)
        mirror.poll()
        Launch.objects.update(look_at=0)
        manager.poll()

    def until(self, check):
        return until(lambda: self.poll() or check())

    def label(self, cluster, proc=0):
        """The id here of one of HTCondor's jobs."""
        mirrored = Job.objects.filter(id__gte=FIRST_MIRRORED_KEY, cluster__remote__number=cluster)
        return self.until(lambda: [job.label for job in mirrored.all() if job.proc == proc])[0]


@pytest.fixture
def attached(site, as_admin):
    return Attached(site, as_admin)
