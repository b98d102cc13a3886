"""Copying a submission's input files, and sending those of a cluster that was submitted with -spool."""

from __future__ import annotations

from caraway.errors import NotFound
from caraway.transfer.bundles import Readable
from scheduler.accounts import access
from scheduler.models import Cluster, Submission, Upload, User
from scheduler.submit import uploads


def copy_inputs(user: User, submission: Submission) -> Upload | None:
    """A new upload with the submission's input files, for submitting again. None if it has none."""
    access.require_control(user, submission)
    return uploads.copy(user, submission)


def spool_cluster_inputs(user: User, cluster_id: int, bundle: Readable) -> Cluster:
    """Store the cluster's input files, and release the jobs that were held for them."""
    cluster = Cluster.objects.filter(id=cluster_id, published=True).select_related("submission").first()
    if cluster is None:
        raise NotFound(f"There is no cluster {cluster_id}.")
    access.require_control(user, cluster.submission)
    uploads.spool_inputs(cluster, bundle, actor=user.username)
    return cluster
