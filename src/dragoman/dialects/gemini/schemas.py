"""Google's OpenAPI subset, as ordinary JSON Schema."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Raw

from dragoman.dialects.common.wire import camel_case, checked_object, decode_any, encode

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_INT64_KEYWORDS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
_SCHEMA_LISTS = {"anyOf", "oneOf", "allOf", "prefixItems"}
_SCHEMA_MAPS = {"properties", "$defs", "definitions", "patternProperties"}
_SINGLE_SCHEMAS = {"items", "additionalProperties", "not", "contains", "if", "then", "else"}
_KEYWORDS = _INT64_KEYWORDS | {"anyOf", "propertyOrdering", "additionalProperties"}
_GOOGLE_HABITS = re.compile(rb'"type"\s*:\s*\[?\s*"[A-Z]|"nullable"|"propertyOrdering"')
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)
_LARGEST_CACHED = 16 * 1024


def read_schema(raw: Raw, path: str, *, openapi: bool) -> Raw | None:
    """Schemas that claim to be JSON Schema are converted too where they need it: Gemini CLI's do."""
    text = checked_object(raw, path)
    if text is None:
        return None
    # An agent sends the same tools on every turn.
    convert = _convert_cached if len(text) <= _LARGEST_CACHED else _convert_text
    return Raw(convert(text, openapi))


def _convert_text(text: bytes, openapi: bool) -> bytes:
    return encode(_convert(decode_any(text))) if openapi or _GOOGLE_HABITS.search(text) else text


_convert_cached = lru_cache(maxsize=1024)(_convert_text)


def _convert(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    schema: dict[str, Any] = {}
    for spelled, value in node.items():
        key = camel_case(spelled) if camel_case(spelled) in _KEYWORDS else spelled
        if value is None and key not in ("default", "const"):
            continue
        if key == "type":
            value = list(map(_type_name, value)) if isinstance(value, list) else _type_name(value)
            if value == "type_unspecified":
                continue
        elif key in _SCHEMA_MAPS and isinstance(value, dict):
            value = {name: _convert(member) for name, member in value.items()}
        elif key in _SCHEMA_LISTS:
            value = list(map(_convert, _listed(value)))
        elif key in _SINGLE_SCHEMAS:
            value = _convert(value)
        elif key in _INT64_KEYWORDS or key in ("minimum", "maximum"):
            value = _number(value)
        elif key in ("required", "enum", "propertyOrdering") and isinstance(value, str):
            value = [value]
        elif key == "example":
            key, value = "examples", [value]
        schema[key] = value
    _order_properties(schema)
    _retype_enum(schema)
    return _allow_null(schema) if schema.pop("nullable", False) is True else schema


def _type_name(value: Any) -> Any:
    if isinstance(value, int) and 0 <= value <= len(_TYPES):
        return ("type_unspecified", *_TYPES)[value]
    return value.lower() if isinstance(value, str) else value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _number(value: Any) -> Any:
    return Raw(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value


def _order_properties(schema: dict[str, Any]) -> None:
    order, properties = schema.pop("propertyOrdering", None), schema.get("properties")
    if isinstance(order, list) and isinstance(properties, dict):
        first = {name: properties[name] for name in order if isinstance(name, str) and name in properties}
        schema["properties"] = first | properties


def _retype_enum(schema: dict[str, Any]) -> None:
    """Google writes every enum as strings, whatever the type, and marks it with a format."""
    if schema.get("format") == "enum":
        del schema["format"]
    if schema.get("type") in ("integer", "number") and isinstance(schema.get("enum"), list):
        schema["enum"] = list(map(_number, schema["enum"]))


def _allow_null(schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if "type" in schema and "null" not in _listed(schema["type"]):
        schema["type"] = [*_listed(schema["type"]), "null"]
    if "anyOf" in schema and {"type": "null"} not in schema["anyOf"]:
        schema["anyOf"].append({"type": "null"})
    return {"anyOf": [schema, {"type": "null"}]} if "$ref" in schema else schema
