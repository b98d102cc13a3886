"""The REST API as a whole: its OpenAPI description, and the list of the features' routers."""

from __future__ import annotations

from http import HTTPStatus
from typing import Any

from ninja import NinjaAPI
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from caraway import __version__
from console.api.reference import ReferencePage
from console.common.error_statuses import STATUSES
from console.common.rest import auth, errors, wire


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        """Add to every route the error responses that any route may give, which all have one schema."""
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
    api.add_exception_handler(kind, lambda request, error: errors.error_response(error))  # type: ignore[arg-type]

# The reference page lists routes in this order, and opens with how to submit
api.add_router("", "console.submissions.api.router")
api.add_router("", "console.accounts.api.router")
api.add_router("", "console.config.api.router")
api.add_router("", "console.dags.api.router")
api.add_router("", "console.files.api.router")
api.add_router("", "console.interactive.api.router")
api.add_router("", "console.jobs.api.router")
api.add_router("", "console.machines.api.router")
api.add_router("", "console.notifications.api.router")
api.add_router("", "console.overview.api.router")
api.add_router("", "console.remote.api.router")
api.add_router("", "console.shares.api.router")
api.add_router("", "console.status.api.router")
api.add_router("", "console.submit.api.router")
api.add_router("", "console.tokens.api.router")
