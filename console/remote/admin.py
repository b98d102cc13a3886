"""The admin pages of attached pools, their owners, and saved keys. None shows a saved token or key."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from caraway.language import classads
from caraway.language.strings import words
from console.common.admin.base import EditingAdmin, RecordAdmin, as_form_error, readable
from console.common.admin.site import site
from scheduler import db, waits
from scheduler.accounts import keys
from scheduler.models import AttachedPool, Keyring, PoolOwner, RemoteCluster, User
from scheduler.remote.attached import calls, credentials, job_rows, mirror, owners

_REMOVE_THEM = "Remove them first, with condor_rm -forcex if the pool no longer answers."


class TokenField(forms.CharField):
    """An IDTOKEN. It starts empty, and holds only what was pasted into a form that is not saved yet."""

    def __init__(self, help_text: str) -> None:
        widget = forms.Textarea({"class": "source", "rows": 3, "spellcheck": "false", "autocomplete": "off"})
        super().__init__(
            label="IDTOKEN", required=False, max_length=20_000, widget=widget, help_text=help_text
        )

    def clean(self, value: Any) -> str:
        text = super().clean(value)
        with as_form_error():
            return credentials.token_in(text) if text else ""


class _FormWithToken(forms.ModelForm[Any]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.sealed_token:
            placeholder = "A token is saved. Leave this empty to keep it, or paste another."
            self.fields["token"].widget.attrs["placeholder"] = placeholder


class PoolForm(_FormWithToken):
    token = TokenField(
        "As condor_token_create prints it. To act on every owner's jobs, its identity must be among the "
        "schedd's QUEUE_SUPER_USERS. It is stored encrypted, and never shown again."
    )

    def clean_collector(self) -> str:
        with as_form_error():
            return credentials.collector_address(self.cleaned_data["collector"])

    def clean_token(self) -> str:
        if token := self.cleaned_data["token"]:
            self.instance.sealed_token = keys.seal(token)
        elif not self.instance.sealed_token:
            raise forms.ValidationError("Give a token of that pool's.")
        return ""

    def clean_attributes(self) -> str:
        names = list(dict.fromkeys(words(self.cleaned_data["attributes"])))
        if len(names) > job_rows.MOST_ATTRIBUTES:
            raise forms.ValidationError(f"At most {job_rows.MOST_ATTRIBUTES} can be added.")
        with as_form_error():
            for name in names:
                classads.check_name(name)
        return " ".join(names)

    def clean(self) -> None:
        super().clean()
        moved = self.cleaned_data.get("collector", self.instance.collector) != self.instance.collector
        if moved and _has_launches(self.instance):
            self.add_error("collector", f"Grid jobs are using the present address. {_REMOVE_THEM}")


def _has_launches(pool: AttachedPool, **conditions: object) -> bool:
    """Jobs that were forced out do not count, so that a pool that is gone for good can be deleted."""
    return credentials.open_launches_at(pool).filter(job__away=True, **conditions).exists()


def _is_in_use(owner: PoolOwner) -> bool:
    """Whether the mapped user has grid jobs there, which only this mapping can poll and remove."""
    return owner.user_id is not None and _has_launches(owner.pool, owner=owner.user_id)


def _mirror_paused(request: HttpRequest) -> AbstractContextManager[object]:
    """The mirror must not write the rows of a pool that is being changed."""
    return db.one_at_a_time(mirror.LOCK) if request.method == "POST" else nullcontext()


@admin.register(AttachedPool, site=site)
class PoolAdmin(EditingAdmin):
    introduction = (
        "The jobs and machines of an attached pool appear beside this one's, and jobs can be sent to it."
    )
    form = PoolForm
    fields = ["name", "collector", "token", "mirrored", "attributes"]
    list_display = ["name", "collector", readable(AttachedPool, "heard_at"), "trouble"]
    actions = None

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response, findings = self._save_and_test(request, *args, **kwargs)
        for level, finding in findings:
            messages.add_message(request, level, finding)
        return response

    @waits.resumable
    def _save_and_test(
        self, request: HttpRequest, *args: Any, **kwargs: Any
    ) -> waits.Steps[tuple[HttpResponse, list[tuple[int, str]]]]:
        with _mirror_paused(request):
            response = super().changeform_view(request, *args, **kwargs)
        pool = vars(request).get("saved_pool")  # which `save_model` sets, if the form was valid
        if "_test" not in request.POST or not pool:
            return response, []
        findings = [(saved.level, saved.message) for saved in messages.get_messages(request)]
        for good, finding in (yield from calls.test_connection(pool)):
            findings.append((messages.SUCCESS if good else messages.ERROR, finding))
        return redirect("admin:scheduler_attachedpool_change", pool.id), findings

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        return super().render_change_form(request, context | {"can_test": True}, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: AttachedPool, form: Any, change: bool) -> None:
        obj.save()
        if change and "mirrored" in form.changed_data:
            owners.forget_jobs(obj)
        vars(request)["saved_pool"] = obj
        transaction.on_commit(partial(mirror.poll_soon, obj))

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        with _mirror_paused(request):
            return super().delete_view(request, *args, **kwargs)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        in_use = any(map(_has_launches, objs))
        return [], {}, set(), [f"The grid jobs that are there. {_REMOVE_THEM}"] if in_use else []

    def delete_model(self, request: HttpRequest, obj: AttachedPool) -> None:
        owners.detach(obj)
        transaction.on_commit(mirror.poll_soon)


class OwnerForm(_FormWithToken):
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True).order_by("username"),
        required=False,
        empty_label="Nobody yet",
        help_text="Who reads and controls this owner's jobs.",
    )
    token = TokenField(
        "This owner's own, without which the user cannot send jobs there. It is stored encrypted, and "
        "never shown again."
    )
    drop_token = forms.BooleanField(label="Delete the saved token", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choice: Any = self.fields["user"]
        choice.queryset |= User.objects.filter(id=self.instance.user_id or 0)  # even if disabled since

    def clean(self) -> None:
        super().clean()
        given = self.cleaned_data
        owner = self.instance
        name = given.get("name", owner.name)
        token = given.get("token")
        if token and not credentials.speaks_for(token, name):
            self.add_error("token", f"This is a token of {credentials.subject_of(token)}, and not of {name}.")
        elif token or given.get("drop_token"):
            owner.sealed_token = keys.seal(token) if token else ""
        if {"user", "drop_token"} & set(self.changed_data) and _is_in_use(owner):
            self.add_error(None, f"{owner.user} has grid jobs that run as this owner. {_REMOVE_THEM}")
        others = PoolOwner.objects.exclude(id=owner.id).filter(pool=given.get("pool", owner.pool_id))
        other = others.filter(user=given["user"]).first() if given.get("user") else None
        if other:
            self.add_error("user", f"{given['user']} is already mapped to {other}.")


@admin.register(PoolOwner, site=site)
class OwnerAdmin(EditingAdmin):
    introduction = "An owner is listed once one of their jobs has been seen. You can also add one beforehand."
    form = OwnerForm
    list_display = ["name", "pool", "user", "own_token"]
    list_filter = ["pool"]
    list_select_related = ["pool", "user"]
    search_fields = ["name"]
    ordering = ["pool", "name"]
    actions = None

    def own_token(self, owner: PoolOwner) -> str:
        return "Saved" if owner.sealed_token else "None"

    def get_fields(self, request: HttpRequest, obj: PoolOwner | None = None) -> Any:
        return ["pool", "name", "user", "token", *(["drop_token"] if obj and obj.sealed_token else [])]

    def get_readonly_fields(self, request: HttpRequest, obj: PoolOwner | None = None) -> Any:
        return ["pool", "name"] if obj else []

    def save_model(self, request: HttpRequest, obj: PoolOwner, form: Any, change: bool) -> None:
        obj.save()
        if "user" in form.changed_data:
            owners.reassign_jobs(obj)

    def has_delete_permission(self, request: HttpRequest, obj: PoolOwner | None = None) -> bool:
        return obj is None or not (RemoteCluster.objects.filter(owner=obj).exists() or _is_in_use(obj))


@admin.register(Keyring, site=site)
class KeyringAdmin(RecordAdmin):
    list_display = fields = ["__str__", "owner", readable(Keyring, "saved_at")]  # type: ignore[assignment,list-item]
