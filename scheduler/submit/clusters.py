"""Queueing a description's jobs as one cluster: all of them, or none.

A small cluster takes one transaction. A large one is inserted in hidden chunks, so that other writers are not
kept waiting, and one last transaction publishes it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from django.db.models import F

from caraway.errors import BadInput, Conflict
from caraway.language import classads, urls
from caraway.language.submit import Context, Description, Expansion, expand
from caraway.language.values import Ad, lowered, quote
from scheduler import db, signals
from scheduler.accounts import keys
from scheduler.config import Knobs, knobs
from scheduler.db import by_id
from scheduler.execution.user_logs import LOG_ATTRIBUTES
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import overlaid, stored_part
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Cluster, Job, Machine, PoolState, Submission, User
from scheduler.models.jobs import in_cluster
from scheduler.models.submissions import MAX_NAME, Universe
from scheduler.policy import throttles
from scheduler.remote.backends import resources
from scheduler.submit import admission, environments
from scheduler.submit.intake import Intake
from scheduler.submit.subscriptions import subscribe

CHUNK = 5000
ABANDONED_AFTER = 3600  # seconds for which a cluster may stay hidden

OnPublish = Callable[[Ledger, Cluster], None]


@dataclass(frozen=True)
class Receipt:
    submission: Submission
    cluster: Cluster
    count: int
    warnings: list[str]
    repeated: bool = False
    """The idempotency key had been used, and this is what it submitted then."""


class _IdTaken(Exception):
    """Another submission took the cluster id that this one had counted on."""


class _KeyUsed(Exception):
    """Another request with the same idempotency key was published first."""


@dataclass(frozen=True)
class _Request:
    """The arguments of `submit`, and the knobs as they were when it was called."""

    by: User
    description: Description
    knobs: Knobs
    name: str = ""
    access_point: Machine | None = None
    spool: bool = False
    uploaded: frozenset[str] = frozenset()
    idempotency_key: str = ""
    request_digest: str = ""
    source: str = ""
    into: Submission | None = None
    attributes: Ad | None = None
    on_publish: OnPublish | None = None
    nodes: int = 1
    asked_by: User | None = None
    reason: str = ""

    @property
    def actor(self) -> str:
        return (self.asked_by or self.by).username


def submit(
    by: User,
    description: Description,
    *,
    name: str = "",
    access_point: Machine | None = None,
    spool: bool = False,
    uploaded: Iterable[str] = (),
    idempotency_key: str = "",
    request_digest: str = "",
    source: str = "",
    into: Submission | None = None,
    attributes: Ad | None = None,
    on_publish: OnPublish | None = None,
    nodes: int = 1,
    asked_by: User | None = None,
    reason: str = "",
) -> Receipt:
    """Queue the jobs, or raise and queue nothing.

    A used `idempotency_key` gives the earlier receipt, or is refused if `request_digest` is not the same.
    `into` is a submission to add the cluster to. `attributes` override the description's, for every job.
    `on_publish` runs in the transaction that publishes the cluster, and may raise to prevent that.
    `nodes` is the size of the DAG that the cluster is a node of.
    `asked_by` is whom the events name, if that is not the jobs' owner. `reason` is the submit event's.
    """
    for what, text in (("A submission's name", name), ("An idempotency key", idempotency_key)):
        if len(text) > MAX_NAME or "\0" in text:
            raise BadInput(f"{what} must be text of at most {MAX_NAME} characters.")
    request = _Request(
        by, description, knobs(), name.strip(), access_point, spool, frozenset(uploaded), idempotency_key,
        request_digest, source, into, attributes, on_publish, nodes, asked_by, reason,
    )  # fmt: skip
    if earlier := _earlier_receipt(request):
        return earlier
    if description.count > CHUNK:  # refuse early; publishing checks again
        admission.check_room(by, description.count, request.knobs)
    try:
        # Macros need the cluster's id. Guessing it saves a commit, and a refused description uses up no id.
        try:
            return _submit(request, PoolState.load().last_cluster + 1, reserved=False)
        except _IdTaken:
            return _submit(request, _reserve_id(), reserved=True)
    except _KeyUsed:
        receipt = _earlier_receipt(request)
        assert receipt
        return receipt


def preview(
    by: User,
    description: Description,
    *,
    access_point: Machine | None = None,
    spool: bool = False,
    uploaded: Iterable[str] = (),
) -> tuple[Expansion, Cluster]:
    """The jobs that `submit` would make, and their unsaved cluster. Raises if it would refuse the first."""
    request = _Request(by, description, knobs(), "", access_point, spool, frozenset(uploaded))
    admission.check_room(by, description.count, request.knobs)
    expansion, cluster, intake = _prepare(request, PoolState.load().last_cluster + 1)
    intake.draft([{}])
    return expansion, cluster


def in_turn(*steps: OnPublish | None) -> OnPublish:
    """One `on_publish` that calls each of those that are given."""

    def call_each(ledger: Ledger, cluster: Cluster) -> None:
        for step in filter(None, steps):
            step(ledger, cluster)

    return call_each


def earlier_receipt(owner: User, key: str, digest: str, source: str | None = None) -> Receipt | None:
    """What the idempotency key submitted before, if anything. Raises Conflict if that was different."""
    submission = Submission.objects.filter(owner=owner, idempotency_key=key).first() if key else None
    if submission is None:
        return None
    cluster = submission.clusters.get(id=submission.first_cluster)
    if source not in (None, cluster.source) or submission.request_digest != digest:
        raise Conflict(
            f"This Idempotency-Key was used for other jobs, in submission {submission.id}. "
            "Repeat that request unchanged, or send a new key."
        )
    return Receipt(submission, cluster, cluster.size, [], repeated=True)


def _earlier_receipt(request: _Request) -> Receipt | None:
    return earlier_receipt(request.by, request.idempotency_key, request.request_digest, request.source)


def _reserve_id() -> int:
    with db.writing():
        PoolState.objects.update(last_cluster=F("last_cluster") + 1)
        return PoolState.load().last_cluster


def _prepare(request: _Request, cluster_id: int) -> tuple[Expansion, Cluster, Intake]:
    """Expand the description and build its unsaved cluster. Nothing is written."""
    by = request.by
    access_point = request.access_point
    now = time.time()
    domain = request.knobs.text("UID_DOMAIN")
    expansion = expand(
        request.description,
        Context(
            cluster_id=cluster_id,
            owner=by.username,
            now=int(now),
            file_system_domain=access_point.domain if access_point else None,
            spool=request.spool,
            uploaded=request.uploaded,
            uid_domain=domain,
            knobs=request.knobs,
            nodes=request.nodes,
        ),
    )
    fixed = {"Owner": quote(by.username), "User": quote(f"{by.username}@{domain}")}
    fixed |= request.attributes or {}
    fixed |= environments.marked(request.description.environment)
    if request.name and "jobbatchname" not in lowered(expansion.cluster_ad | fixed):
        fixed["JobBatchName"] = quote(request.name)
    submitted = overlaid(expansion.cluster_ad, fixed)
    cluster = Cluster(
        id=cluster_id,
        owner=by,
        access_point=access_point,
        ad=stored_part(submitted),
        source=request.source,
        directory=request.description.directory or "",
        spooled=request.spool,
        size=expansion.count,
        created_at=now,
    )
    cluster.universe = _universe(request, cluster.lowered_ad)
    cluster.keeps_environment = environments.COPIED.lower() in cluster.lowered_ad
    cluster.throttled = throttles.applies_to(cluster.lowered_ad)
    if access_point and any(name in cluster.lowered_ad for name in LOG_ATTRIBUTES):
        cluster.logged = bool(by.unix_account)
        if not cluster.logged:
            expansion.warnings.append(
                "The log will not be written: an admin has yet to give you a Unix account."
            )
    if cluster.universe == Universe.GRID:
        resources.check(by.id, cluster.lowered_ad, request.description.private)
    gate = admission.Gate(by, cluster, expansion.warnings)
    return expansion, cluster, Intake(cluster, submitted, [*fixed, "JobUniverse"], gate)


def _universe(request: _Request, ad: Ad) -> Universe:
    """Only the server may set the scheduler universe. A user's request for it is run as local."""
    number = classads.attribute("JobUniverse", ad)
    if number == Universe.SCHEDULER and "JobUniverse" in (request.attributes or {}):
        return Universe.SCHEDULER
    if number == Universe.GRID:
        return Universe.GRID
    if number not in (Universe.SCHEDULER, Universe.LOCAL):
        return Universe.VANILLA
    if request.access_point is None:
        raise BadInput("A local-universe job runs where it is submitted, so submit it on an access point.")
    return Universe.LOCAL


def _submit(request: _Request, cluster_id: int, reserved: bool) -> Receipt:
    expansion, cluster, intake = _prepare(request, cluster_id)
    drafts = intake.draft(islice(expansion.jobs, CHUNK))
    with open_ledger(request.actor) as ledger:
        if not reserved:
            still_free = PoolState.objects.filter(last_cluster=cluster_id - 1)
            if not still_free.update(last_cluster=cluster_id):
                raise _IdTaken
        cluster.submission = request.into or Submission.objects.create(
            name=_name(request, cluster),
            owner=request.by,
            first_cluster=cluster_id,
            created_at=cluster.created_at,
        )
        cluster.save(force_insert=True)
        intake.write(drafts)
        if cluster.size <= CHUNK:
            _publish(ledger, request, cluster, intake, expansion.warnings)
    if cluster.size > CHUNK:
        try:
            while drafts := intake.draft(islice(expansion.jobs, CHUNK)):
                with db.writing():
                    intake.write(drafts)
            with open_ledger(request.actor) as ledger:
                _publish(ledger, request, cluster, intake, expansion.warnings)
        except Exception:
            _discard(cluster)
            raise
    submission = by_id(Submission, [cluster.submission_id])[cluster.submission_id]
    return Receipt(submission, cluster, cluster.size, expansion.warnings)


def _name(request: _Request, cluster: Cluster) -> str:
    label, command = (classads.attribute(name, cluster.lowered_ad) for name in ("JobBatchName", "Cmd"))
    fallback = label if isinstance(label, str) and label else urls.file_name(str(command or ""))
    return request.name or fallback[:MAX_NAME] or f"cluster {cluster.id}"


def _publish(
    ledger: Ledger, request: _Request, cluster: Cluster, intake: Intake, warnings: list[str]
) -> None:
    """Make the cluster's jobs visible and admit them, in the caller's transaction."""
    if _earlier_receipt(request):
        raise _KeyUsed
    admission.check_room(request.by, cluster.size, request.knobs)
    if not Cluster.objects.filter(id=cluster.id, discarded=False).update(published=True):
        raise Conflict("The submission took too long, and was given up. Nothing was queued.")
    cluster.published = True
    if request.into is None:
        Submission.objects.filter(id=cluster.submission_id).update(
            published=True, idempotency_key=request.idempotency_key, request_digest=request.request_digest
        )
    if cluster.universe == Universe.GRID:
        keys.keep_for(cluster, request.description.private)
    lifecycle.admit_cluster(ledger, cluster, intake.states, request.reason)
    if cluster.throttled:
        throttles.admit(ledger, cluster)
    subscribe(cluster, request.knobs, warnings)
    if request.on_publish:
        request.on_publish(ledger, cluster)
    ledger.wake(signals.NEGOTIATE)


def _discard(cluster: Cluster) -> None:
    """Delete a cluster that was never published, a chunk at a time."""
    with db.writing():
        if not Cluster.objects.filter(id=cluster.id, published=False).update(discarded=True):
            return
    jobs = Job.objects.filter(in_cluster(cluster.id))
    while True:
        with db.writing():
            if not db.delete(jobs.filter(id__in=jobs.values("id")[:CHUNK])):
                db.delete(Cluster.objects.filter(id=cluster.id))
                Submission.objects.filter(id=cluster.submission_id, published=False).delete()
                return


def discard_abandoned(age: float = ABANDONED_AFTER) -> None:
    """Clear away the hidden chunks of submissions whose process died."""
    for cluster in Cluster.objects.filter(published=False, created_at__lte=time.time() - age).defer("ad"):
        _discard(cluster)
