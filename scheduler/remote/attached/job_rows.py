"""Writes a schedd's job ads to this pool's tables. A job whose ad has not changed costs no write."""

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
from scheduler.jobs.ads import overlaid, stored_part
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Cluster, Job, RemoteCluster, Schedd, State, Submission
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, FINISHED, PROCS_PER_CLUSTER, job_key
from scheduler.models.submissions import MAX_NAME, Universe
from scheduler.remote.attached import job_states, owners
from scheduler.remote.htcondor.foreign_ads import ForeignAd, with_unsafe_as_error

CHUNK = 1000  # jobs in one transaction
MOST_ATTRIBUTES = 300  # in each of a pool's lists of attributes to mirror
_NEVER = 1e18  # a mirrored job's `due_at`, so that it never asks for one of this pool's slots
# In a schedd's range of cluster ids, the half from here up is for numbers that are too large or used again
_FIRST_SPARE_NUMBER = CLUSTERS_PER_SCHEDD // 2
_NAMING_LINE = re.compile(r"^(ClusterId|ProcId|QDate) = (\d{1,12})$", re.MULTILINE | re.IGNORECASE)
_NOT_EDITS = frozenset({"imagesize", "diskusage", "iwd"})  # HTCondor changes these by itself


class RemoteName(NamedTuple):
    """A job as its schedd knows it. The time tells apart the jobs of a schedd that uses a number again."""

    cluster: int
    proc: int
    queued_at: int


class _ChangedJob(NamedTuple):
    name: RemoteName
    digest: int
    """Of the ad's text."""
    ad: ForeignAd
    attributes: Ad
    """The part of the ad that is not kept in columns."""


def keys_for(schedd: Schedd, names: Iterable[RemoteName]) -> dict[RemoteName, int]:
    """The key here of each of these jobs whose cluster has been mirrored."""
    names = list(names)
    cluster_ids: dict[tuple[int, int], int] = {}
    for numbers in db.chunks({name.cluster for name in names}, 5000):
        clusters = RemoteCluster.objects.filter(schedd=schedd, number__in=numbers)
        for number, queued_at, cluster_id in clusters.values_list("number", "queued_at", "cluster"):
            cluster_ids[number, queued_at] = cluster_id
    return {
        name: job_key(cluster_ids[name.cluster, name.queued_at], name.proc)
        for name in names
        if (name.cluster, name.queued_at) in cluster_ids
    }


def record(schedd: Schedd, texts: list[str], from_history: bool = False) -> set[int]:
    """Mirror the jobs with these ads. Returns the keys of those whose clusters had been mirrored before."""
    by_name = {_name_in(text): text for text in texts}
    names = sorted(name for name in by_name if name.proc < PROCS_PER_CLUSTER)
    known_keys = set[int]()
    for chunk in db.chunks(names, CHUNK):
        keys = keys_for(schedd, chunk)
        rows = Job.objects.filter(id__in=keys.values()).values_list("id", "mirror_digest", "left_at", "state")
        # A job whose ending is unknown is read again, in case its schedd lists it after all
        stored = {key: (digest, left_at) for key, digest, left_at, state in rows if state != State.UNKNOWN}
        changed = []
        for name in chunk:
            digest = zlib.crc32(by_name[name].encode(errors="replace"))
            stored_digest, left_at = stored.get(keys.get(name, 0), (None, None))
            if left_at is None and (from_history or digest != stored_digest):
                ad = ForeignAd(by_name[name])
                changed.append(_ChangedJob(name, digest, ad, with_unsafe_as_error(stored_part(ad.ad))))
        if changed:
            with open_ledger(schedd.pool.name) as ledger:
                _Writer(ledger, schedd, from_history).write(changed)
        known_keys.update(keys.values())
    return known_keys


def record_lost(schedd: Schedd, keys: list[int]) -> None:
    """End the jobs that a schedd, which did answer, has neither in its queue nor in its history."""
    for chunk in db.chunks(keys, CHUNK):
        with open_ledger(schedd.pool.name) as ledger:
            for job in ledger.load(Job.objects.filter(id__in=chunk, left_at=None)):
                lifecycle.record_gone(ledger, job)


def _name_in(text: str) -> RemoteName:
    """Read without parsing the whole ad. One with no ProcId gets a number that no job can have."""
    found = {name.lower(): int(number) for name, number in _NAMING_LINE.findall(text)}
    return RemoteName(
        found.get("clusterid", 0), found.get("procid", PROCS_PER_CLUSTER), found.get("qdate", 0)
    )


class _Writer:
    """Writes one schedd's new and changed jobs in one transaction."""

    def __init__(self, ledger: Ledger, schedd: Schedd, from_history: bool) -> None:
        self._ledger = ledger
        self._schedd = schedd
        self._from_history = from_history

    def write(self, changes: list[_ChangedJob]) -> None:
        keys = keys_for(self._schedd, (change.name for change in changes))
        jobs = {job.id: job for job in self._ledger.load(Job.objects.filter(id__in=keys.values()))}
        clusters = Cluster.objects.in_bulk({key // PROCS_PER_CLUSTER for key in keys.values()})
        new_by_cluster: dict[tuple[int, int], list[_ChangedJob]] = {}
        for change in changes:
            if job := jobs.get(keys.get(change.name, 0)):
                self._update(job, change)
            else:
                new_by_cluster.setdefault((change.name.cluster, change.name.queued_at), []).append(change)
        rows = []
        submission_ids = set()
        for members in new_by_cluster.values():
            key = keys.get(members[0].name)
            cluster = clusters[key // PROCS_PER_CLUSTER] if key else self._create_cluster(members[0])
            rows += self._new_rows(cluster, members)
            submission_ids.add(cluster.submission_id)
        if rows:
            db.insert(Job, list(rows[0]), [list(row.values()) for row in rows])
        if self._from_history and submission_ids:
            self._backdate_finished(submission_ids)

    def _backdate_finished(self, submission_ids: set[int]) -> None:
        """A submission first seen in the history finished when its last job left, and not now."""
        self._ledger.flush()
        jobs = Job.objects.filter(submission=OuterRef("id"))
        last_left_at = jobs.values("submission").annotate(at=Max("left_at")).values("at")
        just_finished = Submission.objects.filter(id__in=submission_ids, finished_at=self._ledger.now)
        just_finished.update(finished_at=Subquery(last_left_at))

    def _left_at(self, ad: ForeignAd) -> float | None:
        if not self._from_history:
            return None
        return min(ad.number("EnteredCurrentStatus") or self._ledger.now, self._ledger.now)

    def _ad_of(self, change: _ChangedJob) -> ForeignAd:
        """HTCondor may write a job to its history in any state. Here it is given a finished one."""
        ad = change.ad
        if self._from_history and ad.state not in FINISHED:
            ending = State.REMOVED if ad.text("RemoveReason") else State.UNKNOWN
            ad.override("JobStatus", str(ending.value))
        return ad

    def _update(self, job: Job, change: _ChangedJob) -> None:
        ad = self._ad_of(change)
        job_states.follow(self._ledger, job, ad)
        before = overlaid(job.cluster.ad, job.attributes)
        if self._from_history:
            after = overlaid(before, change.attributes)
        else:
            after = change.attributes | _origin_attributes(job.cluster.ad)
        columns = job_states.copied_columns(ad)
        edits = {
            name: [before[name], text]
            for name, text in after.items()
            if before.get(name, text) != text and name.lower() not in _NOT_EDITS
        }
        if columns["priority"] != job.priority:
            edits["JobPrio"] = [str(job.priority), str(columns["priority"])]
        own = _own_attributes(after, job.cluster.ad)
        lifecycle.refresh_mirrored(self._ledger, job, columns, own, change.digest, self._left_at(ad))
        if edits and not self._from_history:
            lifecycle.record_mirrored_edit(self._ledger, job, edits)
            self._note_references(change.attributes)

    def _new_rows(self, cluster: Cluster, members: list[_ChangedJob]) -> list[dict[str, Any]]:
        """Count a cluster's new jobs in the totals, and return their rows for one bulk insert."""
        shared = {
            "cluster_id": cluster.id,
            "submission_id": cluster.submission_id,
            "owner_id": cluster.owner_id,
            "has_policy": False,
            "due_at": _NEVER,
            "queued_at": cluster.created_at,
            "away": not self._from_history,
            "in_queue": not self._from_history,
        }
        origin = _origin_attributes(cluster.ad)
        # One instance stands for each job in turn, since a model instance is slow to make
        counted = Job(cluster=cluster, submission_id=cluster.submission_id)
        rows = []
        for change in members:
            ad = self._ad_of(change)
            row: dict[str, Any] = {
                **shared,
                **job_states.initial_columns(ad),
                **job_states.copied_columns(ad),
                "id": job_key(cluster.id, change.name.proc),
                "left_at": self._left_at(ad),
                "mirror_digest": change.digest,
                "attributes": db.as_json(_own_attributes(change.attributes | origin, cluster.ad)),
            }
            rows.append(row)
            counted.state = row["state"]
            counted.failed = row["failed"]
            counted.left_at = row["left_at"]
            lifecycle.count_mirrored(self._ledger, counted)
        first_proc = members[0].name.proc
        size = members[-1].name.proc + 1
        lifecycle.record_mirrored_submit(self._ledger, cluster, first_proc, size - first_proc)
        if size > cluster.size:
            Cluster.objects.filter(id=cluster.id).update(size=size)
        return rows

    def _create_cluster(self, first: _ChangedJob) -> Cluster:
        """The cluster's shared ad is that of the first of its jobs to be seen."""
        schedd = self._schedd
        number, _, queued_at = first.name
        owner = owners.owner_named(schedd.pool, first.ad.text("Owner"))
        user_id = owners.user_of(owner)
        cluster_id = self._free_cluster_id(number)
        batch = hashlib.sha256(f"{schedd.id} {owner.id} {_batch_of(first)}".encode()).hexdigest()
        origin = {
            "Pool": quote(schedd.pool.name),
            "ScheddName": quote(schedd.name),
            "ScheddClusterId": str(number),
        }
        cluster = Cluster.objects.create(
            id=cluster_id,
            submission_id=self._submission_for(batch, first, cluster_id, user_id),
            owner_id=user_id,
            ad=overlaid(first.attributes, origin),
            size=1,
            universe=Universe.SCHEDULER if _is_dagman(first.ad) else Universe.GRID,
            published=True,
            created_at=queued_at,
        )
        RemoteCluster.objects.create(
            cluster=cluster, schedd=schedd, number=number, queued_at=queued_at, owner=owner, batch=batch
        )
        self._note_references(first.attributes)
        return cluster

    def _submission_for(self, batch: str, first: _ChangedJob, cluster_id: int, user_id: int) -> int:
        """The id of the submission that the clusters of a batch share. The first of them creates it."""
        siblings = RemoteCluster.objects.filter(batch=batch)
        submission_id: int | None = siblings.values_list("cluster__submission", flat=True).first()
        if submission_id is not None:
            starts_later = Submission.objects.filter(id=submission_id, first_cluster__gt=cluster_id)
            starts_later.update(first_cluster=cluster_id)
            return submission_id
        program = basename(first.ad.text("Cmd"))
        name = first.ad.text("JobBatchName") or program or f"cluster {first.name.cluster}"
        submission = Submission.objects.create(
            name=name[:MAX_NAME],
            owner_id=user_id,
            pool=self._schedd.pool,
            first_cluster=cluster_id,
            published=True,
            created_at=first.name.queued_at,
        )
        return int(submission.id)

    def _free_cluster_id(self, number: int) -> int:
        """An id in the schedd's range, which ends in HTCondor's own number where it can."""
        base = self._schedd.id * CLUSTERS_PER_SCHEDD
        if number < _FIRST_SPARE_NUMBER and not Cluster.objects.filter(id=base + number).exists():
            return base + number
        first_spare = base + _FIRST_SPARE_NUMBER
        spares = Cluster.objects.filter(id__range=(first_spare, base + CLUSTERS_PER_SCHEDD - 1))
        return int(spares.aggregate(last=Max("id"))["last"] or first_spare) + 1

    def _note_references(self, ad: Ad) -> None:
        """Have the mirror read what a job's Requirements and Request* refer to, to explain its wait."""
        if self._from_history:
            return
        pool = self._schedd.pool
        expressions = [text for name, text in ad.items() if name.lower().startswith("requ")]
        for field, references_in in (
            ("slot_attributes", classads.target_references),
            ("job_attributes", classads.own_references),
        ):
            known = set(getattr(pool, field))
            wanted = known.union(*map(references_in, expressions))
            if len(known) < len(wanted) <= MOST_ATTRIBUTES:
                setattr(pool, field, sorted(wanted))
                pool.save(update_fields=[field])


def _origin_attributes(cluster_ad: Ad) -> Ad:
    """The attributes that the mirror adds, to say where a job is from."""
    return {name: cluster_ad[name] for name in ("Pool", "ScheddName", "ScheddClusterId")}


def _own_attributes(ad: Ad, cluster_ad: Ad) -> Ad:
    """What a job must store so that, laid over its cluster's ad, it gives this ad."""
    own = {name: text for name, text in ad.items() if cluster_ad.get(name) != text}
    if absent := cluster_ad.keys() - ad.keys():
        in_any_case = {name.lower() for name in own}
        own |= {name: "undefined" for name in absent if name.lower() not in in_any_case}
    return own


def _is_dagman(ad: ForeignAd) -> bool:
    return ad.integer("JobUniverse") == Universe.SCHEDULER and "condor_dagman" in ad.text("Cmd")


def _batch_of(job: _ChangedJob) -> str:
    """What the clusters of one submission have in common: their DAG, or their batch name."""
    ad = job.ad
    if parent := ad.count("DAGManJobId"):
        # DAGMan gives its nodes, and those of its sub-DAGs, the id of the outermost DAG as JobBatchId
        outermost = ad.text("JobBatchId").partition(".")[0]
        return f"dag {outermost or parent}"
    if _is_dagman(ad):
        return f"dag {job.name.cluster}"
    if name := ad.text("JobBatchName"):
        return f"name {name}"
    return f"{job.name.cluster} {job.name.queued_at}"
