"""Jobs, queued and finished alike. Only `scheduler.jobs.lifecycle` changes one."""

from __future__ import annotations

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Q
from django.db.models.lookups import Exact, LessThan, Range

from caraway.language.submitters import SubmitterName
from scheduler.db import Loose, unindexed
from scheduler.models.accounts import User
from scheduler.models.attached import ALL_POOLS, AttachedPool, is_own_pool
from scheduler.models.submissions import Cluster, Submission

PROCS_PER_CLUSTER = 10**7
CLUSTERS_PER_SCHEDD = 10**9  # the first such block of ids is ours, and each mirrored schedd has another
FIRST_MIRRORED_KEY = CLUSTERS_PER_SCHEDD * PROCS_PER_CLUSTER


def job_key(cluster: int, proc: int) -> int:
    """A job's primary key, which keeps each cluster's jobs together and in order."""
    return cluster * PROCS_PER_CLUSTER + proc


def keys_of_schedd(schedd_id: int) -> tuple[int, int]:
    """The first and the last key that the jobs of a mirrored schedd can have."""
    return schedd_id * FIRST_MIRRORED_KEY, (schedd_id + 1) * FIRST_MIRRORED_KEY - 1


def schedd_of_key(key: int) -> int:
    return key // FIRST_MIRRORED_KEY


def own_jobs(by_index: bool = True) -> Q:
    """The jobs that are not mirrored from an attached pool."""
    return Q(Loose(LessThan(models.F("id") if by_index else unindexed("id"), FIRST_MIRRORED_KEY)))


def job_label(key: int) -> str:
    return f"{key // PROCS_PER_CLUSTER}.{key % PROCS_PER_CLUSTER}"


def in_cluster(cluster: int) -> Q:
    """A filter for one cluster's jobs. It avoids BETWEEN for the reason given in `db.resumed`."""
    return Q(id__gte=job_key(cluster, 0), id__lte=job_key(cluster + 1, 0) - 1)


class State(models.IntegerChoices):
    """The numbers are HTCondor's JobStatus, which has none for UNKNOWN."""

    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    SUSPENDED = 7
    UNKNOWN = 10  # a mirrored job that has left its schedd, whose history does not say how it ended

    @property
    def word(self) -> str:
        return self.name.lower()


FINISHED = (State.REMOVED, State.COMPLETED, State.UNKNOWN)
ACTIVE = (State.RUNNING, State.SUSPENDED)
_UNCLUSTERED = Q(state=State.IDLE, in_queue=True, run=None, auto_cluster=None)
# A range, since SQLite does not see that a list of parameters is the index's own list
_LINGERING = Q(state__gte=State.REMOVED, state__lte=State.COMPLETED, in_queue=True)


class AutoCluster(models.Model):
    """All that matching can know of a job. Waiting jobs that share one are interchangeable."""

    digest = models.CharField(max_length=64, unique=True)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    group = models.TextField(blank=True, help_text="The group as its jobs spell it, configured or not.")
    user = models.TextField(help_text="The user that its jobs ask to charge.")
    local_to = models.ForeignKey(
        "Machine", models.PROTECT, null=True, blank=True, related_name="+", help_text="Local universe only."
    )
    ad = models.JSONField(help_text="Keyed by lower-case name.")
    handover_until = models.FloatField(
        default=0, help_text="Until then, a run that ends may hand its slot to the next job."
    )
    handover_terms = models.JSONField(
        default=dict, blank=True, help_text="A Permit: which slots may be handed over, and to which jobs."
    )
    no_prefetch_until = models.FloatField(default=0, help_text="Till then, none of its jobs is prefetched.")
    refusal = models.JSONField(null=True, blank=True, help_text="A Refusal: why its jobs were left waiting.")

    class Meta:
        db_table = "scheduler_shape"

    def __str__(self) -> str:
        return f"auto-cluster {self.id} of {self.asked}"

    @property
    def asked(self) -> SubmitterName:
        return SubmitterName(self.group, self.user)


class KeyField(models.BigIntegerField):  # type: ignore[type-arg]
    """SQLite stores rows by a key that is declared `integer`. Any other key needs an index of its own."""

    def db_type(self, connection: BaseDatabaseWrapper) -> str | None:
        return "integer" if connection.vendor == "sqlite" else super().db_type(connection)


class JobQuerySet(models.QuerySet["Job"]):
    def published(self) -> JobQuerySet:
        return self.exclude(cluster_id__in=Cluster.objects.filter(published=False).values("id"))

    def own(self) -> JobQuerySet:
        """Without those of attached pools."""
        return self.filter(own_jobs())

    def of_pool(self, pool: AttachedPool | None, by_index: bool = True) -> JobQuerySet:
        """Those of an attached pool, or with None this pool's own.

        Each schedd has a range of keys. Without `by_index` the database does not use the primary key for the
        range, and so keeps to an index that suits the rest of the query better.
        """
        if pool is None:
            return self.filter(own_jobs(by_index))
        key = models.F("id") if by_index else unindexed("id")
        schedd_ids = pool.schedds.values_list("id", flat=True)
        ranges = [Q(Loose(Range(key, keys_of_schedd(schedd_id)))) for schedd_id in schedd_ids]
        return self.filter(Q(*ranges, _connector=Q.OR)) if ranges else self.none()

    def in_pool(self, name: str, by_index: bool = True) -> JobQuerySet:
        """Those that a `pool` parameter selects."""
        if name == ALL_POOLS:
            return self
        return self.of_pool(None if is_own_pool(name) else AttachedPool.named(name), by_index)

    def queue(self) -> JobQuerySet:
        return self.published().filter(in_queue=True)

    def history(self) -> JobQuerySet:
        return self.filter(left_at__isnull=False)

    def lingering(self) -> JobQuerySet:
        """Finished jobs that are still in the queue. The subquery stops SQLite reading an owner's history."""
        return self.filter(id__in=Job.objects.filter(_LINGERING).values("id"))

    def waiting(self) -> JobQuerySet:
        """Those that may be given a slot now, in the order in which each auto-cluster's get one."""
        return self.published().filter(auto_cluster__isnull=False).order_by("-priority", "id")

    def late(self, now: float) -> JobQuerySet:
        """Deferred jobs whose window has closed before they started."""
        return self.published().filter(deadline__lt=now)

    def unclustered(self) -> JobQuerySet:
        """Idle jobs with no run that have not been given an auto-cluster."""
        idle = Loose(Exact(models.F("state"), State.IDLE.value))  # keeps SQLite from reading every idle job
        return self.published().filter(idle, in_queue=True, run=None, auto_cluster=None)


class Job(models.Model):
    """A job is in the queue, in history (`left_at`), or in neither while a throttle keeps it back."""

    id: models.BigIntegerField[int, int] = KeyField(primary_key=True)
    cluster = models.ForeignKey(Cluster, models.DO_NOTHING, db_index=False, related_name="+")
    # Constraints on the next three keys would take a third of a bulk submit's time on PostgreSQL, so
    # `check-pool` tests them. The cluster's own keys protect the first two, and no auto-cluster is deleted.
    submission = models.ForeignKey(
        Submission, models.DO_NOTHING, db_index=False, db_constraint=False, related_name="jobs"
    )
    owner = models.ForeignKey(User, models.PROTECT, db_index=False, db_constraint=False, related_name="jobs")
    auto_cluster = models.ForeignKey(
        AutoCluster,
        models.DO_NOTHING,
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
        related_name="jobs",
    )
    attributes = models.JSONField(default=dict, blank=True, help_text="Those that differ from the cluster's.")
    version = models.PositiveIntegerField(db_default=0, default=0, help_text="Grows with every change.")

    state = models.PositiveSmallIntegerField(choices=State)
    last_state = models.PositiveSmallIntegerField(choices=State, null=True, blank=True)
    in_queue = models.BooleanField(default=True)
    priority = models.IntegerField(default=0)
    run = models.ForeignKey("Run", models.DO_NOTHING, null=True, blank=True, db_index=False, related_name="+")
    host = models.TextField(db_default="", default="", blank=True, help_text="The slot of its latest run.")
    away = models.BooleanField(db_default=False, default=False, help_text="It has an open Launch.")
    mirror_digest = models.BigIntegerField(
        null=True, blank=True, help_text="A hash of the ad that its schedd last sent."
    )
    due_at = models.FloatField(db_default=0, default=0, help_text="It gets no slot before this.")
    deadline = models.FloatField(null=True, blank=True, help_text="It is held if it has not started by then.")
    has_policy = models.BooleanField(default=False, help_text="The policy sweep must evaluate it.")
    looping = models.BooleanField(
        db_default=False, default=False, help_text="Its rules keep holding and releasing it."
    )

    queued_at = models.FloatField()
    entered_state_at = models.FloatField()
    first_started_at = models.FloatField(null=True, blank=True)
    started_at = models.FloatField(null=True, blank=True)
    completed_at = models.FloatField(null=True, blank=True)
    left_at = models.FloatField(null=True, blank=True)

    hold_reason = models.TextField(db_default="", default="", blank=True)
    hold_code = models.IntegerField(null=True, blank=True)
    hold_subcode = models.IntegerField(null=True, blank=True)
    last_hold_reason = models.TextField(db_default="", default="", blank=True)
    last_hold_code = models.IntegerField(null=True, blank=True)
    last_hold_subcode = models.IntegerField(null=True, blank=True)
    release_reason = models.TextField(db_default="", default="", blank=True)
    last_release_reason = models.TextField(db_default="", default="", blank=True)
    remove_reason = models.TextField(db_default="", default="", blank=True)

    matches = models.PositiveIntegerField(db_default=0, default=0)
    starts = models.PositiveIntegerField(db_default=0, default=0)
    completions = models.PositiveIntegerField(db_default=0, default=0)
    holds = models.PositiveIntegerField(db_default=0, default=0)
    holds_by_code = models.JSONField(null=True, blank=True)
    system_holds = models.PositiveIntegerField(db_default=0, default=0)
    suspensions = models.PositiveIntegerField(db_default=0, default=0)

    cpus = models.PositiveIntegerField(null=True, blank=True, help_text="The CPUs given to its latest run.")
    memory_mb = models.PositiveBigIntegerField(null=True, blank=True)
    disk_kb = models.PositiveBigIntegerField(null=True, blank=True)
    exit_code = models.IntegerField(null=True, blank=True)
    exit_signal = models.IntegerField(null=True, blank=True)
    failed = models.BooleanField(db_default=False, default=False, help_text="Completed without success.")
    wall_seconds = models.FloatField(db_default=0, default=0, help_text="Summed over all of its ended runs.")
    suspended_seconds = models.FloatField(db_default=0, default=0)
    user_cpu = models.FloatField(db_default=0, default=0, help_text="CPU seconds of its latest run.")
    system_cpu = models.FloatField(db_default=0, default=0)
    peak_memory_kb = models.BigIntegerField(null=True, blank=True)

    # What its runs on this pool's machines have used: see scheduler/jobs/measured.py
    measured = models.BooleanField(db_default=False, default=False, help_text="One has reported its usage.")
    image_size_kb = models.BigIntegerField(db_default=0, default=0, help_text="The most memory of any run.")
    peak_disk_kb = models.BigIntegerField(db_default=0, default=0, help_text="The most disk of any run.")
    scratch_files = models.BigIntegerField(null=True, blank=True)
    cpus_usage = models.FloatField(null=True, blank=True, help_text="Cores that its latest run kept busy.")
    total_user_cpu = models.FloatField(db_default=0, default=0, help_text="CPU seconds of all its runs.")
    total_system_cpu = models.FloatField(db_default=0, default=0)
    last_wall_seconds = models.FloatField(null=True, blank=True, help_text="Of the run that ended last.")
    slot_seconds = models.FloatField(db_default=0, default=0, help_text="Wall time, by its slots' weights.")
    committed_seconds = models.FloatField(db_default=0, default=0, help_text="Wall time whose work was kept.")
    committed_slot_seconds = models.FloatField(db_default=0, default=0)
    committed_suspended_seconds = models.FloatField(db_default=0, default=0)
    inputs = models.JSONField(null=True, blank=True, help_text="The files that its runs received.")
    outputs = models.JSONField(null=True, blank=True, help_text="The files that its runs sent.")

    objects = JobQuerySet.as_manager()

    class Meta:
        # On PostgreSQL, migration 0012 sets storage options of some of these. Recreating an index loses them.
        indexes = [
            # Lists and their filters: scheduler/jobs/selection.py
            models.Index(fields=["state", "id"], name="job_by_state"),
            models.Index(fields=["owner", "id"], name="job_by_owner"),
            models.Index(fields=["submission", "id"], name="job_by_submission"),
            models.Index(fields=["id", "state", "cluster"], condition=Q(in_queue=True), name="job_queue"),
            models.Index(fields=["left_at", "id"], condition=Q(left_at__isnull=False), name="job_history"),
            # JobQuerySet.lingering
            models.Index(fields=["state", "id"], condition=_LINGERING, name="job_lingering"),
            # The jobs of runs that are told to stop, and the database's check as history's runs are deleted
            models.Index(fields=["run"], condition=Q(run__isnull=False), name="job_by_run"),
            # Causes of holds, and failures: console/overview/attention.py and console/jobs/filters.py
            models.Index(
                fields=["hold_code", "hold_subcode", "owner", "id"],
                condition=Q(hold_code__isnull=False),
                name="job_by_hold",
            ),
            models.Index(fields=["id"], condition=Q(failed=True), name="job_failed"),
            # JobQuerySet.waiting and .unclustered, and the policy sweep
            models.Index(
                fields=["auto_cluster", "-priority", "id", "cluster"],
                condition=Q(auto_cluster__isnull=False),
                name="job_waiting",
            ),
            models.Index(fields=["due_at", "id"], condition=_UNCLUSTERED, name="job_unshaped"),
            models.Index(fields=["id"], condition=Q(has_policy=True, in_queue=True), name="job_with_policy"),
            models.Index(fields=["id"], condition=Q(looping=True, in_queue=True), name="job_looping"),
            models.Index(fields=["deadline"], condition=Q(deadline__isnull=False), name="job_by_deadline"),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(state__in=State.values), name="job_state_is_known"),
            models.CheckConstraint(
                condition=Q(state=State.HELD, hold_code__isnull=False)
                | (~Q(state=State.HELD) & Q(hold_code=None)),
                name="job_has_a_hold_code_only_while_held",
            ),
            models.CheckConstraint(
                condition=Q(auto_cluster=None) | Q(state=State.IDLE, in_queue=True, run=None),
                name="job_has_a_shape_only_while_waiting",
            ),
            models.CheckConstraint(
                condition=Q(left_at=None) | Q(state__in=FINISHED, in_queue=False, run=None),
                name="job_in_history_is_over",
            ),
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        return job_label(self.id)

    @property
    def proc(self) -> int:
        return self.id % PROCS_PER_CLUSTER

    @property
    def is_mirrored(self) -> bool:
        return self.id >= FIRST_MIRRORED_KEY

    @property
    def state_word(self) -> str:
        return State(self.state).word
