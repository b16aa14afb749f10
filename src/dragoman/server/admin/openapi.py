"""The admin API's OpenAPI document, made from its handlers."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from dragoman.server.admin.endpoints import Endpoint

_SLOT = re.compile(r"\{(\w+)\+?}")


class ErrorDetail(Struct):
    message: str
    type: str
    code: str
    param: str | None


class Error(Struct):
    error: ErrorDetail


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    roles = ("form", "query", "return")
    kinds = list(
        {endpoint.types[role]: 1 for endpoint in endpoints for role in roles if role in endpoint.types}
    )
    kinds.append(Error)
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(kinds, references, strict=True))

    def content(kind: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema_of[kind]}}}

    paths: dict[str, dict[str, Any]] = {}
    for endpoint in endpoints:
        types = endpoint.types
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in _SLOT.findall(endpoint.path)
        ]
        if "query" in types:
            fields = schemas[types["query"].__name__]["properties"]
            parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
        operation = {
            "operationId": endpoint.handler.__name__,
            "summary": endpoint.summary,
            "parameters": parameters,
            "responses": {
                "200": {"description": "Success", **content(types["return"])},
                "default": {"description": "Failure", **content(Error)},
            },
        }
        if "form" in types:
            operation["requestBody"] = {"required": True, **content(types["form"])}
        paths.setdefault("/admin" + _SLOT.sub(r"{\1}", endpoint.path), {})[endpoint.method.lower()] = (
            operation
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Dragoman admin API", "version": version("dragoman")},
        "security": [{"adminKey": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"adminKey": {"type": "http", "scheme": "bearer"}},
        },
    }
