"""One pass over one schedd.

A quiet pass asks for the totals, and then in one query for the jobs that changed state, those on open pages,
and the next slice of the rest, since an edit leaves no trace. Only if the totals disagree with ours, or once
in a while, does it list every job's id and state. Jobs that have left come from the history, which is read
from where the last pass stopped. So a job that came and went between two passes is counted too.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Count, Q

from caraway.language.values import quote
from scheduler import db
from scheduler.models import Job, RemoteCluster, Schedd, State
from scheduler.models.jobs import PROCS_PER_CLUSTER, job_key, keys_of_schedd
from scheduler.remote import watched_jobs
from scheduler.remote.attached import job_rows
from scheduler.remote.attached.job_rows import Name
from scheduler.remote.htcondor.bindings_client import Link
from scheduler.remote.htcondor.foreign_ads import Foreign

SLICE = 250
PAGE = 5000  # jobs in one answer
FIRST_HISTORY, MOST_HISTORY = 5000, 200_000
HISTORY_SECONDS, LISTING_SECONDS = 5, 600
LONG_CALL_SECONDS = 120
_SLACK = 3  # seconds by which a change may be stamped before it is committed
_MOST_RUNS = 60
PROJECTION = """
    ClusterId ProcId QDate Owner User JobStatus EnteredCurrentStatus JobUniverse JobPrio Cmd Args Arguments
    Iwd JobBatchName JobBatchId DAGManJobId DAGNodeName DAG_NodesTotal DAG_NodesDone DAG_NodesFailed
    AccountingGroup AcctGroup ConcurrencyLimits Requirements RequestCpus RequestMemory RequestDisk
    RequestGPUs HoldReason HoldReasonCode HoldReasonSubCode LastHoldReason LastHoldReasonCode
    LastHoldReasonSubCode ReleaseReason RemoveReason RemoteHost LastRemoteHost JobStartDate
    JobCurrentStartDate CompletionDate ExitCode ExitBySignal ExitSignal JobSuccessExitCode NumJobMatches
    NumJobStarts NumJobCompletions NumHolds TotalSuspensions RemoteWallClockTime RemoteUserCpu RemoteSysCpu
    ResidentSetSize CpusProvisioned DiskUsage ImageSize FileSystemDomain
""".split()  # noqa: SIM905
_LISTED = ["ClusterId", "ProcId", "QDate", "JobStatus", "EnteredCurrentStatus"]
_COMPARED = {
    State.HELD: "Held",
    State.SUSPENDED: "Suspended",
}  # the others count differently while in passage


@dataclass
class Memory:
    """What one pass leaves for the next. Losing it costs one listing."""

    since: float = 0
    """On the schedd's clock."""
    slice_after: int = 0
    history_at: float = 0
    listed_at: float = 0
    listing_seconds: float = 0
    disagreed: bool = False


def numbers_of(keys: Iterable[int]) -> dict[int, int]:
    """Each job's key as it would be with the schedd's own cluster number."""
    keys = list(keys)
    clusters = RemoteCluster.objects.filter(cluster__in={key // PROCS_PER_CLUSTER for key in keys})
    numbers = dict(clusters.values_list("cluster", "number"))
    split = ((key, *divmod(key, PROCS_PER_CLUSTER)) for key in keys)
    return {key: job_key(numbers[cluster], proc) for key, cluster, proc in split if cluster in numbers}


def _between(first: int, last: int) -> str:
    (low, low_proc), (high, high_proc) = divmod(first, PROCS_PER_CLUSTER), divmod(last, PROCS_PER_CLUSTER)
    if low == high:
        return f"(ClusterId == {low} && ProcId >= {low_proc} && ProcId <= {high_proc})"
    return (
        f"(ClusterId >= {low} && ClusterId <= {high} && (ClusterId > {low} || ProcId >= {low_proc})"
        f" && (ClusterId < {high} || ProcId <= {high_proc}))"
    )


def _runs(numbers: Iterable[int]) -> list[list[int]]:
    """First and last of each stretch of neighbours: the schedd tests every clause on every job."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number - runs[-1][1] in (1, 2, 3, PROCS_PER_CLUSTER):
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return runs


def _any_of(runs: list[list[int]]) -> str:
    return f"({_between(runs[0][0], runs[-1][1])} && ({' || '.join(_between(*run) for run in runs)}))"


def _spelt_once(names: list[str]) -> list[str]:
    """In the last spelling given, since a schedd may answer in the one that it was asked in."""
    return sorted({name.lower(): name for name in names}.values())


class Pass:
    def __init__(self, schedd: Schedd, link: Link, memory: Memory) -> None:
        self._schedd, self._link, self._memory = schedd, link, memory
        pool = schedd.pool
        self._projection = _spelt_once([*pool.job_attributes, *pool.attributes.split(), *PROJECTION])
        first, last = keys_of_schedd(schedd.id)
        self._queue = Job.objects.filter(id__gte=first, id__lte=last, in_queue=True).order_by("id")

    def make(self) -> None:
        memory, now = self._memory, time.time()
        summary = Foreign(self._link.call("summary", schedd=self._schedd.name))
        complete = bool(memory.since) and self._read_changes()
        agree = complete and self._agrees_with(summary)
        if not agree or now > memory.history_at + HISTORY_SECONDS:
            self._read_history()
            agree = complete and (agree or self._agrees_with(summary))
        # A busy schedd always differs a little from its totals of a moment ago, so listings are rationed
        rested = now > memory.listed_at + 20 * memory.listing_seconds
        if (
            not complete
            or (memory.disagreed and not agree and rested)
            or now > memory.listed_at + LISTING_SECONDS
        ):
            self._list()
            agree = True
        memory.since, memory.disagreed = summary.number("ServerTime") - _SLACK, not agree

    def still_there(self, keys: list[int]) -> set[int]:
        """Reads these jobs again. One whose number is now another job's is not there."""
        seen = set[int]()
        for runs in db.chunks(_runs(numbers_of(keys).values()), _MOST_RUNS):
            seen |= job_rows.record(self._schedd, self._query(_any_of(runs)))
        return seen.intersection(keys)

    def refresh(self, keys: list[int]) -> None:
        """After an action on these jobs."""
        if not self.still_there(keys).issuperset(keys):
            self._read_history()

    def _query(self, constraint: str, limit: int = -1) -> list[str]:
        asked = {"constraint": constraint, "projection": self._projection, "limit": limit}
        texts: list[str] = self._link.call("query", LONG_CALL_SECONDS, schedd=self._schedd.name, **asked)
        return texts

    def _read_changes(self) -> bool:
        """False if there were more than one answer holds."""
        memory = self._memory
        after = memory.slice_after
        rest = db.resumed(self._queue, Q(id__gt=after)) if after else self._queue
        keys = list(rest.values_list("id", flat=True)[: SLICE + 1])
        memory.slice_after = keys[SLICE - 1] if len(keys) > SLICE else 0
        in_slice = sorted(numbers_of(keys[:SLICE]).values())
        clauses = [f"EnteredCurrentStatus >= {memory.since:.0f}"]
        if in_slice:
            clauses.append(_between(in_slice[0], in_slice[-1]))
        if watched := _runs(
            numbers_of(set(watched_jobs.watched(self._schedd.id)) - set(keys[:SLICE])).values()
        ):
            clauses.append(_any_of(watched[:_MOST_RUNS]))
        texts = self._query(" || ".join(clauses), PAGE)
        job_rows.record(self._schedd, texts)
        return len(texts) < PAGE

    def _agrees_with(self, summary: Foreign) -> bool:
        def theirs(name: str) -> int:
            return summary.count(name) + summary.count(f"Scheduler{name}")

        ours = dict(self._queue.order_by().values_list("state").annotate(Count("id")))
        states = all(ours.get(state, 0) == theirs(name) for state, name in _COMPARED.items())
        return states and sum(ours.values()) == theirs("Jobs")

    def _read_history(self) -> None:
        schedd, began = self._schedd, time.time()
        texts = self._link.call(
            "history",
            LONG_CALL_SECONDS,
            schedd=schedd.name,
            projection=[*self._projection, "GlobalJobId"],
            since=f"GlobalJobId =?= {quote(schedd.last_in_history)}",
            limit=MOST_HISTORY if self._memory.since or schedd.heard_at else FIRST_HISTORY,
        )
        if texts:
            job_rows.record(schedd, texts, left=True)
            schedd.last_in_history = Foreign(texts[0]).text("GlobalJobId")
            with db.writing():
                schedd.save(update_fields=["last_in_history"])
        self._memory.history_at = began

    def _list(self) -> None:
        began = time.time()
        rows = self._link.call("rows", LONG_CALL_SECONDS, schedd=self._schedd.name, projection=_LISTED)
        theirs = {Name(*row[:3]): (row[3], row[4]) for row in sorted(rows)}
        keys = job_rows.keys_for(self._schedd, theirs)
        ours = {
            key: (state, at) for key, state, at in self._queue.values_list("id", "state", "entered_state_at")
        }
        self._memory.listing_seconds = time.time() - began
        for page in db.chunks(theirs, PAGE):
            differing = [name for name in page if ours.get(keys.get(name, 0)) != theirs[name]]
            if runs := _runs(job_key(name.cluster, name.proc) for name in differing):
                constraint = (
                    _any_of(runs) if 1 < len(runs) <= _MOST_RUNS else _between(runs[0][0], runs[-1][1])
                )
                job_rows.record(self._schedd, self._query(constraint))
        if missing := ours.keys() - keys.values():
            self._read_history()  # a job is written there before it leaves the queue
            job_rows.record_lost(self._schedd, sorted(missing))
        self._memory.listed_at = time.time()
