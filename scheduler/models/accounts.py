"""People, and the tokens with which their scripts and the machines' agents sign in."""

from __future__ import annotations

import hashlib
import secrets
import time
from collections.abc import Iterable
from typing import Any

from django.contrib.auth.models import AbstractUser
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q


class User(AbstractUser):
    """An admin is Django's superuser."""

    is_operator = models.BooleanField("operator", default=False, help_text="Controls all jobs and machines.")
    unix_account = models.CharField(
        max_length=64,
        blank=True,
        validators=[RegexValidator(r"^\w[\w.@-]*\Z")],
        help_text="The account that this user's jobs run as. With none, a uid kept for the slot.",
    )
    may_charge_others = models.BooleanField(
        default=False, help_text="May charge usage to another name, with accounting_group_user."
    )
    time_zone = models.CharField(max_length=64, blank=True, help_text="With none, the pool's.")
    proxy_name = models.CharField(
        "name at the proxy",
        max_length=300,
        blank=True,
        default="",
        db_default="",
        help_text="Whoever a sign-in proxy gives exactly this name is signed in to this account.",
    )
    sign_outs = models.PositiveIntegerField(default=0, db_default=0, editable=False)
    """Sessions and password links are signed with this count, so raising it invalidates them all."""

    class Meta:
        verbose_name, verbose_name_plural = "user", "users"
        constraints = [
            models.UniqueConstraint(
                fields=["proxy_name"],
                condition=~Q(proxy_name=""),
                name="proxy_name_is_linked_once",
                violation_error_message="Another account is linked to this name at the proxy.",
            )
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.is_staff = self.is_superuser
        super().save(*args, **kwargs)

    def get_session_auth_hash(self) -> str:
        return super().get_session_auth_hash() + str(self.sign_outs or "")

    @property
    def role(self) -> str:
        if self.is_superuser:
            return "admin"
        return "operator" if self.is_operator else "user"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()  # secrets are random, so a fast hash is enough


class TokenQuerySet(models.QuerySet["Token"]):
    def usable(self) -> TokenQuerySet:
        unexpired = Q(expires_at=None) | Q(expires_at__gt=time.time())
        return self.filter(unexpired, Q(user=None) | Q(user__is_active=True), revoked_at=None)

    def issued_as(self, secret: str) -> TokenQuerySet:
        """The token with this secret, even if it has expired or been revoked."""
        return self.filter(digest=_digest(secret))

    def with_secret(self, secret: str) -> TokenQuerySet:
        return self.usable().issued_as(secret)

    def by_secret(self, secrets: Iterable[str]) -> dict[str, Token]:
        """The usable tokens that have these secrets, by secret."""
        digests = {_digest(secret): secret for secret in secrets}
        return {digests[token.digest]: token for token in self.usable().filter(digest__in=digests)}

    def issue(self, secret: str = "", **fields: Any) -> tuple[Token, str]:
        """A new token and its secret, which is not stored."""
        secret = secret or f"cw_{secrets.token_urlsafe(32)}"
        return self.create(digest=_digest(secret), **fields), secret


class Token(models.Model):
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="tokens")
    machine = models.ForeignKey("Machine", models.CASCADE, null=True, blank=True, related_name="tokens")
    parent = models.ForeignKey(
        "self",
        models.CASCADE,
        null=True,
        blank=True,
        editable=False,
        related_name="children",
        help_text="The token that this one was made with.",
    )
    read_only = models.BooleanField(default=False)
    created_at = models.FloatField(default=time.time)
    expires_at = models.FloatField(null=True, blank=True)
    revoked_at = models.FloatField(null=True, blank=True)

    objects = TokenQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(user=None, machine__isnull=False) | Q(user__isnull=False, machine=None),
                name="token_is_of_a_user_or_a_machine",
            )
        ]

    def __str__(self) -> str:
        return self.name
