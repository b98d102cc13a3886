"""The tokens of users and of machines in the admin site."""

from __future__ import annotations

import time
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from caraway.language.prose import counted
from console.common.admin.base import EditingAdmin, moment, readable
from console.common.admin.site import site
from console.machines.admin import show_join_command
from scheduler.accounts.tokens import MAX_DAYS, make_token, revoke
from scheduler.models import Token


def _show_secret(request: HttpRequest, token: Token, secret: str) -> HttpResponse:
    """The secret goes in the response itself. A message would leave it in a cookie or in the database."""
    if token.machine:
        return show_join_command(request, token, secret)
    url = request.build_absolute_uri("/").rstrip("/")
    context = {"opts": Token._meta, "token": token, "secret": secret, "url": url}
    return site.render(request, "tokens/admin/secret.html", f"A token for {token.user}", context)


class TokenForm(forms.ModelForm[Token]):
    days = forms.IntegerField(
        min_value=1,
        max_value=MAX_DAYS,
        required=False,
        help_text="Until it expires. With none, it never does.",
    )

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if bool(values.get("user")) == bool(values.get("machine")):
            self.add_error("user", "Choose a user or a machine, and not both.")
        elif values.get("machine") and values.get("read_only"):
            self.add_error("read_only", "Only a user's token can be read-only.")
        return values


@admin.register(Token, site=site)
class TokenAdmin(EditingAdmin):
    form = TokenForm
    introduction = (
        "Scripts and agents sign in with tokens. A token's secret is shown once, and is not stored."
    )
    actions = ["revoke"]
    list_display = ["name", "user", "machine", "status", readable(Token, "created_at")]
    list_select_related = ["user", "machine"]
    search_fields = ["name", "user__username", "machine__name"]

    def status(self, token: Token) -> str:
        if token.revoked_at:
            return f"Revoked {moment(token.revoked_at)}"
        if token.expires_at and token.expires_at < time.time():
            return f"Expired {moment(token.expires_at)}"
        rights = "Read-only" if token.read_only else "Usable"
        return f"{rights} until {moment(token.expires_at)}" if token.expires_at else rights

    def get_fields(self, request: HttpRequest, obj: Token | None = None) -> Any:
        return self.list_display if obj else ["name", "user", "machine", "days", "read_only"]

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        return {"revoke": self.get_action("revoke")}

    def save_model(self, request: HttpRequest, obj: Any, form: TokenForm, change: bool) -> None:
        issued, secret = make_token(**form.cleaned_data)
        obj.secret = secret  # for response_add, and not stored
        obj.pk = issued.pk

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: str | None = None
    ) -> HttpResponse:
        return _show_secret(request, obj, obj.secret)

    def delete_model(self, request: HttpRequest, obj: Token) -> None:
        revoke(Token.objects.filter(id=obj.id))  # so that an agent's socket is closed at once
        obj.delete()

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, tokens: QuerySet[Token]) -> None:
        count = revoke(tokens)
        messages.success(request, f"Revoked {counted(count, 'token')}.")
