"""Jobs that a hold, a release or a removal cannot tell apart, so that it is worked out once for them all."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from django.db.models import Aggregate, TextField

from scheduler import db
from scheduler.models import Cluster, Job
from scheduler.models.submissions import Universe

_PLAIN = {"run_id": None, "has_policy": False, "matches": 0}
# Those moves read a job's attributes only if it has a policy, and they overwrite its auto-cluster
_OWN = ("id", "attributes", "version", "auto_cluster_id")
# These are alike in all of a cluster's jobs that have no policy and have never been matched
_ALIKE = (
    "submission_id", "owner_id", "has_policy", "matches", "run_id", "host", "away", "mirror_digest",
    "first_started_at", "started_at", "starts", "completions", "suspensions", "cpus", "memory_mb", "disk_kb",
    "exit_code", "exit_signal", "wall_seconds", "suspended_seconds", "user_cpu", "system_cpu",
    "peak_memory_kb",
)  # fmt: skip
_COMPARED = [field.attname for field in Job._meta.fields if field.attname not in _OWN + _ALIKE]


class _Joined(Aggregate):
    function = "GROUP_CONCAT"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template="STRING_AGG(%(expressions)s::text, ',')")


def _sets(keys: Collection[int]) -> Any:
    plain = Job.objects.filter(id__in=db.listed(keys), **_PLAIN).order_by()
    return plain.values(*_COMPARED).annotate(keys=_Joined("id")).values_list("keys", "cluster_id")


def among(keys: set[int]) -> dict[int, list[int]]:
    """For the first job of each set of twins, the keys of the others."""
    if db.all_alike(Job, keys, [*_COMPARED, *_PLAIN]):  # as is usual, and far quicker than grouping
        first, *others = sorted(keys)
        return dict.fromkeys(among({first}), others)
    found = [(sorted(map(int, joined.split(","))), cluster) for joined, cluster in _sets(keys)]
    # A second query, since a join would read the cluster once for each job
    clusters = Cluster.objects.filter(id__in=db.listed({cluster for _, cluster in found}))
    vanilla = set(clusters.filter(universe=Universe.VANILLA).values_list("id", flat=True))
    return {first: others for (first, *others), cluster in found if cluster in vanilla}
