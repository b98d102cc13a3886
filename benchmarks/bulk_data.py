"""Gives a pool a long queue, and a long history made of copies of its job 1.0, which has completed.

    python -m benchmarks.bulk_data QUEUED FINISHED

adds that many, to the pool in CARAWAY_HOME, and prints a session key for each user. Half of the queued jobs
are one submission; all others are in submissions of a hundred. A finished job has a run and an event.
"""

from __future__ import annotations

import copy
import os
import sys
import time
from collections.abc import Mapping

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
django.setup()

from django.db import connection, models  # noqa: E402
from django.test import Client  # noqa: E402

from caraway.language.submit import parse  # noqa: E402
from scheduler import db  # noqa: E402
from scheduler.db import create  # noqa: E402
from scheduler.models import Cluster, Event, Job, PoolState, Run, Submission, User  # noqa: E402
from scheduler.models.jobs import PROCS_PER_CLUSTER, job_key  # noqa: E402
from scheduler.submit import clusters  # noqa: E402

USERS = 20
CLUSTER_SIZE = 100
SUBMISSIONS_PER_TRANSACTION = 500
HISTORY_SECONDS = 5 * 86400
QUEUED = "executable = /bin/true\narguments = $(Process)\n+Shard = $(Process)\n{}\nqueue {}"
IDLE = "requirements = TARGET.NoSuchFeature =?= true"
HELD = "hold = true"
_KEY = f"c.id * {PROCS_PER_CLUSTER} + procs.n"


def _copy_for_each_job(row: models.Model, first: int, changes: Mapping[str, str]) -> None:
    """One statement that copies the row for each job of the clusters from `first` on."""
    quoted = connection.ops.quote_name
    meta = row._meta
    columns = [it.column or "" for it in meta.concrete_fields if it.column != "id" or "id" in changes]
    values = [changes.get(column, f"original.{quoted(column)}") for column in columns]
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {meta.db_table} ({", ".join(map(quoted, columns))})
            WITH RECURSIVE procs(n) AS
                (SELECT 0 UNION ALL SELECT n + 1 FROM procs WHERE n + 1 < {CLUSTER_SIZE})
            SELECT {", ".join(values)}
            FROM {meta.db_table} original CROSS JOIN {Cluster._meta.db_table} c CROSS JOIN procs
            WHERE original.id = {row.pk} AND c.id >= {first} ORDER BY c.id, procs.n"""
        )


def _create_clusters(original: Cluster, times: list[float], users: list[User]) -> int:
    """Create a submission and a cluster for each time. Returns the first cluster's id."""
    first = PoolState.load().last_cluster + 1
    PoolState.objects.update(last_cluster=first + len(times) - 1)
    submissions = [
        Submission(
            name=f"sweep-{key}",
            owner=users[key % len(users)],
            first_cluster=key,
            published=True,
            created_at=at,
            finished_at=at + 1,
            completed=CLUSTER_SIZE,
        )
        for key, at in enumerate(times, first)
    ]
    create(submissions)
    copies = []
    for submission in submissions:
        cluster = copy.copy(original)
        cluster.id = submission.first_cluster
        cluster.size = CLUSTER_SIZE
        cluster.created_at = submission.created_at
        cluster.submission = submission
        cluster.owner = submission.owner
        cluster.ad = original.ad | {"Owner": f'"{submission.owner}"', "JobBatchName": f'"{submission.name}"'}
        copies.append(cluster)
    Cluster.objects.bulk_create(copies)
    return first


def add_history(times: list[float], users: list[User]) -> None:
    job = Job.objects.select_related("cluster").get(id=job_key(1, 0))
    run = Run.objects.get(job=job)
    event = Event.objects.get(job=job, kind=Event.Kind.COMPLETED)
    attributes = """'{"Args":"\\"' || procs.n || '\\"","Shard":"' || procs.n || '"}'"""
    began, ended = "c.created_at", "c.created_at + 1"
    changes = {
        "id": _KEY,
        "cluster_id": "c.id",
        "submission_id": "c.submission_id",
        "owner_id": "c.owner_id",
        "attributes": f"({attributes})::jsonb" if connection.vendor == "postgresql" else attributes,
        "queued_at": began,
        "completed_at": ended,
        "left_at": ended,
    }
    for chunk in db.chunks(times, SUBMISSIONS_PER_TRANSACTION):
        with db.writing():
            first = _create_clusters(job.cluster, chunk, users)
            _copy_for_each_job(job, first, changes)
            _copy_for_each_job(
                run, first, {"job_id": _KEY, "created_at": began, "started_at": began, "ended_at": ended}
            )
            _copy_for_each_job(event, first, {"job_id": _KEY, "cluster_id": "c.id", "at": ended})


def add_queue(count: int, users: list[User]) -> None:
    """These are really submitted. A tenth are held, and the rest are idle, since no machine suits them."""
    for number in range(count // 2 // CLUSTER_SIZE):
        description = parse(QUEUED.format(IDLE if number % 5 else HELD, CLUSTER_SIZE))
        clusters.submit(users[number // 5 % len(users)], description, name=f"batch-{number}")
    clusters.submit(users[0], parse(QUEUED.format(IDLE, count // 2)), name="largest")


def main(queued: int, finished: int) -> None:
    users = [User.objects.get_or_create(username=f"user{number}")[0] for number in range(USERS)]
    postgresql = connection.vendor == "postgresql"
    now = time.time()
    with connection.cursor() as cursor:  # the copies need no check of each row's foreign keys
        cursor.execute(
            "SET session_replication_role = replica" if postgresql else "PRAGMA foreign_keys = OFF"
        )
    # Clusters' ids and times rise together, as in a real pool, even when this is run a second time
    earlier = Cluster.objects.filter(owner__in=users).order_by("-id").first()
    began = earlier.created_at if earlier else now - HISTORY_SECONDS
    count = finished // CLUSTER_SIZE
    ended = (began + now) / 2
    add_history([began + (ended - began) * step / count for step in range(count)], users)
    add_queue(queued, users)
    Cluster.objects.filter(created_at__gt=ended).filter(owner__in=users).update(created_at=ended)
    if postgresql:  # which its autovacuum would have done as the history grew
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
    for user in (User.objects.filter(is_superuser=True)[0], *users):
        client = Client()
        client.force_login(user)
        print(client.session.session_key)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
