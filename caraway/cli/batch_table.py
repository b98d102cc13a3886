"""condor_q's default view: one row for each batch name, and for each cluster that has none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from caraway.cli.output import moment, number, one_line
from caraway.cli.value_text import shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COLUMNS = [
    "JobStatus",
    "Owner",
    "JobBatchName",
    "QDate",
    "TotalSubmitProcs",
    "DAG_NodesTotal",
    "DAG_NodesDone",
    "JobMaterializeLimit ?: JobMaterializeMaxIdle",
]
_COUNTED_AS = {1: "IDLE", 2: "RUN", 6: "RUN", 7: "RUN", 5: "HOLD"}


class Batch:
    """A DAG's controller is not counted as a job. It gives the numbers of nodes done and in all."""

    def __init__(self, owner: str, name: str, submitted: object, first: str) -> None:
        self.owner, self.name, self.submitted = owner, name, submitted
        self.first = self.last = first
        self.counts: Counter[str] = Counter()
        self.cluster_sizes: dict[str, int] = {}
        self.nodes: Counter[str] = Counter()
        self.to_come = 0  # jobs that max_materialize or max_idle has yet to let into the queue

    def add(self, job: str, status: int, cluster_size: object) -> None:
        self.first, self.last = self.first if self.counts else job, job
        self.counts[_COUNTED_AS.get(status, "DONE")] += 1
        self.cluster_sizes[job.partition(".")[0]] = int(number(cluster_size))

    def figures(self) -> dict[str, int]:
        waiting = {title: self.counts[title] for title in ("RUN", "IDLE", "HOLD")}
        total = max(sum(self.cluster_sizes.values()), self.counts.total())
        done = max(total - sum(waiting.values()) - self.to_come, 0)
        return waiting | (self.nodes or {"DONE": done, "TOTAL": total})

    def job_ids(self) -> str:
        if self.first == self.last:
            return self.first
        if len(self.cluster_sizes) == 1:
            return f"{self.first}-{self.last.partition('.')[2]}"
        return f"{self.first} ... {self.last}"


def gather(rows: Iterable[list[Any]], count_left: Callable[[str], int]) -> list[Batch]:
    """The rows hold COLUMNS, in the order of their ids. `count_left` counts a cluster's jobs in history."""
    throttled: Counter[tuple[Batch, str]] = Counter()
    batches: dict[tuple[str, str], Batch] = {}
    for job, status, owner, name, submitted, size, nodes, nodes_done, throttle in rows:
        key = (shown(owner), shown(name or f"ID: {job.partition('.')[0]}"))
        if (batch := batches.get(key)) is None:
            batch = batches[key] = Batch(one_line(key[0]), one_line(key[1]), submitted, job)
        if nodes is None:
            batch.add(job, status, size)
            if throttle is not None:
                throttled[batch, job.partition(".")[0]] += 1
        else:
            batch.nodes.update(TOTAL=int(number(nodes)), DONE=int(number(nodes_done)))
    for (batch, cluster), queued in throttled.items():
        batch.to_come += max(batch.cluster_sizes[cluster] - queued - count_left(cluster), 0)
    return sorted(batches.values(), key=lambda batch: batch.owner)


def table(batches: list[Batch]) -> Iterator[str]:
    """The heading and the rows. HOLD is left out when there are jobs and none of them is held."""
    owners = max([5, *(len(batch.owner) for batch in batches)])
    names = max([11, *(len(batch.name) for batch in batches)]) if batches else 13
    held = not batches or any(batch.counts["HOLD"] for batch in batches)
    titles = ["DONE", "RUN", "IDLE", *["HOLD"] * held, "TOTAL"]
    heading = " ".join(f"{title:>6}" for title in titles).replace(" RUN", "RUN ")
    yield f"{'OWNER':{owners}} {'BATCH_NAME':{names}}   SUBMITTED {heading} JOB_IDS"
    for batch in batches:
        figures = batch.figures()
        counts = " ".join(f"{figures[title] or '_':>6}" for title in titles)
        label = f"{batch.owner:{owners}} {batch.name:{names}}"
        yield f"{label} {moment(batch.submitted)} {counts} {batch.job_ids()}"
