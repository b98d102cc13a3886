"""Signing in with a password, with a limit on wrong guesses; and choosing one through an admin's link."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import Any

from django.contrib.auth.forms import AuthenticationForm, SetPasswordForm
from django.contrib.auth.views import LoginView, PasswordResetConfirmView
from django.core.cache import cache
from django.core.cache.backends.base import BaseCache
from django.core.cache.backends.locmem import LocMemCache
from django.core.exceptions import ValidationError
from redis import RedisError

from scheduler.operations.users import LINK_TOKENS

MAX_TRIES = 10
MAX_TRIES_FROM_AN_ADDRESS = 100
PAUSE_MINUTES = 5
PASSWORD_RULE = "At least 8 characters, and not a common one."

_own_counts = LocMemCache("sign-in", {"OPTIONS": {"MAX_ENTRIES": 10_000}})
"""While Redis is away each web process counts for itself, so that an admin can still sign in."""


def _count(counts: BaseCache, key: str) -> int:
    while True:
        counts.add(key, 0, timeout=PAUSE_MINUTES * 60)
        with suppress(ValueError):  # it expired in between
            return counts.incr(key)


def _try(who: str, most: int) -> tuple[BaseCache, str]:
    """Counted before the password is checked, so that guesses sent together do not slip through."""
    key = f"sign-in:{hashlib.sha256(who.encode()).hexdigest()}"
    try:
        counts, tries = cache, _count(cache, key)
    except RedisError:
        counts, tries = _own_counts, _count(_own_counts, key)
    if tries > most:
        raise ValidationError(
            f"There have been too many wrong passwords. Try again in {PAUSE_MINUTES} minutes."
        )
    return counts, key


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That name and password do not match. Both are sensitive to case.",
    }

    def clean(self) -> dict[str, Any]:
        """Tries are counted by address, so that a stranger's guesses do not lock a user out."""
        address = self.request.META.get("REMOTE_ADDR", "") if self.request else ""
        by_address, of_address = _try(address, MAX_TRIES_FROM_AN_ADDRESS)
        by_name, of_name = _try(f"{address} {self.cleaned_data.get('username')}", MAX_TRIES)
        fields = super().clean()
        if self.user_cache is not None:
            with suppress(RedisError, ValueError):
                by_name.delete(of_name)
                by_address.decr(of_address)
        return fields


class SavesOnlyPassword:
    """Django's password forms save the whole user, which an admin may change while the password is hashed."""

    def save(self, commit: bool = True) -> Any:
        user = super().save(commit=False)  # type: ignore[misc]
        user.save(update_fields=["password"])
        return user


class FirstPasswordForm(SavesOnlyPassword, SetPasswordForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        new, again = self.fields.values()
        new.help_text, again.label, again.help_text = PASSWORD_RULE, "New password again", ""


class ChoosePassword(PasswordResetConfirmView):
    template_name, form_class = "accounts/choose_password.html", FirstPasswordForm
    post_reset_login = True
    post_reset_login_backend = "django.contrib.auth.backends.ModelBackend"
    success_url = "/"
    token_generator = LINK_TOKENS

    def get_user(self, uidb64: str) -> Any:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None


sign_in = LoginView.as_view(template_name="accounts/sign_in.html", form_class=SignInForm, next_page="/")
