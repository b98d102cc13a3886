"""Which user owns the mirrored jobs, and deleting what was mirrored of a pool."""

from __future__ import annotations

from django.db.models import F

from scheduler import db, signals
from scheduler.models import AttachedPool, Cluster, Event, Job, PoolOwner, RemoteCluster, Submission, User
from scheduler.models.jobs import PROCS_PER_CLUSTER, keys_of_schedd


def owner_named(pool: AttachedPool, name: str) -> PoolOwner:
    return PoolOwner.objects.get_or_create(pool=pool, name=name[:100] or "nobody")[0]


def user_of(owner: PoolOwner) -> int:
    """The id of the user mapped to the owner, or else of a stand-in who cannot sign in.

    It may create the stand-in, so it must be called in a write transaction.
    """
    if owner.user_id is None and owner.stand_in_id is None:
        name = f"{owner.name}@{owner.pool.name}"
        while User.objects.filter(username__iexact=name).exists():
            name += "+"
        owner.stand_in = User.objects.create_user(name, is_active=False)
        owner.save(update_fields=["stand_in"])
    return owner.user_id or owner.stand_in_id or 0


def reassign_jobs(owner: PoolOwner) -> None:
    """Give the owner's jobs, past and present, to the user whom it is now mapped to."""
    with db.writing():
        clusters = Cluster.objects.filter(remote__owner=owner)
        if clusters.exists():
            user = user_of(owner)
            submissions = clusters.values("submission")
            Job.objects.filter(submission__in=submissions).update(owner=user, version=F("version") + 1)
            Submission.objects.filter(id__in=submissions).update(owner=user)
            clusters.update(owner=user)
            signals.announce(signals.JOBS)


def forget_jobs(pool: AttachedPool) -> None:
    """Delete all that was mirrored of the pool. Nothing changes in the pool itself."""
    with db.writing():
        if schedds := list(pool.schedds.values_list("id", flat=True)):
            with db.indexed_meanwhile(Job.cluster.field, Event.cluster.field):
                for schedd in schedds:
                    _forget_clusters(schedd)
        pool.schedds.all().delete()
        pool.slots.all().delete()
        Submission.objects.filter(pool=pool).delete()
        signals.announce(signals.JOBS, signals.MACHINES)


def _forget_clusters(schedd: int) -> None:
    keys = keys_of_schedd(schedd)
    cluster_ids = [key // PROCS_PER_CLUSTER for key in keys]
    db.delete(Event.objects.filter(job__id__range=keys))
    db.delete(Event.objects.filter(job=None, cluster__id__range=cluster_ids))
    db.delete(Job.objects.filter(id__range=keys))
    db.delete(RemoteCluster.objects.filter(schedd=schedd))
    db.delete(Cluster.objects.filter(id__range=cluster_ids))


def detach(pool: AttachedPool) -> None:
    """Delete the pool's record, its mirror and its stand-in users."""
    with db.writing():
        forget_jobs(pool)
        stand_ins = list(pool.owners.exclude(stand_in=None).values_list("stand_in", flat=True))
        pool.delete()
        User.objects.filter(id__in=stand_ins, is_active=False, submissions=None).delete()
