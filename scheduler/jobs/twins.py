"""Jobs that a hold, a release or a removal cannot tell apart, so that it is worked out once for them all."""

from __future__ import annotations

from typing import Any

from django.db.models import Aggregate, Q, TextField

from scheduler import database
from scheduler.models import Cluster, Job
from scheduler.models.submissions import Universe

# Those moves read a job's attributes only if it has a policy, and they overwrite its shape
_OWN = ("id", "attributes", "version", "shape_id")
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


def among(keys: set[int]) -> dict[int, list[int]]:
    """For the first job of each set of twins, the keys of the others."""
    ends = database.unbroken(keys)
    jobs = Job.objects.filter(Q(id__range=ends) if ends else Q(id__in=database.listed(keys)))
    plain = jobs.filter(run=None, has_policy=False, matches=0)
    sets = plain.order_by().values(*_COMPARED).annotate(keys=_Joined("id")).values_list("keys", "cluster_id")
    found = [(sorted(map(int, joined.split(","))), cluster) for joined, cluster in sets]
    # A join would read the cluster once for each job
    clusters = Cluster.objects.filter(id__in=database.listed({cluster for _, cluster in found}))
    vanilla = set(clusters.filter(universe=Universe.VANILLA).values_list("id", flat=True))
    return {first: others for (first, *others), cluster in found if cluster in vanilla}
