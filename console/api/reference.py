"""The API's reference page, made from its OpenAPI description and styled as the console is."""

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

_FIRST_TAGS = ("Submissions", "Jobs", "Files", "Events", "DAGs", "Machines", "Configuration", "Sharing")
# Generated clients name their modules after the tags, so these two tags differ from the pages' words
_HEADINGS = {"Sharing": "Fair share", "Notices": "Notifications"}
# The job state whose colour each method takes
_COLOURS = {"get": "running", "delete": "failed"}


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
    default = ""
    if required:
        default = "required"
    elif "default" in schema:
        default = json.dumps(schema["default"])
    return Field(name, _type(schema), _prose(schema.get("description", "")), default)


class _Reference:
    def __init__(self, description: Schema) -> None:
        self._paths = description["paths"]
        self._schemas = description["components"]["schemas"]

    def sections(self) -> dict[str, list[dict[str, Any]]]:
        """The calls under each heading."""
        by_tag = defaultdict[str, list[dict[str, Any]]](list, {tag: [] for tag in _FIRST_TAGS})
        for path, operations in self._paths.items():
            for method, operation in operations.items():
                by_tag[operation["tags"][0]].append(self._call(method, path, operation))
        return {_HEADINGS.get(tag, tag): calls for tag, calls in by_tag.items() if calls}

    def schemas(self) -> dict[str, dict[str, Any]]:
        """The schemas that a field refers to. The others are spelt out at their calls."""
        nested = set(re.findall(r"schemas/(\w+)", json.dumps(self._schemas))) | {"Refusal"}
        return {name: self._content(self._schemas[name], is_input=False) for name in sorted(nested)}

    def _resolved(self, schema: Schema) -> Schema:
        """The schema with its reference, if it has one, replaced by what that refers to."""
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            schema = schema | self._schemas[reference.rpartition("/")[2]]
        return {key: value for key, value in schema.items() if key != "$ref"}

    def _content(self, schema: Schema, is_input: bool) -> dict[str, Any]:
        schema = self._resolved(schema)
        required = schema.get("required", []) if is_input else []
        properties = schema.get("properties", {})
        fields = [_field(name, field, name in required) for name, field in properties.items()]
        return {"fields": fields, "type": _type(schema), "is_input": is_input}

    def _body(self, title: str, message: Schema, is_input: bool) -> dict[str, Any]:
        for media_type, content in message.get("content", {}).items():
            return self._content(content.get("schema", {"type": media_type}), is_input) | {"title": title}
        return {"title": title, "type": "nothing"}

    def _parameter(self, parameter: Schema) -> Field:
        name = f"{parameter['name']} ({parameter['in']})"
        return _field(name, self._resolved(parameter["schema"]), parameter["required"])

    def _call(self, method: str, path: str, operation: Schema) -> dict[str, Any]:
        parts: list[dict[str, Any]] = []
        if parameters := [self._parameter(parameter) for parameter in operation.get("parameters", [])]:
            parts.append({"title": "Parameters", "fields": parameters, "is_input": True})
        if "requestBody" in operation:
            parts.append(self._body("Body", operation["requestBody"], is_input=True))
        for status, response in operation["responses"].items():
            if int(status) < 400:
                parts.append(self._body(f"Answer {status}", response, is_input=False))
        return {
            "id": operation["operationId"],
            "method": method.upper(),
            "colour": _COLOURS.get(method, "completed"),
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
            "schemas": reference.schemas(),
            "address": request.build_absolute_uri("/api/v1"),
        }
        return render(request, "api/reference.html", context)
