"""Machines and their slots. Dynamic slots, and what is free, are worked out from the open runs."""

from __future__ import annotations

import time
from functools import cached_property

import msgspec
from django.core.validators import RegexValidator
from django.db import models
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce

from caraway import protocol


class MachineQuerySet(models.QuerySet["Machine"]):
    def exclude_removed(self) -> MachineQuerySet:
        return self.filter(removed_at=None)

    def present(self) -> MachineQuerySet:
        """The machines whose agents are connected and not shutting down."""
        return self.filter(leaving=False).exclude(connection="")


class Machine(models.Model):
    class Mode(models.TextChoices):
        ON = "on"
        DRAINING = "draining"
        OFF = "off"

    # Set by an admin, and bound to the machine's token
    name = models.CharField(max_length=200, unique=True, validators=[RegexValidator(r"^\w[\w.-]*\Z")])
    file_system_domain = models.CharField(
        max_length=200,
        blank=True,
        help_text="Machines that share one use files directly. With none, its name.",
    )
    is_access_point = models.BooleanField(
        "access point", default=False, help_text="Its agent reads and writes files for jobs submitted there."
    )
    mode = models.CharField(max_length=10, choices=Mode, default=Mode.ON)
    settings = models.JSONField(null=True, editable=False)  # protocol.MachineSettings, set with its slots

    # From its agent's Hello
    instance = models.TextField(blank=True, editable=False)
    version = models.TextField(blank=True, editable=False)
    hardware = models.JSONField(null=True, editable=False)
    accounts = models.JSONField(null=True, editable=False)

    connection = models.CharField(max_length=32, blank=True, editable=False)  # the id of its socket, if any
    last_contact = models.FloatField(null=True, editable=False)
    renewed_at = models.FloatField(null=True, editable=False)  # last_contact, plus any server downtime
    lease_ends_at = models.FloatField(null=True, editable=False)  # null once it has left or is lost
    leaving = models.BooleanField(default=False, editable=False)
    lost = models.BooleanField(default=False, editable=False)
    removed_at = models.FloatField(null=True, editable=False)  # by an operator, until its agent joins again
    join_error = models.TextField(db_default="", default="", editable=False)  # why its agent is refused
    # In a restored pool, until its agent has said which runs it still has: when the copy was taken
    in_doubt_since = models.FloatField(null=True, editable=False)
    load = models.FloatField(default=0, editable=False)
    logged_through = models.BigIntegerField(default=0, editable=False)  # last event wholly in its user logs
    log_errors = models.JSONField(null=True, editable=False)  # a list of protocol.LogError, or none
    faults = models.JSONField(null=True, editable=False)  # a list of execution.faults.Fault, or none

    objects = MachineQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    @property
    def domain(self) -> str:
        return self.file_system_domain or self.name

    @property
    def connected(self) -> bool:
        return bool(self.connection)

    @cached_property
    def reported_hardware(self) -> protocol.Hardware:
        return msgspec.convert(self.hardware, protocol.Hardware)

    @cached_property
    def reported_accounts(self) -> protocol.Accounts:
        return msgspec.convert(self.accounts, protocol.Accounts)

    @property
    def agent_settings(self) -> protocol.MachineSettings:
        return msgspec.convert(self.settings or {}, protocol.MachineSettings)


class Slot(models.Model):
    """A slot is retired rather than deleted when its machine's layout changes, since runs refer to it."""

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="slots")
    number = models.PositiveIntegerField()
    partitionable = models.BooleanField()
    cpus = models.PositiveIntegerField()
    memory_mb = models.PositiveBigIntegerField()
    disk_kb = models.PositiveBigIntegerField()
    resources = models.JSONField(default=dict, blank=True, help_text="Amount of each custom resource.")
    devices = models.JSONField(default=dict, blank=True, help_text="Ids of each named resource.")
    ad = models.JSONField(help_text="Its ad when wholly free.")
    interactive_room = models.JSONField(
        null=True, blank=True, help_text="What it keeps for interactive jobs."
    )
    retired = models.BooleanField(default=False)
    resized_at = models.FloatField(default=time.time)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["machine", "number"],
                condition=models.Q(retired=False),
                name="slot_number_is_used_once",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"slot{self.number}@{self.machine.name}"

    @staticmethod
    def offered_memory(to_interactive: bool) -> models.F | models.Expression:
        """For a query: the most MB that a job can have. An ordinary job never has those of the room."""
        kept = Coalesce(Cast(KT("interactive_room__memory"), models.BigIntegerField()), 0)
        return models.F("memory_mb") if to_interactive else models.F("memory_mb") - kept
