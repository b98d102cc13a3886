"""How a DAG appears among jobs: as a controller job, whose nodes name its cluster in DAGManJobId."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from caraway.client.rest import Client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.job_tables import Job

CONTROLLER_UNIVERSE = 7
_IS_CONTROLLER = f"JobUniverse == {CONTROLLER_UNIVERSE}"


def cluster_of(job_id: str) -> int:
    return int(job_id.partition(".")[0])


def is_among(attribute: str, clusters: Iterable[int]) -> str:
    return f"member({attribute}, {{{', '.join(map(str, sorted(clusters)))}}})"


def with_their_nodes(client: Client, clusters: list[int]) -> str | None:
    """A constraint for the clusters and every node below them, or None if none of them is a DAG."""
    query = {"scope": "queue", "constraint": _IS_CONTROLLER, "columns": ["DAGManJobId"]}
    named = client.rows("/jobs/query", query | {"ids": [f"{cluster}.0" for cluster in clusters]})
    if not (controllers := {cluster_of(job) for job, _ in named}):
        return None
    for job, parent in client.rows("/jobs/query", query):  # in order of id, so a DAG precedes its sub-DAGs
        if isinstance(parent, int) and parent in controllers:
            controllers.add(cluster_of(job))
    return f"{is_among('ClusterId', clusters)} || {is_among('DAGManJobId', controllers)}"


def as_tree(jobs: Iterable[Job]) -> Iterator[Job]:
    """Each node after its controller, with its indented name in place of its owner."""
    below: defaultdict[int | None, list[Job]] = defaultdict(list)
    seen = set[int]()
    for job in jobs:
        parent, cluster = job["DAGManJobId"], cluster_of(job["id"])
        below[parent if isinstance(parent, int) and parent in seen and parent < cluster else None].append(job)
        seen.add(cluster)
    waiting = [(job, 0) for job in reversed(below[None])]
    while waiting:
        job, depth = waiting.pop()
        yield job | {"Owner": f"{' ' * depth}|-{job['DAGNodeName'] or job['Owner']}"} if depth else job
        waiting += [(node, depth + 1) for node in reversed(below.pop(cluster_of(job["id"]), []))]
