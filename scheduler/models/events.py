"""What happened to each job, who did it and why. Ids commit in order, so they serve as a cursor."""

from django.db import models
from django.db.models import Q

from scheduler.models.jobs import State


class Event(models.Model):
    class Kind(models.TextChoices):
        SUBMITTED = "submitted"  # one for many jobs: it has no job, and its data gives `first` and `count`
        MATCHED = "matched"
        LAUNCHED = "launched"  # a grid job was handed to its resource
        STARTED = "started"
        RESIZED = "resized"  # its memory has grown. Only user logs show this
        COMPLETED = "completed"
        RETRIED = "retried"  # it exited, and its policy sent it back to the queue
        EVICTED = "evicted"  # vacated, preempted, or lost with its machine
        HELD = "held"
        RELEASED = "released"
        REMOVED = "removed"
        SUSPENDED = "suspended"
        CONTINUED = "continued"
        EDITED = "edited"
        WARNED = "warned"  # an interactive job is near a limit
        ENDING = "ending"  # an interactive job is being ended, with its files kept
        ENTERED = "entered"  # its owner opened a terminal, an app or a port in it
        DISMISSED = "dismissed"  # it had finished, and was sent from the queue to history
        VANISHED = "vanished"  # a mirrored job has left its schedd, whose history does not say how it ended

    at = models.FloatField()
    kind = models.CharField(max_length=12, choices=Kind)
    # Constraints on these two keys would take a quarter of a bulk action's time, so `check-pool` tests them.
    job = models.ForeignKey(
        "Job", models.DO_NOTHING, null=True, blank=True, db_constraint=False, related_name="events"
    )
    cluster = models.ForeignKey(
        "Cluster", models.DO_NOTHING, db_index=False, db_constraint=False, related_name="events"
    )
    state = models.PositiveSmallIntegerField(choices=State, help_text="The job's state after the event.")
    actor = models.TextField(help_text="A user's name, a machine's, or a part of Caraway such as 'policy'.")
    reason = models.TextField(blank=True)
    data = models.JSONField(default=dict, blank=True, help_text="Codes, usage, and what a policy saw.")
    logged_by = models.ForeignKey(
        "Machine", models.DO_NOTHING, null=True, blank=True, db_index=False, related_name="+"
    )

    class Meta:
        indexes = [
            # A job's events start with its cluster's submit event
            models.Index(fields=["cluster"], condition=Q(job=None), name="event_of_cluster"),
            # scheduler/execution/user_logs.py
            models.Index(
                fields=["logged_by", "id"], condition=Q(logged_by__isnull=False), name="event_to_log"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} by {self.actor}"


NOT_IN_USER_LOGS = frozenset(
    {
        Event.Kind.MATCHED,
        Event.Kind.EDITED,
        Event.Kind.ENTERED,
        Event.Kind.DISMISSED,
        Event.Kind.WARNED,
        Event.Kind.ENDING,
    }
)
