"""Equivalent jobs: those that a hold, a release or a removal would change in exactly the same way.

A bulk action is worked out for one job of each set, and the ledger stores the result for them all.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from django.db.models import Aggregate, TextField

from scheduler import db
from scheduler.models import Cluster, Job
from scheduler.models.submissions import Universe

# Only a job with these values can be equivalent to another: it has no policy and was never matched
_ELIGIBLE = {"run_id": None, "has_policy": False, "matches": 0}
# These may differ: the three actions read attributes only for a policy, and overwrite the auto-cluster
_IGNORED = ("id", "attributes", "version", "auto_cluster_id")
# These need no comparing, since all of a cluster's eligible jobs agree in them
_SAME_IN_A_CLUSTER = (
    "submission_id", "owner_id", "has_policy", "matches", "run_id", "host", "away", "mirror_digest",
    "first_started_at", "started_at", "starts", "completions", "suspensions", "cpus", "memory_mb", "disk_kb",
    "exit_code", "exit_signal", "wall_seconds", "suspended_seconds", "user_cpu", "system_cpu",
    "peak_memory_kb", "measured", "image_size_kb", "peak_disk_kb", "scratch_files", "cpus_usage",
    "total_user_cpu", "total_system_cpu", "last_wall_seconds", "slot_seconds", "committed_seconds",
    "committed_slot_seconds", "committed_suspended_seconds", "inputs", "outputs",
)  # fmt: skip
_COMPARED = [
    field.attname for field in Job._meta.fields if field.attname not in _IGNORED + _SAME_IN_A_CLUSTER
]


class _CommaSeparated(Aggregate):
    function = "GROUP_CONCAT"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template="STRING_AGG(%(expressions)s::text, ',')")


def _grouped(keys: Collection[int]) -> list[tuple[list[int], int]]:
    """The eligible jobs in groups that agree in the compared columns: each group's keys, and its cluster."""
    eligible = Job.objects.filter(id__in=db.listed(keys), **_ELIGIBLE).order_by()
    groups = eligible.values(*_COMPARED).annotate(keys=_CommaSeparated("id"))
    return [
        (sorted(map(int, joined.split(","))), cluster_id)
        for joined, cluster_id in groups.values_list("keys", "cluster_id")
    ]


def among(keys: set[int]) -> dict[int, list[int]]:
    """For the first job of each set of equivalent jobs, the keys of the others. Vanilla universe only."""
    if db.all_alike(Job, keys, [*_COMPARED, *_ELIGIBLE]):  # the usual case, and far quicker than grouping
        first, *others = sorted(keys)
        return {first: others} if among({first}) else {}
    groups = _grouped(keys)
    # A second query, since a join would read the cluster once for each job
    clusters = Cluster.objects.filter(id__in=db.listed({cluster_id for _, cluster_id in groups}))
    vanilla = set(clusters.filter(universe=Universe.VANILLA).values_list("id", flat=True))
    return {first: others for (first, *others), cluster_id in groups if cluster_id in vanilla}
