"""Signing in with a password, with a limit on wrong guesses."""

from __future__ import annotations

import hashlib
from typing import Any

from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.core.cache import cache
from django.core.exceptions import ValidationError

MAX_TRIES = 10
PAUSE_MINUTES = 5


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That name and password do not match. Both are sensitive to case.",
    }

    def clean(self) -> dict[str, Any]:
        """Tries are counted by name and address, so that a stranger's guesses do not lock a user out."""
        address = self.request.META.get("REMOTE_ADDR") if self.request else ""
        who = f"{address} {self.cleaned_data.get('username')}"
        key = f"sign-in:{hashlib.sha256(who.encode()).hexdigest()}"
        cache.add(key, 0, timeout=PAUSE_MINUTES * 60)
        if cache.incr(key) > MAX_TRIES:
            raise ValidationError(
                f"There have been too many wrong passwords. Try again in {PAUSE_MINUTES} minutes."
            )
        fields = super().clean()
        if self.user_cache is not None:
            cache.delete(key)
        return fields


sign_in = LoginView.as_view(template_name="accounts/sign_in.html", form_class=SignInForm, next_page="/")
