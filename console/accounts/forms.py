"""The forms that sign in, and that choose or change a password."""

from __future__ import annotations

from typing import Any

from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm

from console.accounts import sign_in_limit

PASSWORD_RULE = "At least 8 characters, and not a common one."


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That name and password do not match. Both are sensitive to case.",
    }

    def clean(self) -> dict[str, Any]:
        address = self.request.META.get("REMOTE_ADDR", "") if self.request else ""
        attempt = sign_in_limit.count_attempt(address, self.cleaned_data.get("username"))
        fields = super().clean()
        if self.user_cache is not None:
            attempt.succeeded()
        return fields


class SavesOnlyPassword:
    """Saves the password alone. Django's forms save the whole user, and so could undo an admin's change."""

    def save(self, commit: bool = True) -> Any:
        user = super().save(commit=False)  # type: ignore[misc]
        user.save(update_fields=["password"])
        return user


class FirstPasswordForm(SavesOnlyPassword, SetPasswordForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        new, again = self.fields.values()
        new.help_text = PASSWORD_RULE
        again.label = "New password again"
        again.help_text = ""


class PasswordForm(SavesOnlyPassword, PasswordChangeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        old, new, again = self.fields.values()
        old.label = "Current password"
        new.help_text = PASSWORD_RULE
        again.label = "New password again"
        again.help_text = ""
        del old.widget.attrs["autofocus"]
