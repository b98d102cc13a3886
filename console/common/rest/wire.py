"""The JSON of requests and responses: base schemas, common fields, paging, and the encoder and parser."""

from __future__ import annotations

import codecs
import hashlib
import json
from typing import Annotated, Any, TypeVar

import msgspec
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Header
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from pydantic import BaseModel, ConfigDict, Field

from caraway.errors import BadInput
from console.common.json_values import encode

M = TypeVar("M", bound=Model)

Key = Annotated[int, Field(ge=0, lt=2**53)]
"""A row's id: small enough for the database, and for every JSON reader."""
Moment = Annotated[float, Field(description="Seconds since the epoch.", allow_inf_nan=False)]
Limit = Annotated[int, Field(ge=1, le=10_000)]
Cursor = Annotated[str | None, Field(max_length=200, description="The `next` of the page before.")]
PoolName = Annotated[
    str, Field(max_length=40, description="An attached HTCondor pool, in place of this one.")
]
IdempotencyKey = Annotated[str, Header(alias="Idempotency-Key", max_length=200, pattern=r"^[ -~]*$")]
Next = Annotated[str | None, Field(description="The cursor of the next page, or null at the end.")]


class Input(BaseModel):
    """A request's body. An unknown field is refused: a misspelt `constraint` must not select every job."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Output(BaseModel):
    """An answer, read from a dict or from an object's attributes."""

    model_config = ConfigDict(
        from_attributes=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Expression(Output):
    """A value that JSON has no equivalent for, as ClassAd text."""

    expr: str


JsonValue = bool | int | float | str | Expression | None
"""Null is ClassAd's `undefined`."""


class Rows(Output):
    rows: list[list[JsonValue | dict[str, str]]]
    """Each is an id and then a value for each column; with no columns, an id and the whole ad as text."""
    next: Next


def digest_of(body: Input) -> str:
    """A hash that is equal for equivalent requests, even after a release adds a field with a default."""
    text = json.dumps(body.model_dump(exclude_defaults=True), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def page_of(ordered: QuerySet[M], limit: int) -> tuple[list[M], str | None]:
    """The first rows of a list that is ordered by id, and the cursor for the rest."""
    rows = list(ordered[: limit + 1])
    return rows[:limit], str(rows[limit - 1].pk) if len(rows) > limit else None


def json_response(data: object, status: int = 200) -> HttpResponse:
    """A route returns a large response in this form, to skip its validation against the schema."""
    return HttpResponse(encode(data), status=status, content_type="application/json")


class Renderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return encode(data)


class BodyParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        body = request.body.removeprefix(codecs.BOM_UTF8)
        try:
            fields = msgspec.json.decode(body, type=dict[str, Any])
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise BadInput(f"The body must be a JSON object in UTF-8: {error}.") from None
        # An escaped backslash followed by u0000 is not a NUL. The first test saves copying most bodies.
        if b"\\u0000" in body and b"\\u0000" in body.replace(b"\\\\", b""):
            raise BadInput("The body holds a NUL character.")
        return fields
