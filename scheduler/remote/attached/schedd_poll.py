"""One poll of one schedd's jobs.

A quiet poll asks for the schedd's totals, and then in one query for the jobs that changed state, those on
open pages, and the next slice of the rest, since a schedd cannot be asked which jobs were edited. Only if the
totals disagree with the mirror's, or once in a while, does it list every job's id and state.

Jobs that have left the queue come from the history, which is read from where the last poll stopped. So a job
that came and went between two polls is counted too.

A job's key here is in its schedd's own range. Its *remote key* is made of the schedd's own cluster number.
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
from scheduler.remote.attached import job_rows, probes
from scheduler.remote.attached.job_rows import RemoteName
from scheduler.remote.htcondor.bindings_client import BindingsClient
from scheduler.remote.htcondor.foreign_ads import ForeignAd

SLICE_SIZE = 250  # jobs that each poll reads again in case they were edited
PAGE_SIZE = 5000  # jobs in one answer
MOST_IN_FIRST_HISTORY = 5000  # jobs read from the history of a schedd that has just been attached
MOST_IN_HISTORY = 200_000
HISTORY_SECONDS = 5  # between two reads of the history, while the totals agree
LISTING_SECONDS = 600  # between two listings, while the totals agree
LONG_CALL_SECONDS = 120
_STAMP_SLACK = 3  # seconds by which a schedd may stamp a change before it commits it
_MOST_RANGES = 60  # in one constraint: the schedd tests every clause on every job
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
# The states whose totals are compared. A schedd counts the others differently while a job starts or ends
_COMPARED = {State.HELD: "Held", State.SUSPENDED: "Suspended"}

_Range = tuple[int, int]
"""A first and a last remote key."""


@dataclass
class Progress:
    """What one poll leaves for the next. Losing it costs one listing."""

    since: float = 0
    """The time on the schedd's clock up to which changes have been read, or 0 before the first poll."""
    slice_after: int = 0
    """The key after which the next slice begins."""
    history_at: float = 0
    listed_at: float = 0
    listing_seconds: float = 0
    """How long the last listing took."""
    disagreed: bool = False
    """Whether the last poll ended with totals that differed from the schedd's."""


class ScheddPoll:
    def __init__(self, schedd: Schedd, client: BindingsClient, progress: Progress) -> None:
        self._schedd = schedd
        self._client = client
        self._progress = progress
        pool = schedd.pool
        self._projection = _distinct_names([*pool.job_attributes, *pool.attributes.split(), *PROJECTION])
        first, last = keys_of_schedd(schedd.id)
        self._queue = Job.objects.filter(id__gte=first, id__lte=last, in_queue=True).order_by("id")

    def run(self) -> None:
        progress = self._progress
        now = time.time()
        totals = ForeignAd(probes.quick_call(self._schedd, self._client, "summary"))
        has_all_changes = bool(progress.since) and self._read_changes()
        agrees = has_all_changes and self._agrees_with(totals)
        if not agrees or now > progress.history_at + HISTORY_SECONDS:
            self._read_history()
            if has_all_changes and not agrees:
                agrees = self._agrees_with(totals)
        # A busy schedd always differs a little from its totals of a moment ago, so listings are rationed
        may_list_again = now > progress.listed_at + 20 * progress.listing_seconds
        still_disagrees = progress.disagreed and not agrees
        listing_is_due = now > progress.listed_at + LISTING_SECONDS
        if not has_all_changes or (still_disagrees and may_list_again) or listing_is_due:
            self._list_queue()
            agrees = True
        progress.since = totals.number("ServerTime") - _STAMP_SLACK
        progress.disagreed = not agrees

    def reread(self, keys: list[int]) -> set[int]:
        """Mirror these jobs again, and return those that the schedd still has in its queue.

        A job whose number has since gone to another is not among them.
        """
        found = set[int]()
        for ranges in db.chunks(_ranges(remote_keys(keys).values()), _MOST_RANGES):
            found |= job_rows.record(self._schedd, self._query(_in_any(ranges)))
        return found.intersection(keys)

    def refresh(self, keys: list[int]) -> None:
        """Mirror these jobs again, from the history if they have left the queue."""
        if not self.reread(keys).issuperset(keys):
            self._read_history()

    def _read_ads(self, name: str, is_routine: bool, **arguments: object) -> list[str]:
        """A routine read is small, so a schedd that is long over it has probably hung."""
        if is_routine:
            texts = probes.quick_call(self._schedd, self._client, name, LONG_CALL_SECONDS, **arguments)
        else:
            texts = self._client.call(name, LONG_CALL_SECONDS, schedd=self._schedd.name, **arguments)
        return list(texts)

    def _query(self, constraint: str, limit: int = -1, is_routine: bool = False) -> list[str]:
        return self._read_ads(
            "query", is_routine, constraint=constraint, projection=self._projection, limit=limit
        )

    def _read_changes(self) -> bool:
        """Mirror the changed and watched jobs and the next slice. False if one answer could not hold them."""
        clauses = [f"EnteredCurrentStatus >= {self._progress.since:.0f}"]
        in_slice = self._next_slice()
        if remote := remote_keys(in_slice).values():
            clauses.append(_between(min(remote), max(remote)))
        watched = set(watched_jobs.of_schedd(self._schedd.id)) - set(in_slice)
        if ranges := _ranges(remote_keys(watched).values()):
            clauses.append(_in_any(ranges[:_MOST_RANGES]))
        texts = self._query(" || ".join(clauses), PAGE_SIZE, is_routine=True)
        job_rows.record(self._schedd, texts)
        return len(texts) < PAGE_SIZE

    def _next_slice(self) -> list[int]:
        """The keys of the next jobs in the queue. After the last slice comes the first again."""
        after = self._progress.slice_after
        rest = db.resumed(self._queue, Q(id__gt=after)) if after else self._queue
        keys = list(rest.values_list("id", flat=True)[: SLICE_SIZE + 1])
        self._progress.slice_after = keys[SLICE_SIZE - 1] if len(keys) > SLICE_SIZE else 0
        return keys[:SLICE_SIZE]

    def _agrees_with(self, totals: ForeignAd) -> bool:
        def total(name: str) -> int:
            return totals.count(name) + totals.count(f"Scheduler{name}")  # the scheduler universe has its own

        mirrored = dict(self._queue.order_by().values_list("state").annotate(Count("id")))
        states_agree = all(mirrored.get(state, 0) == total(name) for state, name in _COMPARED.items())
        return states_agree and sum(mirrored.values()) == total("Jobs")

    def _read_history(self) -> None:
        schedd = self._schedd
        began = time.time()
        was_read_before = self._progress.since or schedd.heard_at
        newest_first = self._read_ads(
            "history",
            is_routine=bool(self._progress.since),
            projection=[*self._projection, "GlobalJobId"],
            since=f"GlobalJobId =?= {quote(schedd.last_in_history)}",
            limit=MOST_IN_HISTORY if was_read_before else MOST_IN_FIRST_HISTORY,
        )
        if newest_first:
            job_rows.record(schedd, newest_first, from_history=True)
            schedd.last_in_history = ForeignAd(newest_first[0]).text("GlobalJobId")
            with db.writing():
                schedd.save(update_fields=["last_in_history"])
        self._progress.history_at = began

    def _list_queue(self) -> None:
        """Compare every job's state and time of entering it with the mirror's, and read what differs."""
        began = time.time()
        rows = self._client.call("integers", LONG_CALL_SECONDS, schedd=self._schedd.name, projection=_LISTED)
        listed = {
            RemoteName(cluster, proc, queued_at): (state, entered_at)
            for cluster, proc, queued_at, state, entered_at in sorted(rows)
        }
        keys = job_rows.keys_for(self._schedd, listed)
        stored = self._queue.values_list("id", "state", "entered_state_at")
        mirrored = {key: (state, entered_at) for key, state, entered_at in stored}
        self._progress.listing_seconds = time.time() - began
        for page in db.chunks(listed, PAGE_SIZE):
            differing = [name for name in page if mirrored.get(keys.get(name, 0)) != listed[name]]
            if ranges := _ranges(job_key(name.cluster, name.proc) for name in differing):
                is_worth_listing = 1 < len(ranges) <= _MOST_RANGES
                constraint = _in_any(ranges) if is_worth_listing else _spanning(ranges)
                job_rows.record(self._schedd, self._query(constraint))
        if missing := mirrored.keys() - keys.values():
            self._read_history()  # a schedd writes a job there before it leaves the queue
            job_rows.record_lost(self._schedd, sorted(missing))
        self._progress.listed_at = time.time()


def remote_keys(keys: Iterable[int]) -> dict[int, int]:
    """The remote key of each mirrored job, by its key here."""
    keys = list(keys)
    clusters = RemoteCluster.objects.filter(cluster__in={key // PROCS_PER_CLUSTER for key in keys})
    numbers = dict(clusters.values_list("cluster", "number"))
    remote = {}
    for key in keys:
        cluster, proc = divmod(key, PROCS_PER_CLUSTER)
        if cluster in numbers:
            remote[key] = job_key(numbers[cluster], proc)
    return remote


def _ranges(keys: Iterable[int]) -> list[_Range]:
    """Few ranges that cover the remote keys. They bridge small gaps, and the step to the next cluster."""
    ranges: list[_Range] = []
    for key in sorted(keys):
        if ranges and key - ranges[-1][1] in (1, 2, 3, PROCS_PER_CLUSTER):
            ranges[-1] = ranges[-1][0], key
        else:
            ranges.append((key, key))
    return ranges


def _between(first: int, last: int) -> str:
    """A constraint for the jobs from one remote key to another."""
    low, low_proc = divmod(first, PROCS_PER_CLUSTER)
    high, high_proc = divmod(last, PROCS_PER_CLUSTER)
    if low == high:
        return f"(ClusterId == {low} && ProcId >= {low_proc} && ProcId <= {high_proc})"
    return (
        f"(ClusterId >= {low} && ClusterId <= {high} && (ClusterId > {low} || ProcId >= {low_proc})"
        f" && (ClusterId < {high} || ProcId <= {high_proc}))"
    )


def _spanning(ranges: list[_Range]) -> str:
    return _between(ranges[0][0], ranges[-1][1])


def _in_any(ranges: list[_Range]) -> str:
    """The first clause rules out most jobs, so that the schedd need not test each range on them."""
    each = " || ".join(_between(first, last) for first, last in ranges)
    return f"({_spanning(ranges)} && ({each}))"


def _distinct_names(names: list[str]) -> list[str]:
    """Each name once, in the last spelling given, since a schedd may answer in the spelling asked for."""
    return sorted({name.lower(): name for name in names}.values())
