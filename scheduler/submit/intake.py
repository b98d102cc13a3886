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

_LIMIT = 2**31 - 1
_SETTING_COLUMNS = policy_attributes.PERIODIC | {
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


def _whole(name: str, ad: Ad, default: int = 0) -> int:
    value = classads.attribute(name, ad)
    return (
        max(-_LIMIT, min(int(value), _LIMIT))
        if isinstance(value, int | float) and abs(value) < 1e18
        else default
    )


def _columns(ad: Ad) -> dict[str, Any]:
    held = _whole("JobStatus", ad) == State.HELD
    reason = classads.attribute("HoldReason", ad)
    return {
        "state": (State.HELD if held else State.IDLE).value,
        "priority": _whole("JobPrio", ad),
        "hold_reason": (reason[: rules.MAX_REASON] if isinstance(reason, str) else "submitted on hold")
        if held
        else "",
        "hold_code": _whole("HoldReasonCode", ad, HoldCode.SubmittedOnHold.value) if held else None,
        "hold_subcode": _whole("HoldReasonSubCode", ad) if held else None,
        "has_policy": policy_attributes.has_policy(ad),
        "due_at": 0,
        "deadline": None,
    }


class Intake:
    """`draft` does the thinking, outside the writer's lock; `write` does the writing, inside it."""

    def __init__(self, cluster: Cluster, submitted_ad: Ad, fixed: Iterable[str], gate: Gate) -> None:
        self.states = Counter[int]()
        self._cluster, self._gate = cluster, gate
        self._submitted = lowered(submitted_ad)
        self._dropped = frozenset(name.lower() for name in fixed)
        self._special = self._dropped | _SETTING_COLUMNS | DERIVED.keys()
        self._usual = _columns(self._submitted)
        self._cluster_index = AutoClusterIndex()
        self._may_wait = not cluster.throttled and cluster.universe not in UNMATCHED
        self._blind: dict[tuple[str, ...], bool] = {}
        at = cluster.created_at
        self._shared = (cluster.id, cluster.owner_id, not cluster.throttled, at, at)
        # One instance stands for each job in turn: making a model instance costs more than all the rest
        self._job = Job(cluster=cluster, owner_id=cluster.owner_id, queued_at=at, entered_state_at=at)

    def draft(self, differences: Iterable[Ad]) -> list[Draft]:
        self._cluster_index.forget()
        drafts: list[Draft] = []
        alike: dict[
            tuple[str, ...], tuple[AutoCluster | None, tuple[Any, ...]]
        ] = {}  # by their attributes' names
        for key, own in enumerate(differences, job_key(self._cluster.id, self.states.total())):
            if not (verdict := alike.get(names := tuple(own))):
                verdict = self._judge(key, own)
                own = self._job.attributes
                if self._is_blind_to(names):
                    alike[names] = verdict
            auto_cluster, columns = verdict
            self.states[columns[0]] += 1
            drafts.append((auto_cluster, (key, db.as_json(own), *self._shared, *columns)))
        return drafts

    def _judge(self, key: int, own: Ad) -> tuple[AutoCluster | None, tuple[Any, ...]]:
        """The job's auto-cluster if it is to wait for a slot, and its columns."""
        cluster, job, columns = self._cluster, self._job, self._usual
        if any(name.lower() in self._special for name in own):
            columns, own = _columns(self._submitted | lowered(own)), stored_part(own, self._dropped)
        job.__dict__.update(columns, id=key, attributes=own)
        if job.has_policy and deferral.applies_to(ad := JobAd(job)):
            is_cron = deferral.next_cron_time(ad, cluster.created_at)  # raises if it never comes round
            if job.state == State.IDLE and not (is_cron and cluster.throttled):
                job.__dict__.update(deferral.schedule(job, cluster.created_at))
        self._gate.check(job)
        waits = self._may_wait and job.state == State.IDLE and job.deadline is None
        return self._cluster_index.auto_cluster_of(job) if waits else None, tuple(
            job.__dict__[name] for name in _COLUMNS
        )

    def _is_blind_to(self, names: tuple[str, ...]) -> bool:
        """Whether jobs that differ only in their ids and in these attributes are all judged the same."""
        if names not in self._blind:
            differing = {name.lower() for name in names}
            self._blind[names] = not (
                self._usual["has_policy"]
                or differing & self._special
                or self._gate.reads_any(differing | _FROM_ID)
                or self._cluster_index.reads_any(differing | _FROM_ID, self._cluster)
            )
        return self._blind[names]

    def write(self, drafts: list[Draft]) -> None:
        current, submission = self._cluster_index.save(), self._cluster.submission_id
        rows = [
            (submission, auto_cluster.id if auto_cluster and current else None, *row)
            for auto_cluster, row in drafts
        ]
        db.insert(Job, _ROW, rows)
