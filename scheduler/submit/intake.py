"""Turns the ads of a new cluster into rows of the job table, at a few microseconds each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from caraway.language import classads
from caraway.language.values import Ad, lowered
from caraway.protocol.hold_codes import HoldCode
from scheduler import db
from scheduler.jobs import deferral, policy_attributes
from scheduler.jobs.ads import DERIVED, JobAd, stored_part
from scheduler.models import AutoCluster, Cluster, Job, State
from scheduler.models.jobs import job_key
from scheduler.models.submissions import UNMATCHED
from scheduler.negotiation.auto_clusters import AutoClusterIndex
from scheduler.policy import rules
from scheduler.submit.admission import Gate

_MAX_INTEGER = 2**31 - 1
# The attributes that decide the values of _COLUMNS
_COLUMN_ATTRIBUTES = policy_attributes.PERIODIC | {
    "jobstatus",
    "jobprio",
    "holdreason",
    "holdreasoncode",
    "holdreasonsubcode",
}
_FROM_ID = frozenset(name for name, derived in DERIVED.items() if "id" in derived.columns)
_COLUMNS = (
    "state",
    "priority",
    "hold_reason",
    "hold_code",
    "hold_subcode",
    "has_policy",
    "due_at",
    "deadline",
)
_ROW = (
    "submission_id", "auto_cluster_id", "id", "attributes", "cluster_id", "owner_id", "in_queue", "queued_at",
    "entered_state_at", *_COLUMNS,
)  # fmt: skip

Draft = tuple[AutoCluster | None, tuple[Any, ...]]
"""A job's auto-cluster, and its row without the two ids that are known only under the writer's lock."""
_Evaluation = tuple[AutoCluster | None, tuple[Any, ...]]
"""A job's auto-cluster, and its values of _COLUMNS."""


def _integer(name: str, ad: Ad, default: int = 0) -> int:
    """The attribute's value, clamped to fit an integer column."""
    value = classads.attribute(name, ad)
    if isinstance(value, int | float) and abs(value) < 1e18:
        return max(-_MAX_INTEGER, min(int(value), _MAX_INTEGER))
    return default


def _columns(ad: Ad) -> dict[str, Any]:
    held = _integer("JobStatus", ad) == State.HELD
    reason = ""
    if held:
        given = classads.attribute("HoldReason", ad)
        reason = given[: rules.MAX_REASON] if isinstance(given, str) else "submitted on hold"
    return {
        "state": (State.HELD if held else State.IDLE).value,
        "priority": _integer("JobPrio", ad),
        "hold_reason": reason,
        "hold_code": _integer("HoldReasonCode", ad, HoldCode.SubmittedOnHold.value) if held else None,
        "hold_subcode": _integer("HoldReasonSubCode", ad) if held else None,
        "has_policy": policy_attributes.has_policy(ad),
        "due_at": 0,
        "deadline": None,
    }


class Intake:
    """Builds one cluster's job rows. `draft` computes them outside the writer's lock, and `write` inserts.

    `fixed` names the attributes that the server sets, which no job may override.
    """

    def __init__(self, cluster: Cluster, submitted_ad: Ad, fixed: Iterable[str], gate: Gate) -> None:
        self.states = Counter[int]()
        self._cluster = cluster
        self._gate = gate
        self._submitted = lowered(submitted_ad)
        self._dropped = frozenset(name.lower() for name in fixed)
        self._special = self._dropped | _COLUMN_ATTRIBUTES | DERIVED.keys()
        self._cluster_columns = _columns(self._submitted)
        self._auto_clusters = AutoClusterIndex()
        self._may_wait = not cluster.throttled and cluster.universe not in UNMATCHED
        self._reusable: dict[tuple[str, ...], bool] = {}
        at = cluster.created_at
        self._shared = (cluster.id, cluster.owner_id, not cluster.throttled, at, at)
        # One instance stands for each job in turn: making a model instance costs more than all the rest
        self._job = Job(cluster=cluster, owner_id=cluster.owner_id, queued_at=at, entered_state_at=at)

    def draft(self, differences: Iterable[Ad]) -> list[Draft]:
        """Check the next jobs and compute their rows. Each ad holds what differs from the cluster's."""
        self._auto_clusters.forget()
        drafts: list[Draft] = []
        evaluations: dict[tuple[str, ...], _Evaluation] = {}  # by the names of a job's own attributes
        for key, own in enumerate(differences, job_key(self._cluster.id, self.states.total())):
            names = tuple(own)
            evaluation = evaluations.get(names)
            if evaluation is None:
                evaluation = self._evaluate(key, own)
                own = self._job.attributes
                if self._can_reuse_evaluation(names):
                    evaluations[names] = evaluation
            auto_cluster, columns = evaluation
            self.states[columns[0]] += 1
            drafts.append((auto_cluster, (key, db.as_json(own), *self._shared, *columns)))
        return drafts

    def _evaluate(self, key: int, own: Ad) -> _Evaluation:
        """Check one job, and compute its columns. It has an auto-cluster only if it waits for a slot."""
        cluster = self._cluster
        job = self._job
        columns = self._cluster_columns
        if any(name.lower() in self._special for name in own):
            columns = _columns(self._submitted | lowered(own))
            own = stored_part(own, self._dropped)
        job.__dict__.update(columns, id=key, attributes=own)
        if job.has_policy and deferral.applies_to(ad := JobAd(job)):
            is_cron = deferral.next_cron_time(ad, cluster.created_at)  # raises if it never comes round
            if job.state == State.IDLE and not (is_cron and cluster.throttled):
                job.__dict__.update(deferral.schedule(job, cluster.created_at))
        self._gate.check(job)
        waits = self._may_wait and job.state == State.IDLE and job.deadline is None
        auto_cluster = self._auto_clusters.auto_cluster_of(job) if waits else None
        return auto_cluster, tuple(job.__dict__[name] for name in _COLUMNS)

    def _can_reuse_evaluation(self, names: tuple[str, ...]) -> bool:
        """Whether jobs that differ only in their ids and in these attributes all evaluate the same."""
        if names not in self._reusable:
            differing = {name.lower() for name in names}
            self._reusable[names] = not (
                self._cluster_columns["has_policy"]
                or differing & self._special
                or self._gate.reads_any(differing | _FROM_ID)
                or self._auto_clusters.reads_any(differing | _FROM_ID, self._cluster)
            )
        return self._reusable[names]

    def write(self, drafts: list[Draft]) -> None:
        current = self._auto_clusters.save()
        submission = self._cluster.submission_id
        rows = [
            (submission, auto_cluster.id if auto_cluster and current else None, *row)
            for auto_cluster, row in drafts
        ]
        db.insert(Job, _ROW, rows)
