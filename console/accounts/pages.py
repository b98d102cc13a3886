"""The Account page."""

from __future__ import annotations

import time
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from console.accounts.sign_in_limit import PASSWORD_RULE, SavesOnlyPassword
from console.common.toasts import toast
from console.files.pages import spool_context
from console.live.pages import PageRequest
from console.notifications.pages import notices_context
from scheduler.accounts import time_zones, tokens

LIFETIMES = [(7, "In a week"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year"), ("", "Never")]


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=tokens.MAX_NAME, widget=forms.TextInput({"placeholder": "laptop", "autocomplete": "off"})
    )
    days = forms.TypedChoiceField(
        label="Expires", choices=LIFETIMES, coerce=int, empty_value=None, initial=90, required=False
    )
    read_only = forms.BooleanField(label="Read-only", required=False)


class PasswordForm(SavesOnlyPassword, PasswordChangeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        old, new, again = self.fields.values()
        old.label, again.label = "Current password", "New password again"
        new.help_text, again.help_text = PASSWORD_RULE, ""
        del old.widget.attrs["autofocus"]


def _tokens(request: PageRequest) -> dict[str, Any]:
    return {
        "tokens": tokens.tokens_of(request.user),
        "token_form": TokenForm(),
        "now": time.time(),
        "address": request.build_absolute_uri("/").rstrip("/"),
    }


@login_required
@require_http_methods(["GET", "HEAD", "POST"])
def account(request: PageRequest) -> HttpResponse:
    """A POST changes the password."""
    form = PasswordForm(request.user, request.POST if request.method == "POST" else None)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed, and your other browsers are signed out.")
        return redirect("account")
    context = {"password_form": form, "zones": time_zones.zone_names(), "pool_zone": settings.TIME_ZONE}
    context |= notices_context(request.user)
    context |= spool_context(request.user)
    return render(request, "accounts/account.html", context | _tokens(request))


@login_required
@require_POST
def change_time_zone(request: PageRequest) -> HttpResponse:
    time_zones.set_time_zone(request.user, request.POST.get("time_zone", ""))
    return toast(f"Times are now shown in {request.user.time_zone or settings.TIME_ZONE}.")


@login_required
@require_POST
@never_cache
def make_token(request: PageRequest) -> HttpResponse:
    form = TokenForm(request.POST)
    if not form.is_valid():
        return render(request, "tokens/_card.html", _tokens(request) | {"token_form": form}, status=400)
    _, secret = tokens.make_token(request.user, **form.cleaned_data)
    return render(request, "tokens/_card.html", _tokens(request) | {"secret": secret})


@login_required
@require_POST
def revoke_token(request: PageRequest, token_id: int) -> HttpResponse:
    tokens.revoke_token(request.user, token_id)
    return render(request, "tokens/_card.html", _tokens(request))
