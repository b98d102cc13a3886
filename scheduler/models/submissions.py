"""What a user submits: a submission of one or more clusters."""

from __future__ import annotations

from functools import cached_property

from django.db import models
from django.db.models import Q

from caraway.language.values import Ad, lowered
from scheduler.models.accounts import User
from scheduler.models.attached import ALL_POOLS, AttachedPool, is_own_pool

MAX_NAME = 200  # characters of a submission's name
TOTALS = ("idle", "running", "suspended", "held", "completed", "removed")


class SubmissionQuerySet(models.QuerySet["Submission"]):
    def visible(self) -> SubmissionQuerySet:
        return self.filter(published=True)

    def unfinished(self) -> SubmissionQuerySet:
        return self.filter(published=True, finished_at=None)

    def named(self, text: str) -> SubmissionQuerySet:
        """Those whose name has each word of the text, in any letter case."""
        return self.filter(*(Q(name__icontains=word) for word in text.split()))

    def in_pool(self, name: str) -> SubmissionQuerySet:
        """Those that a `pool` parameter selects."""
        if name == ALL_POOLS:
            return self
        return self.filter(pool=None if is_own_pool(name) else AttachedPool.named(name))


class Submission(models.Model):
    """One submit, or one DAG. It outlives its jobs, and only the ledger writes its totals."""

    name = models.CharField(max_length=MAX_NAME)
    owner = models.ForeignKey(User, models.PROTECT, related_name="submissions")
    # None for this pool's own
    pool = models.ForeignKey(
        "AttachedPool", models.PROTECT, null=True, blank=True, db_index=False, related_name="submissions"
    )
    first_cluster = models.PositiveBigIntegerField()
    published = models.BooleanField(default=False)
    idempotency_key = models.CharField(max_length=200, blank=True)
    request_digest = models.CharField(
        max_length=64, blank=True, help_text="A hash of the request that had that key."
    )
    created_at = models.FloatField()
    finished_at = models.FloatField(null=True, blank=True)

    idle = models.PositiveIntegerField(default=0)
    running = models.PositiveIntegerField(default=0)
    suspended = models.PositiveIntegerField(default=0)
    held = models.PositiveIntegerField(default=0)
    completed = models.PositiveIntegerField(default=0)
    removed = models.PositiveIntegerField(default=0)
    failed = models.PositiveIntegerField(default=0, help_text="Those of the completed that did not succeed.")
    unknown = models.PositiveIntegerField(
        default=0, db_default=0, help_text="Mirrored jobs whose ending is not known."
    )
    cleared = models.PositiveIntegerField(
        default=0, db_default=0, help_text="Those of the removed that had completed first."
    )
    cleared_failed = models.PositiveIntegerField(
        default=0, db_default=0, help_text="Those of the cleared that did not succeed."
    )
    failures_dismissed = models.PositiveIntegerField(
        default=0, db_default=0, help_text="How many of the failed no longer need attention."
    )
    controllers = models.PositiveIntegerField(
        default=0, help_text="Its unfinished DAG controllers, which the totals omit."
    )
    pruned = models.JSONField(default=dict, blank=True, help_text="Of each total, the jobs no longer kept.")
    files_deleted = models.BooleanField(
        db_default=False, default=False, help_text="Its spooled files were deleted on request."
    )
    # It needs no constraint, since a published submission of this pool is never deleted
    rerun_of = models.ForeignKey(
        "self",
        models.DO_NOTHING,
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
        related_name="reruns",
        help_text="The submission whose failed jobs, or whose failed DAG, it runs again.",
    )
    failures_rerun = models.PositiveIntegerField(
        default=0, db_default=0, help_text="How many of that submission's failed it runs again."
    )

    objects = SubmissionQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=Q(finished_at=None), name="submission_unfinished"),
            models.Index(fields=["id"], condition=Q(failed__gt=0), name="submission_failed"),
            # SubmissionQuerySet.in_pool
            models.Index(fields=["pool", "id"], condition=Q(pool__isnull=False), name="submission_mirrored"),
            # scheduler/submit/reruns.py
            models.Index(
                fields=["rerun_of", "id"], condition=Q(rerun_of__isnull=False), name="submission_rerun"
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key"],
                condition=~Q(idempotency_key=""),
                name="submission_key_is_used_once",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def totals(self) -> dict[str, int]:
        """Its jobs by state. `unknown` is included only if it has any, which only a mirrored one can."""
        totals = {name: getattr(self, name) for name in TOTALS}
        return totals | {"unknown": self.unknown} if self.unknown else totals

    @property
    def size(self) -> int:
        return sum(self.totals.values())

    @property
    def unfinished(self) -> int:
        return self.idle + self.running + self.suspended + self.held + self.controllers


class Universe(models.IntegerChoices):
    VANILLA = 5
    SCHEDULER = 7  # a DAG's controller: it has no process, and the totals omit it
    GRID = 9  # it runs elsewhere: see scheduler/remote
    LOCAL = 12


UNMATCHED = (Universe.SCHEDULER, Universe.GRID)
"""The universes whose jobs never wait for one of this pool's machines."""


class Cluster(models.Model):
    """A set of jobs, and the ad that they share. The jobs are hidden until the cluster is published."""

    id = models.BigIntegerField(primary_key=True)
    submission = models.ForeignKey(Submission, models.PROTECT, related_name="clusters")
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    access_point = models.ForeignKey("Machine", models.PROTECT, null=True, blank=True, related_name="+")
    universe = models.PositiveSmallIntegerField(choices=Universe, default=Universe.VANILLA)
    ad = models.JSONField()
    source = models.TextField(blank=True, help_text="The submit file, where it was sent as text.")
    directory = models.TextField(
        blank=True, db_default="", default="", help_text="Where it was submitted, if known."
    )
    size = models.PositiveIntegerField()
    logged = models.BooleanField(default=False, help_text="Its access point writes a user log for it.")
    spooled = models.BooleanField(
        default=False, help_text="Submitted with -spool: its paths are another host's."
    )
    throttled = models.BooleanField(default=False, help_text="Some of its jobs have yet to enter the queue.")
    let_in = models.PositiveIntegerField(
        default=0, help_text="If throttled: the ProcId of the next job to enter the queue."
    )
    published = models.BooleanField(default=False)
    discarded = models.BooleanField(default=False, help_text="It was never published, and is being deleted.")
    keeps_environment = models.BooleanField(
        db_default=False, default=False, help_text="It has variables of its submitter's, to be erased."
    )
    created_at = models.FloatField()

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=Q(published=False), name="cluster_hidden"),
            models.Index(fields=["id"], condition=Q(throttled=True), name="cluster_throttled"),
            # scheduler/submit/environments.py
            models.Index(fields=["id"], condition=Q(keeps_environment=True), name="cluster_with_environment"),
            models.Index(fields=["created_at"], name="cluster_by_time"),  # console/jobs/filters.py
        ]

    def __str__(self) -> str:
        return str(self.id)

    @cached_property
    def lowered_ad(self) -> Ad:
        return lowered(self.ad)
