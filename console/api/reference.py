"""The API's reference page, drawn from its OpenAPI description in the console's own look."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from ninja import NinjaAPI
from ninja.openapi.docs import DocsBase

Schema = dict[str, Any]

_FIRST_TAGS = ("Submissions", "Jobs", "Files", "Events", "DAGs", "Machines")
_TONES = {"get": "running", "delete": "failed"}


@dataclass(frozen=True)
class Field:
    name: str
    type: SafeString
    note: SafeString
    default: str = ""


def _prose(text: str) -> SafeString:
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def _type(schema: Schema) -> SafeString:
    if "$ref" in schema:
        return format_html('<a href="#{0}">{0}</a>', schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("allOf"):
        return mark_safe(" or ".join(map(_type, choices)))
    if "enum" in schema:
        return escape(" | ".join(map(json.dumps, schema["enum"])))
    if "items" in schema:
        return format_html("list of {}", _type(schema["items"]))
    if isinstance(schema.get("additionalProperties"), dict):
        return format_html("map of {}", _type(schema["additionalProperties"]))
    return escape("bytes" if schema.get("format") == "binary" else schema.get("type", "any"))


def _field(name: str, schema: Schema, required: bool) -> Field:
    default = "required" if required else json.dumps(schema["default"]) if "default" in schema else ""
    return Field(name, _type(schema), _prose(schema.get("description", "")), default)


class _Reference:
    def __init__(self, description: Schema) -> None:
        self._paths, self._shapes = description["paths"], description["components"]["schemas"]

    def sections(self) -> dict[str, list[dict[str, Any]]]:
        sections = defaultdict[str, list[dict[str, Any]]](list, {tag: [] for tag in _FIRST_TAGS})
        for path, operations in self._paths.items():
            for method, operation in operations.items():
                sections[operation["tags"][0]].append(self._call(method, path, operation))
        return {tag: calls for tag, calls in sections.items() if calls}

    def shapes(self) -> dict[str, dict[str, Any]]:
        """Those that a field refers to. The others are spelt out at their calls."""
        inner = set(re.findall(r"schemas/(\w+)", json.dumps(self._shapes))) | {"Refusal"}
        return {name: self._content(self._shapes[name], given=False) for name in sorted(inner)}

    def _resolved(self, schema: Schema) -> Schema:
        reference = schema.get("allOf", [schema])[0].get("$ref")
        return schema | self._shapes[reference.rpartition("/")[2]] if reference else schema

    def _content(self, schema: Schema, given: bool) -> dict[str, Any]:
        schema = {key: value for key, value in self._resolved(schema).items() if key != "$ref"}
        required = schema.get("required", []) if given else []
        fields = [_field(name, it, name in required) for name, it in schema.get("properties", {}).items()]
        return {"fields": fields, "type": _type(schema), "given": given}

    def _body(self, title: str, message: Schema, given: bool) -> dict[str, Any]:
        for media_type, content in message.get("content", {}).items():
            return self._content(content.get("schema", {"type": media_type}), given) | {"title": title}
        return {"title": title, "type": "nothing"}

    def _call(self, method: str, path: str, operation: Schema) -> dict[str, Any]:
        parameters = [
            _field(
                f"{it['name']} ({it['in']})",
                {key: value for key, value in self._resolved(it["schema"]).items() if key != "$ref"},
                it["required"],
            )
            for it in operation.get("parameters", [])
        ]
        parts = [{"title": "Parameters", "fields": parameters, "given": True}] if parameters else []
        if "requestBody" in operation:
            parts.append(self._body("Body", operation["requestBody"], given=True))
        answers = operation["responses"].items()
        parts += [self._body(f"Answer {code}", it, given=False) for code, it in answers if int(code) < 400]
        return {
            "id": operation["operationId"],
            "method": method.upper(),
            "tone": _TONES.get(method, "completed"),
            "path": path.removeprefix("/api/v1"),
            "summary": operation["summary"].capitalize(),
            "paragraphs": [_prose(text) for text in operation.get("description", "").split("\n\n") if text],
            "parts": parts,
        }


class ReferencePage(DocsBase):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **path: Any) -> HttpResponse:
        reference = _Reference(api.get_openapi_schema())
        context = {
            "sections": reference.sections(),
            "shapes": reference.shapes(),
            "address": request.build_absolute_uri("/api/v1"),
        }
        return render(request, "api/reference.html", context)
