"""Google's OpenAPI subset as ordinary JSON Schema, and JSON Schema in the words that Gemini enforces."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Raw

from dragoman.dialects.common.wire import camel_case, checked_object, decode_any, encode

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_ENUM_TYPES = {str: "string", int: "integer", Raw: "number"}
_INT64_KEYWORDS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
_SCHEMA_LISTS = {"anyOf", "oneOf", "allOf", "prefixItems"}
_SCHEMA_MAPS = {"properties", "$defs", "definitions", "patternProperties"}
_SINGLE_SCHEMAS = {"items", "additionalProperties", "not", "contains", "if", "then", "else"}
_KEYWORDS = _INT64_KEYWORDS | {"anyOf", "propertyOrdering", "additionalProperties"}
_GOOGLE_HABITS = re.compile(rb'"type"\s*:\s*\[?\s*"[A-Z]|"nullable"|"propertyOrdering"')
_UNENFORCED = re.compile(rb'"(?:const|allOf|\$ref|definitions|exclusiveM..imum|nullable)"')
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
        if key == "defs" or (key == "ref" and isinstance(value, str)):  # Vertex's spellings.
            key, value = f"${key}", value.replace("#/defs/", "#/$defs/") if key == "ref" else value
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
    if isinstance(schema.get("anyOf"), list) and {"type": "null"} not in schema["anyOf"]:
        schema["anyOf"].append({"type": "null"})
    return {"anyOf": [schema, {"type": "null"}]} if "$ref" in schema else schema


def for_gemini(schema: Raw) -> Raw:
    """Gemini takes any JSON Schema, but ignores keywords outside its list and refuses company for `$ref`."""
    text = bytes(schema)
    return Raw((_reword_cached if len(text) <= _LARGEST_CACHED else _reword_text)(text))


def _reword_text(text: bytes) -> bytes:
    if not _UNENFORCED.search(text):
        return text
    root = decode_any(text)
    renamed = isinstance(root.get("definitions"), dict) and "$defs" not in root
    if renamed:
        root["$defs"] = root.pop("definitions")
    root = _reword(root, renamed)
    # A function's parameters must be an object at the root.
    home, _, name = str(root.get("$ref")).rpartition("/")
    if home == "#/$defs" and isinstance(defs := root.get("$defs"), dict) and isinstance(defs.get(name), dict):
        root = defs[name] | {key: value for key, value in root.items() if key != "$ref"}
    return encode(root)


_reword_cached = lru_cache(maxsize=1024)(_reword_text)


def _reword(node: Any, renamed: bool) -> Any:
    if not isinstance(node, dict):
        return node
    for key, value in node.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            node[key] = {name: _reword(member, renamed) for name, member in value.items()}
        elif key in _SCHEMA_LISTS and isinstance(value, list):
            node[key] = [_reword(member, renamed) for member in value]
        elif key in _SINGLE_SCHEMAS:
            node[key] = _reword(value, renamed)
    _merge_all_of(node)
    if "const" in node and "enum" not in node and (kind := _ENUM_TYPES.get(type(node["const"]))):
        node["enum"] = [node.pop("const")]
        node.setdefault("type", kind)
    for bound, inclusive, step in (("exclusiveMinimum", "minimum", 1), ("exclusiveMaximum", "maximum", -1)):
        if node.get("type") == "integer" and type(node.get(bound)) is int and inclusive not in node:
            node[inclusive] = node.pop(bound) + step
    if node.pop("nullable", False) is True:
        node = _allow_null(node)
    if isinstance(reference := node.get("$ref"), str):
        node["$ref"] = reference.replace("#/definitions/", "#/$defs/", 1) if renamed else reference
        if "anyOf" not in node and "$defs" not in node and not all(key[:1] == "$" for key in node):
            node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


def _merge_all_of(node: dict[str, Any]) -> None:
    """Only where the members do not overlap, so that the meaning is certainly the same."""
    members = node.get("allOf")
    if not isinstance(members, list) or not all(isinstance(member, dict) for member in members):
        return
    merged = {key: value for key, value in node.items() if key != "allOf"}
    closed = sum("properties" in each or "additionalProperties" in each for each in (node, *members)) > 1
    for member in members:
        for key, value in member.items():
            known = merged.get(key, {})
            if key == "properties" and type(value) is type(known) is dict and not value.keys() & known:
                merged[key] = known | value
            elif key == "required" and isinstance(value, list) and isinstance(merged.get(key, []), list):
                merged[key] = merged.get(key, []) + [
                    name for name in value if name not in merged.get(key, [])
                ]
            elif merged.setdefault(key, value) != value and key not in ("title", "description"):
                return
    if not (closed and "additionalProperties" in merged):
        node.clear()
        node.update(merged)
