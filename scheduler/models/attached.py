"""HTCondor pools that an admin has attached. Their jobs are mirrored into the same tables as ours."""

from __future__ import annotations

from django.core.validators import RegexValidator
from django.db import models

from caraway.errors import NotFound
from scheduler.models.accounts import User

# Beside an attached pool's name, a `pool` parameter may be one of these
OWN_POOL = "own"
ALL_POOLS = "all"


def is_own_pool(name: str) -> bool:
    return name in ("", OWN_POOL)


class AttachedPool(models.Model):
    name = models.CharField(
        max_length=40,
        unique=True,
        validators=[
            RegexValidator(
                r"^(?!(all|own)\Z)[a-z][a-z0-9-]*\Z",
                "Use small letters, digits and hyphens. The names all and own are taken.",
            )
        ],
        help_text="What filters and REST calls know it by.",
    )
    collector = models.CharField(max_length=300, unique=True, help_text="Such as cm.example.org:9618.")
    sealed_token = models.TextField(editable=False)
    mirrored = models.BooleanField(
        default=True, help_text="Show its jobs and machines here. Without this, jobs can only be sent to it."
    )
    attributes = models.TextField(
        "more attributes", blank=True, help_text="Job attributes to mirror besides the usual ones."
    )

    heard_at = models.FloatField(null=True, editable=False)  # when it last answered a poll
    trouble = models.TextField(blank=True, editable=False)  # the error of the latest poll, if that failed
    job_attributes = models.JSONField(default=list, editable=False)  # those that its slots refer to
    slot_attributes = models.JSONField(default=list, editable=False)  # those that its jobs refer to
    accounting = models.JSONField(default=list, editable=False)  # its negotiator's submitters and groups
    limits = models.JSONField(default=dict, editable=False)

    class Meta:
        verbose_name = "HTCondor pool"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def named(cls, name: str) -> AttachedPool:
        pool = cls.objects.filter(name=name.lower()).first() if name.isprintable() else None
        if pool is None:
            raise NotFound(f"No HTCondor pool named {name[:80]} is attached.")
        return pool


class PoolOwner(models.Model):
    """An Owner in an attached pool. Until an admin maps it, its jobs belong to a user who cannot sign in."""

    pool = models.ForeignKey(AttachedPool, models.CASCADE, related_name="owners")
    name = models.CharField(
        max_length=100, validators=[RegexValidator(r"^\w[\w.@-]*\Z")], help_text="As in a job's Owner."
    )
    user = models.ForeignKey(
        User,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        help_text="Who reads and controls them.",
    )
    # The user, unable to sign in, who owns its jobs until it is mapped
    stand_in = models.ForeignKey(User, models.PROTECT, null=True, editable=False, related_name="+")
    sealed_token = models.TextField(blank=True, editable=False)

    class Meta:
        verbose_name = "HTCondor owner"
        constraints = [
            models.UniqueConstraint(fields=["pool", "name"], name="pool_owner_is_listed_once"),
            models.UniqueConstraint(fields=["pool", "user"], name="user_is_one_owner_a_pool"),
        ]

    def __str__(self) -> str:
        return f"{self.name} in {self.pool}"


class Schedd(models.Model):
    """A schedd of an attached pool. Its id picks the block of cluster ids that its jobs get here."""

    id = models.PositiveSmallIntegerField(primary_key=True)
    pool = models.ForeignKey(AttachedPool, models.CASCADE, related_name="schedds")
    name = models.TextField()
    heard_at = models.FloatField(null=True)
    # The error of the latest poll, if that failed
    trouble = models.TextField(blank=True)
    last_in_history = models.TextField(blank=True, help_text="The GlobalJobId up to which history was read.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="schedd_is_listed_once")]

    def __str__(self) -> str:
        return self.name


class RemoteCluster(models.Model):
    """The schedd's cluster that a mirrored one stands for. A schedd may reuse a number at a later QDate."""

    cluster = models.OneToOneField("Cluster", models.CASCADE, primary_key=True, related_name="remote")
    schedd = models.ForeignKey(Schedd, models.CASCADE, db_index=False, related_name="+")
    number = models.BigIntegerField()
    queued_at = models.BigIntegerField()
    owner = models.ForeignKey(PoolOwner, models.RESTRICT, related_name="+")
    batch = models.CharField(
        max_length=64, db_index=True, help_text="Shared by the clusters of one submission."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["schedd", "number", "queued_at"], name="cluster_is_mirrored_once")
        ]

    def __str__(self) -> str:
        return f"cluster {self.number} of {self.schedd}"


class RemoteSlot(models.Model):
    """A static or partitionable slot. Its dynamic slots count as its use."""

    pool = models.ForeignKey(AttachedPool, models.CASCADE, db_index=False, related_name="slots")
    name = models.TextField()
    machine = models.TextField()
    state = models.TextField()
    partitionable = models.BooleanField()
    cpus = models.PositiveIntegerField()
    used_cpus = models.PositiveIntegerField()
    memory_mb = models.PositiveBigIntegerField()
    used_memory_mb = models.PositiveBigIntegerField()
    jobs = models.PositiveIntegerField()
    ad = models.JSONField(help_text="Its ad when wholly free, with only the attributes that matching reads.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="remote_slot_is_listed_once")]

    def __str__(self) -> str:
        return self.name


class RemoteUsage(models.Model):
    """Like a UsagePeriod, from the growth of what the pool's negotiator has charged a submitter."""

    pool = models.ForeignKey(AttachedPool, models.CASCADE, db_index=False, related_name="usage")
    starts_at = models.FloatField()
    submitter = models.TextField()
    group = models.TextField(blank=True)
    core_seconds = models.FloatField(default=0)
    real_priority = models.FloatField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["pool", "starts_at", "submitter"], name="remote_usage_is_kept_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.submitter} from {self.starts_at:.0f}"


class RemoteCall(models.Model):
    """A request that a worker makes of an attached pool while a user waits for the answer."""

    pool = models.ForeignKey(AttachedPool, models.CASCADE, related_name="+")
    request = models.JSONField()
    answer = models.JSONField(null=True, blank=True)
    expires_at = models.FloatField(help_text="It is not begun after this.")

    def __str__(self) -> str:
        return f"call {self.id}"
