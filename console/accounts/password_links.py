"""The links with which people choose their own passwords."""

from __future__ import annotations

from typing import Any

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from scheduler.models import User


class _LinkTokens(PasswordResetTokenGenerator):
    """Django's reset tokens, which here also expire when an admin signs the user out."""

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        signed: str = super()._make_hash_value(user, timestamp)
        return f"{signed} {user.sign_outs}" if user.sign_outs else signed


LINK_TOKENS = _LinkTokens()


def password_link(user: User) -> str:
    """The path of a page that sets the password once, within PASSWORD_RESET_TIMEOUT."""
    key = urlsafe_base64_encode(str(user.pk).encode())
    return reverse("choose-password", args=[key, LINK_TOKENS.make_token(user)])
