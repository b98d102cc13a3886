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


class PasswordForm(SavesOnlyPassword, PasswordChangeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        old, new, again = self.fields.values()
        old.label, again.label = "Current password", "New password again"
        new.help_text, again.help_text = PASSWORD_RULE, ""
        del old.widget.attrs["autofocus"]
