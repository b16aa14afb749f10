"""OpenAI enforces a schema only in strict mode, which takes a subset of JSON Schema."""

from typing import Any

from msgspec import Raw

from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import OutputFormat, Request
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode_any

# https://platform.openai.com/docs/guides/structured-outputs#supported-schemas
_STRICT_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


def schema_spec(output: OutputFormat, request: Request, profile: Profile, losses: Losses) -> Document:
    assert output.schema is not None
    spec: Document = {"name": output.name or "response", "schema": output.schema}
    if output.description:
        spec["description"] = output.description
    if output.strict is not None:
        spec["strict"] = output.strict
    elif output.enforced and "schema_without_strict" not in profile.has:
        if closed := strict_form(output.schema):
            spec["schema"], spec["strict"] = closed, True
        else:
            losses.emulate(request.path("output"))
    return spec


def strict_form(schema: Raw) -> dict[str, Any] | None:
    """The schema with its objects closed, if strict mode can then hold it without changing its meaning."""
    root: dict[str, Any] = decode_any(schema)
    return root if root.get("type") == "object" and _close(root) else None


def _close(node: Any) -> bool:
    if not isinstance(node, dict) or not node.keys() <= _STRICT_KEYWORDS:
        return False
    if not node.keys() & {"type", "anyOf", "$ref"} or ("$ref" in node and len(node) > 1):
        return False
    properties, definitions = node.get("properties", {}), node.get("$defs", {})
    options, required = node.get("anyOf", []), node.get("required", [])
    if not (isinstance(properties, dict) and isinstance(definitions, dict)):
        return False
    if not (isinstance(options, list) and isinstance(required, list)):
        return False
    children = [*properties.values(), *definitions.values(), *options]
    types = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    if "array" in types:
        children.append(node.get("items"))
    if "object" in types:
        optional = any(name not in required for name in properties)
        if optional or not properties or node.setdefault("additionalProperties", False) is not False:
            return False
    return all(map(_close, children))
