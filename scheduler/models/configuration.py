"""The pool's settings, machine tags and site rules, and the history of changes to them.

Change them inside `scheduler.operations.config.changes.changing`, which checks and records the change.
"""

from __future__ import annotations

import copy
import time

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.db.models.functions import Lower

from caraway.language.config.reader import parse_text
from caraway.language.old_strings import from_old
from scheduler.models.machines import Machine

_WORD = RegexValidator(r"(?a)^\w+\Z", "A name is made of letters, digits and _.")


class Setting(models.Model):
    name = models.CharField(
        max_length=200,
        validators=[RegexValidator(r"(?a)^\w[\w.-]*\Z", "A name is made of letters, digits, _, - and dots.")],
        help_text="A knob such as NUM_CPUS, or a macro or machine attribute of your own.",
    )
    value = models.TextField(blank=True, help_text="As in a configuration file. $(NAME) is another setting.")

    class Meta:
        ordering = [Lower("name")]
        constraints = [
            models.UniqueConstraint(
                Lower("name"),
                name="setting_name_is_used_once",
                violation_error_message="There is already a setting of this name.",
            )
        ]

    def __str__(self) -> str:
        return self.name


class MachineTag(models.Model):
    name = models.CharField(
        max_length=100,
        validators=[_WORD],
        help_text="A machine's tags are read in order of name, after the pool's settings.",
    )
    attributes = models.TextField(
        blank=True, help_text='For jobs to ask for, one on each line: HasSolver = true, or Rack = "north".'
    )
    settings = models.TextField(
        blank=True,
        help_text="Lines of a configuration file: START, RANK, slots, resources or another machine setting.",
    )
    machines = models.ManyToManyField(Machine, blank=True, related_name="tags")

    class Meta:
        ordering = [Lower("name")]
        constraints = [
            models.UniqueConstraint(
                Lower("name"),
                name="tag_name_is_used_once",
                violation_error_message="There is already a tag of this name.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def text(self) -> str:
        """All that the tag says, as configuration text. Raises BadInput if its attributes do not parse."""
        names = " ".join(it.name for it in parse_text(self.attributes).assignments.values())
        listed = f"STARTD_ATTRS = $(STARTD_ATTRS) {names}" if names else ""
        return "\n\n".join([self.settings, self.attributes, listed])


class SiteRule(models.Model):
    """SYSTEM_PERIODIC_* or a submit requirement. Its expressions are checked, and hold no macros."""

    class Kind(models.TextChoices):
        HOLD = "hold", "Hold a job when true"
        RELEASE = "release", "Release a held job when true"
        REMOVE = "remove", "Remove a job when true"
        SUBMIT = "submit", "Refuse a submission unless true"

    kind = models.CharField(max_length=10, choices=Kind)
    name = models.CharField(
        max_length=100,
        blank=True,
        validators=[_WORD],
        help_text="Shown in the reason. One periodic rule of each kind may have none.",
    )
    expression = models.TextField(help_text="About a job, such as JobStatus == 2 && NumJobStarts > 10.")
    reason = models.TextField(
        blank=True, help_text='An expression that gives the text to show, such as "Too many restarts".'
    )
    subcode = models.TextField(blank=True, help_text="For a hold: an expression that gives its subcode.")
    warn_only = models.BooleanField(
        default=False, help_text="For a submit requirement: warn, and accept the submission."
    )
    position = models.PositiveIntegerField("order", default=1, help_text="Lower ones are tried first.")

    class Meta:
        ordering = ["kind", "position", "id"]
        constraints = [
            models.UniqueConstraint(
                "kind",
                Lower("name"),
                name="rule_name_is_used_once",
                violation_error_message="There is already a rule of this kind and name.",
            )
        ]

    def __str__(self) -> str:
        return self.knob

    @classmethod
    def family(cls, kind: str) -> str:
        return "SUBMIT_REQUIREMENT" if kind == cls.Kind.SUBMIT else f"SYSTEM_PERIODIC_{kind.upper()}"

    @property
    def knob(self) -> str:
        """Its name in a configuration file, which reasons quote."""
        return f"{self.family(self.kind)}_{self.name}" if self.name else self.family(self.kind)

    def evaluable(self) -> SiteRule:
        """A copy with its expressions in ClassAd syntax. As stored, a backslash in a string is literal."""
        rule = copy.copy(self)
        rule.expression = from_old(self.expression)
        rule.reason = from_old(self.reason)
        rule.subcode = from_old(self.subcode)
        return rule

    def clean(self) -> None:
        if self.kind == self.Kind.SUBMIT and not self.name:
            raise ValidationError("A submit requirement needs a name.")
        if f"_{self.name.upper()}".endswith(("_NAMES", "_REASON", "_SUBCODE", "_IS_WARNING")):
            raise ValidationError("A rule's name cannot end in NAMES, REASON, SUBCODE or IS_WARNING.")
        if self.subcode and self.kind != self.Kind.HOLD:
            raise ValidationError("Only a rule that holds jobs has a subcode.")
        if self.warn_only and self.kind != self.Kind.SUBMIT:
            raise ValidationError("Only a submit requirement can be a warning.")


class ConfigurationChange(models.Model):
    at = models.FloatField(default=time.time)
    actor = models.TextField("who")
    summary = models.TextField("what")
    diff = models.TextField(help_text="Lines taken out (-) and put in (+), in configuration syntax.")
    file_knobs = models.JSONField(
        null=True, editable=False, help_text="What the file given to --config said, if this change read it."
    )

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.summary


class ConfigurationSnapshot(models.Model):
    name = models.CharField(max_length=200, unique=True)
    at = models.FloatField(default=time.time, editable=False)
    actor = models.TextField("taken by", editable=False)
    knobs = models.JSONField(editable=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name
