"""Users and their roles in the admin site."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminPasswordChangeForm, UserCreationForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.html import format_html

from caraway.errors import Conflict
from console.accounts.forms import SavesOnlyPassword
from console.accounts.password_links import password_link
from console.common.admin.base import EditingAdmin, OwnsRecords, readable
from console.common.admin.site import admin_of, site
from scheduler.accounts import unix_accounts
from scheduler.db import writing
from scheduler.models import User
from scheduler.operations import users
from scheduler.operations.config.changes import configuration_change

_ROLES = {
    "user": "User: sees the queue, and controls their own jobs",
    "operator": "Operator: controls all jobs and machines",
    "admin": "Admin: also edits configuration and accounts",
}


class RoleForm(forms.ModelForm[User]):
    role = forms.ChoiceField(choices=_ROLES, initial="user", widget=forms.RadioSelect)

    def save(self, commit: bool = True) -> User:
        users.give_role(self.instance, self.cleaned_data.get("role"))
        return super().save(commit)


class NewUserForm(RoleForm, UserCreationForm[User]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        first = self.fields["password1"]
        first.required = False
        self.fields["password2"].required = bool(self.data.get("password1"))
        for name in ("password1", "password2"):  # or another field's error would turn this into an invitation
            widget: Any = self.fields[name].widget
            widget.render_value = True
        first.help_text = "Leave it empty to get a link to send, with which they choose their own."

    def save(self, commit: bool = True) -> User:
        # Django stores None as a password that nothing matches
        self.cleaned_data["password1"] = self.cleaned_data["password1"] or None
        return super().save(commit)


class UserForm(RoleForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["role"] = self.instance.role
        if active := self.fields.get("is_active"):
            active.help_text = "Clearing this ends their sign-ins and revokes their tokens. Their jobs go on."


class PasswordForm(SavesOnlyPassword, AdminPasswordChangeForm):  # type: ignore[type-arg]
    pass


@admin.register(User, site=site)
class UserAdmin(OwnsRecords, EditingAdmin, auth_admin.UserAdmin[User]):
    introduction = "Adding a user with no password gives you a link to send, with which they choose one."
    form = UserForm
    add_form = NewUserForm
    change_password_form = PasswordForm
    add_form_template = None
    change_user_password_template = "accounts/admin/password.html"
    actions = None
    list_display = ["username", "role", "unix_account", "email", "status", readable(User, "last_login")]
    list_filter = ["is_active"]
    search_fields = ["username", "email", "unix_account"]
    filter_horizontal = ()
    _JOBS_FIELDSET: Any = ("Jobs", {"fields": ["unix_account", "may_charge_others"]})
    fieldsets = [
        (None, {"fields": ["username", "first_name", "last_name", "email", "password_links"]}),
        ("Access", {"fields": ["role", "is_active", "proxy_name"]}),
        _JOBS_FIELDSET,
    ]
    add_fieldsets: Any = [
        (None, {"fields": ["username", "email", "password1", "password2", "role", "proxy_name"]}),
        _JOBS_FIELDSET,
    ]

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """Take the writer's lock before Django's view opens its own transaction."""
        with writing() if request.method == "POST" else nullcontext():
            return super().add_view(request, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        users.store(obj)

    def status(self, user: User) -> str:
        return "Active" if user.is_active else "Disabled"

    @admin.display(description="password")
    def password_links(self, user: User) -> str:
        return format_html(
            '<a href="{}">Reset it with a link</a> \N{MIDDLE DOT} <a href="{}">Set a new one</a>',
            reverse("admin:reset-password", args=[user.pk]),
            reverse("admin:auth_user_password_change", args=[user.pk]),
        )

    def response_add(
        self, request: HttpRequest, obj: User, post_url_continue: str | None = None
    ) -> HttpResponse:
        if obj.has_usable_password():
            messages.info(request, unix_accounts.outlook(obj))
            return super().response_add(request, obj, post_url_continue)
        return _password_link_page(request, obj, f"Invite {obj}", password_link(obj))

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        """A user cannot be renamed, since jobs and usage are kept under the name."""
        return ["username", "password_links"] if obj else []

    def get_form(self, request: HttpRequest, obj: User | None = None, *args: Any, **kwargs: Any) -> Any:
        """An admin's form for their own account refuses a change that would lock them out."""
        form: Any = super().get_form(request, obj, *args, **kwargs)
        if obj != request.user:
            return form

        class OwnForm(form):  # type: ignore[misc]
            def clean(self) -> None:
                try:
                    users.refuse_lockout(self.cleaned_data.get("role"), self.cleaned_data["is_active"])
                except Conflict as error:
                    raise forms.ValidationError(str(error)) from None

        return OwnForm

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj != request.user

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        with configuration_change(
            admin_of(request), f"Deleted the user {obj}"
        ):  # who may be a member of groups
            obj.delete()


def _password_link_page(request: HttpRequest, user: User, title: str, link: str) -> HttpResponse:
    link = link and request.build_absolute_uri(link)
    context = {"opts": User._meta, "person": user, "link": link}
    return site.render(request, "accounts/admin/password_link.html", title, context)


@site.page("scheduler/user/<int:key>/reset-password/", "reset-password")
def reset_password(request: HttpRequest, key: int) -> HttpResponse:
    user = get_object_or_404(User, id=key)
    link = ""
    if request.method == "POST":
        users.reset_password(admin_of(request), user)
        link = password_link(user)
    return _password_link_page(request, user, f"Reset the password of {user}", link)
