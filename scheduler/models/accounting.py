"""Accounting groups, concurrency limits and user priorities.

Change them inside `scheduler.operations.config.changes.changing`, which checks and records the change.
"""

from __future__ import annotations

from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower

from scheduler.models.accounts import User

MAX_GROUP_DEPTH = 10

_DOTTED_NAME = RegexValidator(
    r"(?a)^\w[\w-]*(\.[\w-]+)*\Z", "A name is made of letters, digits, _ and -, with dots between its parts."
)
_NOT_HUGE = MaxValueValidator(1e15, "This is too large.")
_FACTOR = [MinValueValidator(1, "A priority factor must be 1 or more."), _NOT_HUGE]


def _amount(what: str) -> list[Any]:
    return [MinValueValidator(0, f"{what} cannot be negative."), _NOT_HUGE]


class AccountingGroup(models.Model):
    name = models.CharField(
        max_length=150,
        validators=[_DOTTED_NAME],
        help_text="What jobs give as accounting_group. A subgroup's starts with its parent's: ocean.deep.",
    )
    parent = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="children",
        help_text="With none, the name decides: a name without a dot shares the whole pool.",
    )
    quota = models.FloatField(
        "static quota",
        null=True,
        blank=True,
        validators=_amount("A quota"),
        help_text="A number of cores (of slot weight). Static quotas are taken from the parent's first.",
    )
    fraction = models.FloatField(
        "dynamic quota",
        null=True,
        blank=True,
        validators=[
            *_amount("A quota"),
            MaxValueValidator(1, "A dynamic quota is a fraction, so at most 1: write 0.25 for a quarter."),
        ],
        help_text="A fraction, from 0 to 1, of what the static quotas leave of the parent's.",
    )
    accept_surplus = models.BooleanField(
        null=True, blank=True, help_text="May it use quota that other groups leave unused?"
    )
    autoregroup = models.BooleanField(
        null=True, blank=True, help_text="Do its users compete again, by priority, for slots left over?"
    )
    priority_factor = models.FloatField(
        null=True,
        blank=True,
        validators=_FACTOR,
        help_text="Of its users who have none of their own. With none, DEFAULT_PRIO_FACTOR.",
    )
    restricted = models.BooleanField(
        "members only", default=False, help_text="Only its members may submit to it or to its subgroups."
    )
    members = models.ManyToManyField(User, blank=True, related_name="accounting_groups")

    class Meta:
        ordering = [Lower("name")]
        constraints = [
            models.UniqueConstraint(
                Lower("name"),
                name="group_name_is_used_once",
                violation_error_message="There is already a group of this name.",
            ),
            models.CheckConstraint(
                condition=Q(quota=None) | Q(fraction=None),
                name="group_has_one_kind_of_quota",
                violation_error_message="Give a static quota or a dynamic one, not both.",
            ),
            models.CheckConstraint(condition=Q(quota__gte=0), name="group_quota_is_not_negative"),
            models.CheckConstraint(condition=Q(fraction__range=(0, 1)), name="group_fraction_is_a_fraction"),
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        for child in self.children.all():  # a subgroup's name starts with this one's
            if child.name != f"{self.name}.{child.leaf}":
                child.clean()
                child.clean_fields()
                child.save()

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def lineage(self) -> list[AccountingGroup]:
        """This group, then each one above it."""
        return [self, *(self.parent.lineage if self.parent else [])]

    def clean(self) -> None:
        """Make the name and the parent agree, and refuse a loop."""
        if self.parent is None and "." in self.name:
            above = self.name.rpartition(".")[0]
            self.parent = AccountingGroup.objects.filter(name__iexact=above).first()
            if self.parent is None:
                raise ValidationError(f"{self.name} needs a group named {above} above it.")
        if self.parent is None or not self.name:
            return
        lineage = self.parent.lineage
        if self in lineage:
            raise ValidationError(
                f"That would make a loop in the tree: {self.parent} is this group, or one of its subgroups."
            )
        if len(lineage) >= MAX_GROUP_DEPTH:
            raise ValidationError(f"Groups may be nested at most {MAX_GROUP_DEPTH} deep.")
        self.name = f"{self.parent.name}.{self.leaf}"


class ConcurrencyLimit(models.Model):
    name = models.CharField(
        max_length=150,
        validators=[_DOTTED_NAME],
        help_text="What jobs give in concurrency_limits, in any letter case: solver, or licence.matlab.",
    )
    size = models.FloatField(
        validators=_amount("A limit"),
        help_text="How much running jobs may hold at once, pool-wide. Lowering it evicts nothing.",
    )
    is_set_default = models.BooleanField(
        "default for a set",
        default=False,
        help_text="The name is a set's: each NAME.something without a limit of its own gets this size.",
    )

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["name", "is_set_default"],
                name="limit_name_is_used_once",
                violation_error_message="There is already a limit of this name.",
            ),
            models.CheckConstraint(condition=Q(size__gte=0), name="limit_is_not_negative"),
        ]

    def __str__(self) -> str:
        return f"{self.name}.*" if self.is_set_default else self.name

    def clean(self) -> None:
        self.name = self.name.lower()
        if self.is_set_default and "." in self.name:
            raise ValidationError("A set's name has no dot: it is what comes before the first one.")


class UserPriority(models.Model):
    """What an admin has set for one submitter. Their usage is in `Submitter`."""

    submitter = models.CharField(
        max_length=400,
        unique=True,
        validators=[RegexValidator(r"^[^\s#$]\S*\Z", "A submitter's name has no spaces.")],
        help_text="A user's name, after the group's if their jobs have one: ann, or ocean.ann.",
    )
    factor = models.FloatField(
        "priority factor",
        null=True,
        blank=True,
        validators=_FACTOR,
        help_text="Twice the factor, half the share. With none, the group's or DEFAULT_PRIO_FACTOR.",
    )
    floor = models.FloatField(
        null=True, blank=True, validators=_amount("A floor"), help_text="Cores served before anyone's share."
    )
    ceiling = models.FloatField(
        null=True, blank=True, validators=_amount("A ceiling"), help_text="The most cores held at once."
    )

    class Meta:
        ordering = ["submitter"]
        verbose_name_plural = "user priorities"
        constraints = [
            models.CheckConstraint(
                condition=Q(floor__lte=models.F("ceiling")),
                name="floor_is_under_the_ceiling",
                violation_error_message="The floor cannot be above the ceiling.",
            )
        ]

    def __str__(self) -> str:
        return self.submitter
