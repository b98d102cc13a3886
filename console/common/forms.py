"""Forms that read a page's address, or a dialog's few fields."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.http import QueryDict

from caraway.errors import BadInput


class FieldError(BadInput):
    """Bad input that is shown beside one field of a form."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(cause)
        self.field = field


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Raise any BadInput as a FieldError of that field."""
    try:
        yield
    except BadInput as error:
        raise FieldError(field, error.cause) from None


class PageForm(forms.Form):
    def checked(self) -> dict[str, Any]:
        """The values, or BadInput that names the first field at fault. `clean_` methods may raise it too."""
        for name, errors in self.errors.items():
            raise BadInput(f"{self[name].label}: {errors[0]}")
        return self.cleaned_data


def key_field() -> forms.IntegerField:
    """An optional id or count, in the range that both databases take."""
    return forms.IntegerField(min_value=0, max_value=2**62, required=False)


def pool_field() -> forms.CharField:
    return forms.CharField(max_length=40, required=False)


def changed(query: QueryDict, **changes: object) -> QueryDict:
    """A copy of a query string with these changes, and without empty values."""
    copy = QueryDict(mutable=True)
    for name, value in (query.dict() | changes).items():
        if value not in (None, ""):
            copy[name] = str(value)
    return copy


def link(query: QueryDict, **changes: object) -> str:
    """A link to the same page, with these changes to its query string."""
    return f"?{changed(query, **changes).urlencode()}"
