"""The Account page, and the pages that sign in and that choose a password."""

from __future__ import annotations

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, PasswordResetConfirmView
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect

from console.accounts.forms import FirstPasswordForm, PasswordForm, SignInForm
from console.accounts.password_links import LINK_TOKENS
from console.common.toasts import toast
from console.files.pages import spool_context
from console.live.pages import PageRequest
from console.notifications.pages import notifications_context
from console.tokens.pages import tokens_context
from scheduler.accounts import time_zones


@login_required
@require_http_methods(["GET", "HEAD", "POST"])
def account(request: PageRequest) -> HttpResponse:
    """The Account page, with the cards that other features put on it. A POST changes the password."""
    form = PasswordForm(request.user, request.POST if request.method == "POST" else None)
    from_htmx = "HX-Request" in request.headers
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed, and your other browsers are signed out.")
        return HttpResponseClientRedirect(request.path) if from_htmx else redirect("account")
    if form.is_bound and from_htmx:
        return render(request, "accounts/_password.html", {"password_form": form}, status=400)
    context = {"password_form": form, "zones": time_zones.zone_names(), "pool_zone": settings.TIME_ZONE}
    context |= notifications_context(request.user)
    context |= spool_context(request)
    return render(request, "accounts/account.html", context | tokens_context(request))


@login_required
@require_POST
def change_time_zone(request: PageRequest) -> HttpResponse:
    time_zones.set_time_zone(request.user, request.POST.get("time_zone", ""))
    return toast(f"Times are now shown in {request.user.time_zone or settings.TIME_ZONE}.")


class ChoosePassword(PasswordResetConfirmView):
    """The page that a password link leads to."""

    template_name = "accounts/choose_password.html"
    form_class = FirstPasswordForm
    post_reset_login = True
    post_reset_login_backend = "django.contrib.auth.backends.ModelBackend"
    success_url = "/"
    token_generator = LINK_TOKENS

    def get_user(self, uidb64: str) -> Any:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None


sign_in = LoginView.as_view(template_name="accounts/sign_in.html", form_class=SignInForm, next_page="/")
