"""Runs. A run is one attempt at a job, and an open run is the only kind of claim on a slot."""

from __future__ import annotations

from django.db import models
from django.db.models import F, Q

from caraway.language.submitters import SubmitterName
from caraway.protocol import Ending
from scheduler.models.transfers import RunTransfer

HAS_PREFETCHED_RUN = Q(run__position__gt=0)
"""A filter for the jobs whose run waits in a prefetch queue."""
SHORTEST_AVERAGE = 0.1  # seconds. Over less, a run's CPU time is mostly that of starting it


class RunQuerySet(models.QuerySet["Run"]):
    def unended(self) -> RunQuerySet:
        return self.filter(ended_at=None)

    def exclude_prefetched(self) -> RunQuerySet:
        """Those that have or had a slot. The others only waited for one, and are not in a job's history."""
        return self.filter(position=0)

    def open(self) -> RunQuerySet:
        """Those that have a slot now."""
        return self.unended().exclude_prefetched()

    def prefetched(self) -> RunQuerySet:
        """Those that wait at an agent for a slot: see scheduler/execution/prefetch.py."""
        return self.unended().filter(position__gt=0)

    def lapsed(self, heard_until: float) -> RunQuerySet:
        """Those whose lease had ended by that time.

        Until a run has started, its agent may not have heard of the job's own lease. Of that and the
        machine's, the longer then holds.
        """
        machine_lease_ended = Q(machine__lease_ends_at=None) | Q(machine__lease_ends_at__lt=heard_until)
        own_ends_at = F("machine__renewed_at") + F("lease_seconds")
        runs = self.unended().alias(own_ends_at=own_ends_at)
        own_ended = Q(own_ends_at__lt=heard_until) & (Q(started_at__isnull=False) | machine_lease_ended)
        return runs.filter(own_ended | (Q(lease_seconds=None) & machine_lease_ended))


class Run(models.Model):
    class Order(models.TextChoices):
        """What the agent must do with the run. After STOP or KILL it keeps its slot until it has stopped."""

        RUN = "run"
        SUSPEND = "suspend"
        STOP = "stop"
        KILL = "kill"
        RECALL = "recall"  # only while it is prefetched

    STOPPING_ORDERS = (Order.STOP, Order.KILL)

    job = models.ForeignKey("Job", models.DO_NOTHING, related_name="runs")
    machine = models.ForeignKey("Machine", models.PROTECT, db_index=False, related_name="runs")
    # None in the local universe
    slot = models.ForeignKey(
        "Slot", models.PROTECT, null=True, blank=True, db_index=False, related_name="runs"
    )
    auto_cluster = models.ForeignKey("AutoCluster", models.DO_NOTHING, db_index=False, related_name="runs")
    slot_index = models.PositiveIntegerField(help_text="From 1. No two open runs of a machine share one.")
    position = models.PositiveIntegerField(
        default=0, help_text="Among the runs prefetched for its slot, from 1. 0 once it has the slot."
    )
    host = models.TextField(help_text="The slot's name: slot1_3@node7.")
    order = models.CharField(max_length=8, choices=Order, default=Order.RUN)
    discarded = models.BooleanField(default=False, help_text="Its job was removed, so no result is wanted.")
    checked_at = models.FloatField(
        null=True,
        blank=True,
        help_text="Policy has waited since then for the agent to confirm that it is still running.",
    )
    lease_seconds = models.FloatField(null=True, blank=True, help_text="Its job's own lease, if it has one.")

    # What it takes, and who is charged. A handover copies these to the next run.
    cpus = models.PositiveIntegerField(default=0)
    memory_mb = models.PositiveBigIntegerField(default=0)
    disk_kb = models.PositiveBigIntegerField(default=0)
    resources = models.JSONField(default=dict, blank=True, help_text="Amount of each custom resource.")
    devices = models.JSONField(default=dict, blank=True, help_text="Ids taken of each named resource.")
    limits = models.JSONField(default=dict, blank=True, help_text="Amount of each concurrency limit.")
    user = models.TextField()
    group = models.TextField(blank=True)
    weight = models.FloatField(default=0)
    machine_rank = models.FloatField(default=0)

    created_at = models.FloatField()
    not_before = models.FloatField(
        default=0, help_text="A deferred job's run is kept from the agent till then."
    )
    started_at = models.FloatField(null=True, blank=True)
    ended_at = models.FloatField(null=True, blank=True)
    ending = models.CharField(max_length=8, blank=True, choices=[(end.value, end.value) for end in Ending])
    exit_code = models.IntegerField(null=True, blank=True)
    exit_signal = models.IntegerField(null=True, blank=True)
    user_cpu = models.FloatField(default=0)
    system_cpu = models.FloatField(default=0)
    peak_memory_kb = models.BigIntegerField(default=0)
    peak_disk_kb = models.BigIntegerField(db_default=0, default=0)
    wall_seconds = models.FloatField(db_default=0, default=0, help_text="Its age when it was last measured.")
    committed_seconds = models.FloatField(db_default=0, default=0, help_text="Wall time whose work was kept.")
    uncommitted_suspended_seconds = models.FloatField(db_default=0, default=0)
    inputs = models.JSONField(null=True, blank=True, help_text="The files that it received.")
    outputs = models.JSONField(null=True, blank=True, help_text="The files that it sent.")
    left_behind = models.TextField(
        blank=True, db_default="", default="", help_text="New files that did not come back, one on each line."
    )
    landed = models.TextField(
        blank=True,
        db_default="",
        default="",
        help_text="Outputs sent to its owner's folder, one on each line.",
    )
    transfer_error = models.TextField(blank=True, help_text="Why its files are not moving, while it is open.")

    # For a run that failed: see scheduler/execution/blame.py
    doubted = models.BooleanField(
        default=False, help_text="It failed, and it is not yet known if the job or the machine is to blame."
    )
    excused = models.BooleanField(
        default=False, help_text="Its failure does not count against its job, which was requeued."
    )
    failure = models.JSONField(null=True, blank=True, help_text="Why it could not start, if it was doubted.")

    objects = RunQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["ended_at"], condition=Q(ended_at__isnull=False), name="run_by_end"),
            # scheduler/negotiation/blame/review.py
            models.Index(fields=["id"], condition=Q(doubted=True), name="run_doubted"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["job"], condition=Q(ended_at=None), name="one_open_run_a_job"),
            models.UniqueConstraint(
                fields=["machine", "slot_index", "position"],
                condition=Q(ended_at=None),
                name="one_run_a_place",
            ),
            models.CheckConstraint(
                condition=Q(ended_at=None, ending="") | (Q(ended_at__isnull=False) & ~Q(ending="")),
                name="run_that_ended_says_how",
            ),
        ]

    def __str__(self) -> str:
        return f"run {self.id} on {self.host}"

    @property
    def submitter(self) -> SubmitterName:
        return SubmitterName(self.group, self.user)

    @property
    def cpus_usage(self) -> float | None:
        """How many cores it has kept busy on average. None until it has been measured."""
        if not self.wall_seconds:
            return None
        return (self.user_cpu + self.system_cpu) / max(self.wall_seconds, SHORTEST_AVERAGE)

    @property
    def bytes_received(self) -> int:
        return RunTransfer.load(self.inputs).bytes

    @property
    def bytes_sent(self) -> int:
        return RunTransfer.load(self.outputs).bytes

    @property
    def is_prefetched(self) -> bool:
        return self.position > 0

    @property
    def stopping(self) -> bool:
        return self.order in self.STOPPING_ORDERS
