"""Writes rows as release 0.1.0 did, migrates them, and prints what they became. See test_old_accounts.py."""

import json

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from scheduler.db import sequences

RELEASED = ("scheduler", "0012_cheaper_job_writes")


class OldPool:
    def __init__(self):
        if connection.vendor == "postgresql":  # this process's private server starts with today's tables
            connection.cursor().execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        call_command("migrate", *RELEASED, verbosity=0)
        self.apps = MigrationLoader(connection).project_state(RELEASED).apps
        self.machine = self.add("Machine", name="node1")

    def add(self, model, **fields):
        return self.apps.get_model("scheduler", model).objects.create(**fields)

    def cluster(self, owner, ad, source=""):
        key = self.apps.get_model("scheduler", "Cluster").objects.count() + 1
        made = {"owner": owner, "published": True, "created_at": 0}
        submission = self.add("Submission", name="old", first_cluster=key, finished_at=1, **made)
        return self.add("Cluster", id=key, submission=submission, ad=ad, source=source, size=1, **made)

    def job(self, cluster):
        times = {"queued_at": 0, "entered_state_at": 0, "left_at": 1, "in_queue": False, "state": 4}
        whose = {"cluster": cluster, "submission": cluster.submission, "owner": cluster.owner}
        return self.add("Job", id=cluster.id * 10**7, **whose, **times)

    def charge(self, owner, name, group=""):
        """An hour of one core, as a run, a priority and a period of usage."""
        shape = self.add("Shape", digest=name, owner=owner, submitter=name, ad={})
        ran = {"seat": 1, "created_at": 0, "ended_at": 3600, "ending": "exited", "machine": self.machine}
        self.add(
            "Run", job=self.job(self.cluster(owner, {})), shape=shape, submitter=name, group=group, **ran
        )
        self.add(
            "Submitter", name=name, real_priority=2.5, accounted_at=9, weighted_seconds=3600, first_used_at=0
        )
        self.add("UsagePeriod", starts_at=0, submitter=name, group=group, core_seconds=3600, counted_at=9)


def write_usage(old):
    old.add("AccountingGroup", name="ocean")
    ada, eve, smith = (old.add("User", username=name) for name in ("ada", "ocean.eve", "smith"))
    olga = old.add("User", username="olga", is_operator=True)
    for name in ("ada", "made-up.ada", "nice-user.ada"):
        old.charge(ada, name)
    for name in ("ocean.ada", "OCEAN.ada", "ocean"):
        old.charge(ada, name, "ocean")
    old.charge(ada, "deleted.ada", "deleted")
    old.charge(eve, "ocean.eve", "ocean")
    old.charge(smith, "john.smith")
    old.charge(olga, "ocean.guest", "ocean")
    old.charge(olga, "tides.olga")


def prune_newest_run(old):
    """Returns its id."""
    run = old.apps.get_model("scheduler", "Run").objects.latest("id")
    run.id += 1000
    run.save()
    old.apps.get_model("scheduler", "Run").objects.filter(id=run.id).delete()
    if connection.vendor == "postgresql":
        sequences.continue_after("scheduler_run", run.id)
    return run.id


def read_usage():
    from scheduler.models import AutoCluster, Run, Submitter, UsagePeriod

    return {
        "auto_clusters": {it.digest: it.asked for it in AutoCluster.objects.filter(runs__isnull=False)},
        "runs": {run.auto_cluster.digest: run.submitter for run in Run.objects.all()},
        "priorities": list(
            Submitter.objects.values_list("group", "user", "real_priority", "weighted_seconds")
        ),
        "usage": list(UsagePeriod.objects.values_list("group", "user", "core_seconds")),
    }


def write_sign_ins(old):
    from django.contrib.sessions.backends.db import SessionStore

    from scheduler.models import User

    def user(name, password="!unusable", session_of=None, **fields):
        row = old.add("User", username=name, password=password, **{"last_login": timezone.now()} | fields)
        if session_of:
            session = SessionStore()
            session["_auth_user_id"] = str(row.id)
            session["_auth_user_hash"] = User(password=session_of).get_session_auth_hash()
            session.create()
        return row

    call_command("migrate", "sessions", verbosity=0)
    user("by-proxy")
    user("admin-by-proxy", session_of="!unusable", is_superuser=True)
    user("by-password", password="md5$salt$hash")
    user("invited", last_login=None)
    user("reset", session_of="md5$salt$hash")
    user("admin-reset-long-ago", is_superuser=True)
    for name, is_active in (("active", True), ("disabled", False)):
        old.add("Token", name=name, digest=name, user=user(name, "md5$salt$hash", is_active=is_active))


def read_sign_ins():
    from scheduler.models import Token, User

    User.objects.update(is_active=True)
    return {
        "linked": dict(User.objects.exclude(proxy_name="").values_list("username", "proxy_name")),
        "tokens": list(Token.objects.usable().values_list("name", flat=True)),
        "signed_out": list(User.objects.filter(sign_outs__gt=0).values_list("username", flat=True)),
    }


def write_environments(old):
    owner, copied = old.add("User", username="copier"), {"Environment": '"PATH=/bin TOKEN=hunter2"'}
    old.cluster(owner, copied)  # its jobs are pruned, as are the next one's
    old.cluster(owner, copied, 'environment = "TOKEN=hunter2"\nqueue')
    old.job(old.cluster(owner, copied))
    old.job(old.cluster(owner, copied, "getenv = true\nqueue"))
    old.job(old.cluster(owner, {"Environment": '"THREADS=4"'}, "environment = THREADS=4\nqueue"))


def read_environments():
    from scheduler.maintenance import retention
    from scheduler.models import Cluster

    clusters = Cluster.objects.filter(owner__username="copier").order_by("id")
    at_once = [(cluster.ad.get("Environment"), cluster.source) for cluster in clusters.all()]
    retention.prune()
    files = settings.HOME.private.glob("*.sqlite3*")
    return {
        "environments": at_once,
        "expired": [cluster.ad.get("Environment") for cluster in clusters],
        "files_with_secret": [path.name for path in files if b"hunter2" in path.read_bytes()],
    }


if __name__ == "__main__":
    django.setup()
    old = OldPool()
    write_usage(old)
    pruned_run = prune_newest_run(old)
    write_environments(old)
    write_sign_ins(old)
    call_command("migrate", verbosity=0)
    ids = {"pruned_run": pruned_run, "last_run": sequences.last_id("scheduler_run")}
    print(json.dumps(ids | read_usage() | read_sign_ins() | read_environments()))
