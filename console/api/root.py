"""The API as a whole: its routers, and its OpenAPI description."""

from __future__ import annotations

from http import HTTPStatus
from typing import Any

from ninja import NinjaAPI
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from caraway import __version__
from console.api.reference import ReferencePage
from console.common.refusals import STATUSES
from console.common.rest import auth, errors, wire

ROUTERS = (
    "console.config.api",
    "console.shares.api.standings",
    "console.submissions.api",
    "console.dags.api",
    "console.submit.api",
    "console.jobs.api.search",
    "console.jobs.api.queries",
    "console.files.api.outputs",
    "console.files.api.archive",
    "console.jobs.api.events",
    "console.machines.api",
    "console.shares.api.priorities",
    "console.remote.api",
    "console.overview.pool_api",
    "console.overview.api",
    "console.accounts.api",
    "console.notifications.api",
    "console.accounts.users_api",
)
"""Each of these modules has a `router` whose paths start at the API's root."""


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        """Any route may refuse, and all do so in one form."""
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"]["Refusal"] = errors.Refusal.model_json_schema(mode="serialization")
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
        for operations in schema["paths"].values():
            for operation in operations.values():
                for status in STATUSES.values():
                    described = {"description": HTTPStatus(status).phrase, "content": content}
                    operation["responses"].setdefault(status, described)
        return schema


api = Api(
    title="Caraway",
    version=__version__,
    description="Submit, watch and control jobs. The Account page makes tokens.",
    docs=ReferencePage(),
    urls_namespace="api",
    auth=auth.USER,
    parser=wire.BodyParser(),
    renderer=wire.Renderer(),
)
for kind in errors.HANDLED:
    api.add_exception_handler(kind, lambda request, error: errors.refusal(error))  # type: ignore[arg-type]
for name in ROUTERS:
    api.add_router("", f"{name}.router")
