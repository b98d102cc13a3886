"""condor_q's default view: one row for each batch name, and for each cluster that has none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from caraway.cli.job_status import HELD, IDLE, ON_A_MACHINE
from caraway.cli.output import as_number, format_time, one_line
from caraway.cli.value_text import format_value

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
_COUNTED_AS = {IDLE: "IDLE", HELD: "HOLD", **dict.fromkeys(ON_A_MACHINE, "RUN")}


class Batch:
    """One row of the table. A DAG's controller is not counted as a job, but gives the counts of nodes."""

    def __init__(self, owner: str, name: str, submitted: object, first: str) -> None:
        self.owner = owner
        self.name = name
        self.submitted = submitted
        self.first = self.last = first
        self.counts: Counter[str] = Counter()
        self.cluster_sizes: dict[str, int] = {}
        self.nodes: Counter[str] = Counter()
        self.unmaterialized = 0  # jobs that max_materialize or max_idle has yet to let into the queue

    def add(self, job: str, status: int, cluster_size: object) -> None:
        if not self.counts:
            self.first = job
        self.last = job
        self.counts[_COUNTED_AS.get(status, "DONE")] += 1
        self.cluster_sizes[job.partition(".")[0]] = int(as_number(cluster_size))

    def totals(self) -> dict[str, int]:
        """The row's numbers, by column title."""
        waiting = {title: self.counts[title] for title in ("RUN", "IDLE", "HOLD")}
        total = max(sum(self.cluster_sizes.values()), self.counts.total())
        done = max(total - sum(waiting.values()) - self.unmaterialized, 0)
        return waiting | (self.nodes or {"DONE": done, "TOTAL": total})

    def job_ids(self) -> str:
        if self.first == self.last:
            return self.first
        if len(self.cluster_sizes) == 1:
            return f"{self.first}-{self.last.partition('.')[2]}"
        return f"{self.first} ... {self.last}"


def group_jobs(rows: Iterable[list[Any]], count_in_history: Callable[[str], int]) -> list[Batch]:
    """Group jobs into batches. The rows hold an id and then COLUMNS, in the order of the ids.

    `count_in_history` gives how many of a cluster's jobs have left the queue.
    """
    throttled: Counter[tuple[Batch, str]] = Counter()
    batches: dict[tuple[str, str], Batch] = {}
    for job, status, owner, name, submitted, size, nodes, nodes_done, throttle in rows:
        key = (format_value(owner), format_value(name or f"ID: {job.partition('.')[0]}"))
        batch = batches.get(key)
        if batch is None:
            batch = Batch(one_line(key[0]), one_line(key[1]), submitted, job)
            batches[key] = batch
        if nodes is None:
            batch.add(job, status, size)
            if throttle is not None:
                throttled[batch, job.partition(".")[0]] += 1
        else:
            batch.nodes.update(TOTAL=int(as_number(nodes)), DONE=int(as_number(nodes_done)))
    for (batch, cluster), queued in throttled.items():
        batch.unmaterialized += max(batch.cluster_sizes[cluster] - queued - count_in_history(cluster), 0)
    return sorted(batches.values(), key=lambda batch: batch.owner)


def table(batches: list[Batch]) -> Iterator[str]:
    """The heading and the rows. HOLD is left out when there are jobs and none of them is held."""
    owner_width = max([5, *(len(batch.owner) for batch in batches)])
    name_width = max([11, *(len(batch.name) for batch in batches)]) if batches else 13
    shows_hold = not batches or any(batch.counts["HOLD"] for batch in batches)
    titles = ["DONE", "RUN", "IDLE", "HOLD", "TOTAL"] if shows_hold else ["DONE", "RUN", "IDLE", "TOTAL"]
    heading = " ".join(f"{title:>6}" for title in titles).replace(" RUN", "RUN ")
    yield f"{'OWNER':{owner_width}} {'BATCH_NAME':{name_width}}   SUBMITTED {heading} JOB_IDS"
    for batch in batches:
        totals = batch.totals()
        counts = " ".join(f"{totals[title] or '_':>6}" for title in titles)
        label = f"{batch.owner:{owner_width}} {batch.name:{name_width}}"
        yield f"{label} {format_time(batch.submitted)} {counts} {batch.job_ids()}"
