"""Writes what a schedd said of its jobs. A job whose text is as it was last time costs no write."""

from __future__ import annotations

import hashlib
import re
import zlib
from collections.abc import Iterable
from posixpath import basename
from typing import Any, NamedTuple

from django.db.models import Max, OuterRef, Subquery

from caraway.language import classads
from caraway.language.values import Ad, quote
from scheduler import db
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import overlaid
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Cluster, Job, RemoteCluster, Schedd, State, Submission
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, FINISHED, PROCS_PER_CLUSTER, job_key
from scheduler.models.submissions import Universe
from scheduler.remote.attached import job_states, owners
from scheduler.remote.htcondor.foreign_ads import Foreign, within_limits
from scheduler.submit.clusters import MAX_NAME
from scheduler.submit.intake import stored_part

CHUNK = 1000  # jobs in one transaction
NEVER = 1e18  # when a mirrored job is due for one of our slots
MOST_NAMES = 300
_OWN_NUMBERS = (
    CLUSTERS_PER_SCHEDD // 2
)  # the rest of a block is for numbers that are too large, or used again
_IDENTITY = re.compile(r"^(ClusterId|ProcId|QDate) = (\d{1,12})$", re.MULTILINE | re.IGNORECASE)
_MEASURED = frozenset({"imagesize", "diskusage", "iwd"})  # HTCondor changes these by itself


class Name(NamedTuple):
    """A job, as its schedd knows it."""

    cluster: int
    proc: int
    queued_at: int


class _Seen(NamedTuple):
    name: Name
    digest: int
    ad: Foreign
    stored: Ad


def _name_in(text: str) -> Name:
    found = {name.lower(): int(number) for name, number in _IDENTITY.findall(text)}
    return Name(found.get("clusterid", 0), found.get("procid", PROCS_PER_CLUSTER), found.get("qdate", 0))


def keys_for(schedd: Schedd, names: Iterable[Name]) -> dict[Name, int]:
    """Of those whose cluster is known."""
    names, clusters = list(names), dict[tuple[int, int], int]()
    for numbers in db.chunks({name.cluster for name in names}, 5000):
        rows = RemoteCluster.objects.filter(schedd=schedd, number__in=numbers)
        clusters |= {(n, at): key for n, at, key in rows.values_list("number", "queued_at", "cluster")}
    known = ((name, clusters.get((name.cluster, name.queued_at))) for name in names)
    return {name: job_key(cluster, name.proc) for name, cluster in known if cluster}


def record(schedd: Schedd, texts: list[str], left: bool = False) -> set[int]:
    """`left`: they are from its history. Returns the keys of those whose clusters were known."""
    named = {name: text for text in texts if (name := _name_in(text)).proc < PROCS_PER_CLUSTER}
    seen = set[int]()
    for chunk in db.chunks(sorted(named), CHUNK):
        keys = keys_for(schedd, chunk)
        rows = Job.objects.filter(id__in=keys.values()).values_list("id", "mirror_digest", "left_at", "state")
        # One whose ending is unknown is read again, should its schedd list it after all
        known = {key: (digest, left_at) for key, digest, left_at, state in rows if state != State.UNKNOWN}
        changed = []
        for name in chunk:
            digest = zlib.crc32(named[name].encode(errors="replace"))
            before, left_at = known.get(keys.get(name, 0), (None, None))
            if left_at is None and (left or digest != before):
                ad = Foreign(named[name])
                changed.append(_Seen(name, digest, ad, within_limits(stored_part(ad.ad))))
        if changed:
            with open_ledger(schedd.pool.name) as ledger:
                _Writer(ledger, schedd, left).write(changed)
        seen.update(keys.values())
    return seen


def record_lost(schedd: Schedd, keys: list[int]) -> None:
    """For jobs that a schedd, which answered, has neither in its queue nor in its history."""
    for chunk in db.chunks(keys, CHUNK):
        with open_ledger(schedd.pool.name) as ledger:
            for job in ledger.load(Job.objects.filter(id__in=chunk, left_at=None)):
                lifecycle.record_gone(ledger, job)


class _Writer:
    def __init__(self, ledger: Ledger, schedd: Schedd, left: bool) -> None:
        self._book, self._schedd, self._left = ledger, schedd, left
        self._clusters: dict[tuple[int, int], Cluster] = {}

    def write(self, changed: list[_Seen]) -> None:
        keys = keys_for(self._schedd, (seen.name for seen in changed))
        jobs = {job.id: job for job in self._book.load(Job.objects.filter(id__in=keys.values()))}
        known = Cluster.objects.in_bulk({key // PROCS_PER_CLUSTER for key in keys.values()})
        for name, key in keys.items():
            self._clusters[name.cluster, name.queued_at] = known[key // PROCS_PER_CLUSTER]
        new: dict[tuple[int, int], list[_Seen]] = {}
        for seen in changed:
            if job := jobs.get(keys.get(seen.name, 0)):
                self._update(job, seen)
            else:
                new.setdefault((seen.name.cluster, seen.name.queued_at), []).append(seen)
        rows, submissions = [], set()
        for identity, members in new.items():
            cluster = self._clusters.get(identity) or self._make_cluster(members[0])
            rows += self._new_rows(cluster, members)
            submissions.add(cluster.submission_id)
        if rows:
            db.insert(Job, list(rows[0]), [list(row.values()) for row in rows])
        if self._left and submissions:  # they may have ended long before we looked
            self._book.flush()
            latest = (
                Job.objects.filter(submission=OuterRef("id")).values("submission").annotate(at=Max("left_at"))
            )
            ended = Submission.objects.filter(id__in=submissions, finished_at=self._book.now)
            ended.update(finished_at=Subquery(latest.values("at")))

    def _left_at(self, ad: Foreign) -> float | None:
        if not self._left:
            return None
        return min(ad.number("EnteredCurrentStatus") or self._book.now, self._book.now)

    def _read(self, seen: _Seen) -> Foreign:
        """HTCondor may write a job to its history in any state."""
        if self._left and seen.ad.state not in FINISHED:
            ending = State.REMOVED if seen.ad.text("RemoveReason") else State.UNKNOWN
            seen.ad.override("JobStatus", str(ending.value))
        return seen.ad

    def _update(self, job: Job, seen: _Seen) -> None:
        ledger, ad = self._book, self._read(seen)
        job_states.follow(ledger, job, ad)
        before = overlaid(job.cluster.ad, job.attributes)
        after = overlaid(before, seen.stored) if self._left else seen.stored | _marks(job.cluster.ad)
        columns = job_states.measures(ad)
        edits = {
            name: [before[name], text]
            for name, text in after.items()
            if before.get(name, text) != text and name.lower() not in _MEASURED
        }
        if columns["priority"] != job.priority:
            edits["JobPrio"] = [str(job.priority), str(columns["priority"])]
        own = _difference(after, job.cluster.ad)
        lifecycle.refresh_mirrored(ledger, job, columns, own, seen.digest, self._left_at(ad))
        if edits and not self._left:
            lifecycle.record_mirrored_edit(ledger, job, edits)
            self._note_references(seen.stored)

    def _new_rows(self, cluster: Cluster, members: list[_Seen]) -> list[dict[str, Any]]:
        rows, job = [], Job(cluster=cluster, submission_id=cluster.submission_id)
        shared: dict[str, Any] = {
            "cluster_id": cluster.id,
            "submission_id": cluster.submission_id,
            "owner_id": cluster.owner_id,
        }
        shared |= {"has_policy": False, "due_at": NEVER, "queued_at": cluster.created_at}
        marks = _marks(cluster.ad)
        for seen in members:
            ad, own = self._read(seen), _difference(seen.stored | marks, cluster.ad)
            row: dict[str, Any] = {**shared, **job_states.standing(ad), **job_states.measures(ad)}
            row |= {"away": not self._left, "in_queue": not self._left, "left_at": self._left_at(ad)}
            row |= {"id": job_key(cluster.id, seen.name.proc), "mirror_digest": seen.digest}
            rows.append(row | {"attributes": db.as_json(own)})
            job.state, job.failed, job.left_at = row["state"], row["failed"], row["left_at"]
            lifecycle.count_mirrored(self._book, job)
        first, size = members[0].name.proc, members[-1].name.proc + 1
        lifecycle.record_mirrored_submit(self._book, cluster, first, size - first)
        if size > cluster.size:
            Cluster.objects.filter(id=cluster.id).update(size=size)
        return rows

    def _make_cluster(self, first: _Seen) -> Cluster:
        schedd, ad, (number, _, queued_at) = self._schedd, first.ad, first.name
        owner, key = owners.owner_named(schedd.pool, ad.text("Owner")), self._free_id(number)
        user = owners.user_of(owner)
        is_dagman = ad.whole("JobUniverse") == Universe.SCHEDULER and "condor_dagman" in ad.text("Cmd")
        batch = hashlib.sha256(f"{schedd.id} {owner.id} {_batch(first, is_dagman)}".encode()).hexdigest()
        submission = (
            RemoteCluster.objects.filter(batch=batch).values_list("cluster__submission", flat=True).first()
        )
        if submission is None:
            name = ad.text("JobBatchName") or basename(ad.text("Cmd")) or f"cluster {number}"
            submission = Submission.objects.create(
                name=name[:MAX_NAME], owner_id=user, pool=schedd.pool, first_cluster=key, published=True,
                created_at=queued_at,
            ).id  # fmt: skip
        else:
            Submission.objects.filter(id=submission, first_cluster__gt=key).update(first_cluster=key)
        marks = {
            "Pool": quote(schedd.pool.name),
            "ScheddName": quote(schedd.name),
            "ScheddClusterId": str(number),
        }
        cluster = Cluster.objects.create(
            id=key, submission_id=submission, owner_id=user, ad=overlaid(first.stored, marks), size=1,
            universe=Universe.SCHEDULER if is_dagman else Universe.GRID, published=True, created_at=queued_at,
        )  # fmt: skip
        RemoteCluster.objects.create(
            cluster=cluster, schedd=schedd, number=number, queued_at=queued_at, owner=owner, batch=batch
        )
        self._note_references(first.stored)
        return cluster

    def _free_id(self, number: int) -> int:
        """Where it can, an id ends in HTCondor's own number."""
        block = self._schedd.id * CLUSTERS_PER_SCHEDD
        if number < _OWN_NUMBERS and not Cluster.objects.filter(id=block + number).exists():
            return block + number
        spare = Cluster.objects.filter(id__range=(block + _OWN_NUMBERS, block + CLUSTERS_PER_SCHEDD - 1))
        return int(spare.aggregate(last=Max("id"))["last"] or block + _OWN_NUMBERS) + 1

    def _note_references(self, ad: Ad) -> None:
        """So that jobs and slots are read with all that it takes to tell why a job waits."""
        pool = self._schedd.pool
        texts = [] if self._left else [text for name, text in ad.items() if name.lower().startswith("requ")]
        for field, read in (
            ("slot_attributes", classads.target_references),
            ("job_attributes", classads.own_references),
        ):
            known = set(getattr(pool, field))
            if len(known) < len(wanted := known.union(*map(read, texts))) <= MOST_NAMES:
                setattr(pool, field, sorted(wanted))
                pool.save(update_fields=[field])


def _marks(cluster_ad: Ad) -> Ad:
    return {name: cluster_ad[name] for name in ("Pool", "ScheddName", "ScheddClusterId")}


def _difference(ad: Ad, cluster_ad: Ad) -> Ad:
    own = {name: text for name, text in ad.items() if cluster_ad.get(name) != text}
    if absent := cluster_ad.keys() - ad.keys():
        respelt = {name.lower() for name in own}
        own |= {name: "undefined" for name in absent if name.lower() not in respelt}
    return own


def _batch(seen: _Seen, is_dagman: bool) -> str:
    """DAGMan gives its nodes, and those of its sub-DAGs, the id of the outermost DAG as JobBatchId."""
    ad = seen.ad
    if parent := ad.count("DAGManJobId"):
        return f"dag {ad.text('JobBatchId').partition('.')[0] or parent}"
    if is_dagman:
        return f"dag {seen.name.cluster}"
    return (
        f"name {name}" if (name := ad.text("JobBatchName")) else f"{seen.name.cluster} {seen.name.queued_at}"
    )
