"""Keeps a form that has been open for a while from undoing what was changed meanwhile."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from django import forms
from django.core import signing

from caraway.errors import BadInput

_SALT = "values shown in an admin form"


class KeepsNewerValues(forms.BaseForm):
    """The page sends back the values that it first showed, as `shown`.

    Where the row has changed since, a field that the admin left alone takes the newer value. One that they
    changed too is an error, once: saving again overwrites the newer value.
    """

    @cached_property
    def _current(self) -> dict[str, Any]:
        return {name: field.prepare_value(self[name].initial) for name, field in self.fields.items()}

    @cached_property
    def _shown(self) -> dict[str, Any]:
        if not (signed := self.data.get("shown")):
            return dict(self._current)
        try:
            return self._current | dict(signing.loads(signed, salt=_SALT))
        except signing.BadSignature:
            raise BadInput("The form is damaged, so nothing was saved. Make your change again.") from None

    @property
    def shown(self) -> str:
        return signing.dumps(self._shown, salt=_SALT, compress=True)

    def full_clean(self) -> None:
        changed_meanwhile = [name for name in self.fields if self._shown[name] != self._current[name]]
        edited = [name for name in changed_meanwhile if self._differs(name, self._shown)]
        untouched = [self.fields[name] for name in changed_meanwhile if name not in edited]
        for field in untouched:
            field.disabled = True  # Django then takes the row's value, and not the page's
        super().full_clean()
        self.changed_data = self.changed_data  # cache it while those fields are still disabled
        for field in untouched:
            field.disabled = False
        for name in edited:
            if self._differs(name, self._current):
                self._shown[name] = self._current[name]
                self.add_error(
                    name, "Someone else changed this after you opened the page. Save again to overwrite it."
                )

    def _differs(self, name: str, values: dict[str, Any]) -> bool:
        return self.fields[name].has_changed(values[name], self[name].data)


def keeping_newer_values(form: Any) -> Any:
    """A subclass of the form class that keeps newer values, for editing a row that exists."""
    return type(form.__name__, (KeepsNewerValues, form), {})
