"""DAGs and their nodes. Once accepted, they change only through `scheduler.dags.updates.DagUpdate`."""

from __future__ import annotations

from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Q

from caraway.language.dag.workflow import Options, Work
from scheduler.models.accounts import User
from scheduler.models.submissions import Cluster, Submission

NODES_PER_DAG = 10**7


class Dag(models.Model):
    """One run of a DAG file. A sub-DAG, or a retry, is another in the same submission."""

    class Phase(models.TextChoices):
        RUNNING = "running"
        STOPPING = "stopping"  # aborted or removed: it waits for the processes of its nodes to go
        FINAL = "final"  # only its FINAL node is left
        CLOSING = "closing"  # its rescue file and report are being written
        ENDED = "ended"

    class Status(models.IntegerChoices):
        """The numbers are HTCondor's DAG_Status."""

        OK = 0
        NODE_FAILED = 2
        ABORTED = 3
        REMOVED = 4

    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    # Both are null until all of its nodes are stored
    submission = models.ForeignKey(Submission, models.PROTECT, null=True, blank=True, related_name="dags")
    controller = models.OneToOneField(Cluster, models.PROTECT, null=True, blank=True, related_name="+")
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="+")
    depth = models.PositiveSmallIntegerField(default=0)

    access_point = models.ForeignKey("Machine", models.PROTECT, null=True, blank=True, related_name="+")
    directory = models.TextField(blank=True, help_text="The submit folder, or a folder of the upload.")
    files = models.JSONField()
    options = models.JSONField()
    environment = models.JSONField(default=dict, blank=True)
    inherited = models.JSONField(default=list, blank=True, help_text="Submit commands for each node.")
    resumed_from = models.PositiveSmallIntegerField(
        default=0, help_text="The number of the rescue file that it started from, or 0."
    )
    next_rescue = models.PositiveSmallIntegerField(default=1)
    size = models.PositiveIntegerField(help_text="The number of its nodes, not counting joins.")
    layers = models.PositiveIntegerField()
    # The number of its FINAL node
    final_number = models.PositiveIntegerField(null=True, blank=True)

    phase = models.CharField(max_length=8, choices=Phase, default=Phase.RUNNING)
    status = models.PositiveSmallIntegerField(choices=Status, default=Status.OK)
    exit_code = models.IntegerField(null=True, blank=True)
    reason = models.TextField(blank=True, help_text="Why it was stopped, and what could not be written.")
    warnings = models.JSONField(
        default=list, db_default=[], blank=True, help_text="Warnings about its nodes' submit files."
    )
    counts = models.JSONField(default=dict, help_text="Nodes by state.")
    jobs = models.JSONField(default=dict, help_text="Job counts, summed over every attempt of every node.")
    throttles = models.JSONField(
        default=dict, help_text="For each category: its limit, and its ready and queued nodes."
    )
    # The ids of the agent requests that write its rescue file and reports
    closing_requests = models.JSONField(default=list, blank=True)
    due_at = models.FloatField(
        null=True,
        blank=True,
        help_text="The engine makes a pass over it at this time, even if no job has changed.",
    )
    postponed_until = models.FloatField(
        default=0, help_text="After an error, the engine skips it until this time."
    )
    created_at = models.FloatField()
    ended_at = models.FloatField(null=True, blank=True)
    dismissed = models.BooleanField(
        default=False, db_default=False, help_text="A user has dismissed its failure from the overview."
    )

    class Meta:
        verbose_name = "DAG"
        indexes = [
            # scheduler/dags/engine.py
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="dag_due"),
            models.Index(fields=["phase"], condition=Q(ended_at=None), name="dag_unfinished"),
            # console/overview/attention.py
            models.Index(fields=["ended_at"], condition=Q(exit_code__gt=0), name="dag_failed"),
        ]

    def __str__(self) -> str:
        return ", ".join(self.files)

    @cached_property
    def parsed_options(self) -> Options:
        return msgspec.convert(self.options, Options)

    def node_key(self, number: int) -> int:
        """The id of the node with this number. Each DAG has a range of ids."""
        return int(self.id) * NODES_PER_DAG + number

    def in_order(self) -> models.QuerySet[Node]:
        """Its nodes, parents first. They are read as a range of ids, which needs no sort."""
        keys = (self.node_key(0), self.node_key(NODES_PER_DAG - 1))
        return Node.objects.filter(id__range=keys).order_by("id")


class Node(models.Model):
    """A node of a DAG. Nodes are numbered layer by layer, so parents come before their children.

    A node of the kind `join` runs nothing. It stands between many parents and many children, to save edges.
    """

    class State(models.TextChoices):
        WAITING = "waiting"
        PRE_DUE = "pre_due"
        PRE = "pre"
        READY = "ready"
        SUBMITTING = "submitting"
        QUEUED = "queued"
        POST_DUE = "post_due"
        POST = "post"
        DEFERRED = "deferred"  # a script asked to be run again later
        DONE = "done"
        FAILED = "failed"
        FUTILE = "futile"  # an ancestor failed
        STOPPED = "stopped"  # under way when the DAG was aborted or removed

    id = models.BigIntegerField(primary_key=True)
    dag = models.ForeignKey(Dag, models.DO_NOTHING, db_index=False, related_name="nodes")
    name = models.TextField()
    kind = models.CharField(max_length=6)
    layer = models.PositiveIntegerField()
    # What the DAG file says to run. `definition` parses it.
    work = models.JSONField()
    priority = models.IntegerField(default=0)
    category = models.TextField(blank=True, help_text="Blank unless the category has a MAXJOBS limit.")
    parent_names = models.TextField(
        blank=True, help_text="Its parents' names, or blank if they are very many."
    )
    children = models.JSONField(help_text="The numbers of its children.")
    opening = models.CharField(max_length=10, choices=State, help_text="Its state once its parents are done.")

    state = models.CharField(max_length=10, choices=State)
    waiting_on = models.PositiveIntegerField(help_text="How many of its parents are not done.")
    attempt = models.PositiveIntegerField(db_default=0, default=0)
    # The request that reads its file or runs its script
    agent_request = models.ForeignKey(
        "AgentRequest", models.DO_NOTHING, null=True, blank=True, db_index=False, related_name="+"
    )
    # The cluster that it waits for: its job, or a script that runs as a job
    awaited = models.ForeignKey(
        Cluster, models.DO_NOTHING, null=True, blank=True, db_index=False, related_name="+"
    )
    stale = models.BooleanField(
        db_default=False,
        default=False,
        help_text="A job that it waits for has changed since the tally was counted.",
    )
    # When a deferred script is due, or when a large cluster may next be recounted
    not_before = models.FloatField(db_default=0, default=0)
    tally = models.JSONField(null=True, blank=True, help_text="Counts of the latest attempt's jobs.")
    outcome = models.JSONField(
        null=True, blank=True, help_text="Exit codes of the latest attempt's scripts and job."
    )
    began_at = models.FloatField(null=True, blank=True)
    started_at = models.FloatField(null=True, blank=True, help_text="When its first job got a slot.")
    ended_at = models.FloatField(null=True, blank=True)

    class Meta:
        indexes = [
            # scheduler/dags/dispatch.py, and the page
            models.Index(fields=["dag", "state", "category", "-priority", "id"], name="node_by_state"),
            models.Index(fields=["dag", "layer", "state", "kind"], name="node_by_layer"),
            # scheduler/dags/engine.py
            models.Index(fields=["dag", "id"], condition=Q(stale=True), name="node_stale"),
            models.Index(
                fields=["dag", "agent_request"],
                condition=Q(agent_request__isnull=False),
                name="node_on_errand",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["awaited"], condition=Q(awaited__isnull=False), name="one_node_awaits_a_cluster"
            ),
            models.CheckConstraint(
                condition=~Q(state="queued", awaited=None), name="queued_node_awaits_a_cluster"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def number(self) -> int:
        return self.id % NODES_PER_DAG

    @cached_property
    def definition(self) -> Work:
        return msgspec.convert(self.work, Work)


class InlineDescription(models.Model):
    """A submit description that is written inside a DAG file."""

    id = models.BigIntegerField(primary_key=True, help_text="Made from its number by Dag.node_key.")
    dag = models.ForeignKey(Dag, models.CASCADE, related_name="+")
    text = models.TextField()

    def __str__(self) -> str:
        return f"description {self.id}"
