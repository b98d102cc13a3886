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
    """A constraint that the attribute is one of these cluster ids."""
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
    """Order the jobs so that each node follows its controller, with its indented name as its Owner."""
    children: defaultdict[int | None, list[Job]] = defaultdict(list)
    seen = set[int]()
    for job in jobs:
        parent = job["DAGManJobId"]
        cluster = cluster_of(job["id"])
        is_listed_node = isinstance(parent, int) and parent in seen and parent < cluster
        children[parent if is_listed_node else None].append(job)
        seen.add(cluster)
    stack = [(job, 0) for job in reversed(children[None])]
    while stack:
        job, depth = stack.pop()
        if depth:
            yield job | {"Owner": f"{' ' * depth}|-{job['DAGNodeName'] or job['Owner']}"}
        else:
            yield job
        stack += [(node, depth + 1) for node in reversed(children.pop(cluster_of(job["id"]), []))]
