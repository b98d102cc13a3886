"""condor_q's default view: one row for each batch name, and for each cluster that has none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from console.cli.ad_text import shown
from console.cli.output import moment, number, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COLUMNS = ["JobStatus", "Owner", "JobBatchName", "QDate", "TotalSubmitProcs"]
_COUNTED_AS = {1: "IDLE", 2: "RUN", 6: "RUN", 7: "RUN", 5: "HOLD"}


class Batch:
    def __init__(self, owner: str, name: str, submitted: object, first: str) -> None:
        self.owner, self.name, self.submitted = owner, name, submitted
        self.first = self.last = first
        self.counts: Counter[str] = Counter()
        self.cluster_sizes: dict[str, int] = {}

    def figures(self) -> dict[str, int]:
        waiting = self.counts["RUN"] + self.counts["IDLE"] + self.counts["HOLD"]
        total = max(sum(self.cluster_sizes.values()), self.counts.total())
        return {"DONE": total - waiting, "TOTAL": total} | {
            n: self.counts[n] for n in ("RUN", "IDLE", "HOLD")
        }

    def job_ids(self) -> str:
        if self.first == self.last:
            return self.first
        if len(self.cluster_sizes) == 1:
            return f"{self.first}-{self.last.partition('.')[2]}"
        return f"{self.first} ... {self.last}"


def gather(rows: Iterable[list[Any]]) -> list[Batch]:
    """The rows hold COLUMNS, in the order of their ids."""
    batches: dict[tuple[str, str], Batch] = {}
    for job, status, owner, name, submitted, size in rows:
        cluster = job.partition(".")[0]
        key = (shown(owner), shown(name or f"ID: {cluster}"))
        if (batch := batches.get(key)) is None:
            batch = batches[key] = Batch(one_line(key[0]), one_line(key[1]), submitted, job)
        batch.last = job
        batch.counts[_COUNTED_AS.get(status, "DONE")] += 1
        batch.cluster_sizes[cluster] = int(number(size))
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
