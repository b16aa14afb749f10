"""Validation against the providers' own API descriptions."""

import json
from functools import cache

import jsonschema
import yaml

from tests.support.shared import SHARED

_checked = set()


def validate(spec, name, document):
    """Documents that differ only in their free text are checked once."""
    key = (spec, name, _shape(document))
    if key not in _checked:
        error = jsonschema.exceptions.best_match(_validator(spec, name).iter_errors(document))
        assert error is None, f"{name} {error.json_path}: {error.message[:300]}"
        _checked.add(key)


def _shape(value, key=""):
    if isinstance(value, dict):
        return tuple((name, _shape(item, name)) for name, item in value.items())
    if isinstance(value, list):
        return frozenset(_shape(item, key) for item in value)
    enumerated = any(
        word in key.lower() for word in ("type", "reason", "role", "object", "mod", "tier", "status")
    )
    return value if enumerated and key not in ("model", "modelVersion", "reasoning_content") else type(value)


@cache
def _validator(spec, name):
    if name == "error" or "." in name:  # A stream event goes by its type.
        kinds = {
            key: each.get("properties", {}).get("type", {})
            for key, each in _components(spec)["schemas"].items()
        }
        name = next(
            key
            for key, kind in kinds.items()
            if key.startswith(("Response", "Error")) and "Event" in key and kind.get("enum") == [name]
        )
    return jsonschema.Draft202012Validator(
        {"components": _components(spec), "$ref": f"#/components/schemas/{name}"}
    )


@cache
def _components(spec):
    if spec == "bedrock":
        shapes = json.loads((SHARED / "specs/bedrock-runtime.service.json").read_bytes())["shapes"]
        return {"schemas": {name: _from_shape(shape) for name, shape in shapes.items()}}
    if version := {"gemini": "v1beta", "vertex": "v1"}.get(spec):
        schemas = json.loads((SHARED / f"specs/{spec}-{version}.discovery.json").read_bytes())["schemas"]
        return {"schemas": {name: _from_discovery(schema, schemas) for name, schema in schemas.items()}}
    if spec == "merge":
        components = yaml.safe_load((SHARED / "specs/merge-gateway.openapi.yaml").read_bytes())["components"]
        blocks = json.loads((SHARED / "contracts/content-blocks.schema.json").read_bytes())
        # The published block schema predates the thinking block.
        thinking = {"properties": {"type": {"const": "thinking"}}, "required": ["type", "thinking"]}
        components["schemas"]["OutputMessageContentItems"] = {"oneOf": [*blocks["oneOf"], thinking]}
        return components
    components = json.loads((SHARED / f"specs/{spec}.openapi.json").read_bytes())["components"]
    if spec == "openai":  # Any message with a list of blocks fits two of these.
        item = components["schemas"]["InputItem"]
        item["anyOf"] = item.pop("oneOf")
    return _with_null(components)


def _with_null(node):
    """OpenAPI 3.0's `nullable`, in JSON Schema."""
    if isinstance(node, list):
        return [_with_null(item) for item in node]
    if not isinstance(node, dict):
        return node
    converted = {key: _with_null(value) for key, value in node.items()}
    return {"anyOf": [converted, {"type": "null"}]} if node.get("nullable") is True else converted


def _from_shape(shape):
    """A shape of botocore's, as it is written in a JSON body."""
    if "shape" in shape:
        return {"$ref": f"#/components/schemas/{shape['shape']}"}
    kind = shape["type"]
    if shape.get("document"):
        return {}
    if kind == "structure":
        members = {
            name: _from_shape(each)
            for name, each in shape.get("members", {}).items()
            if "location" not in each
        }
        required = [name for name in shape.get("required", []) if name in members]
        one_member = {"minProperties": 1, "maxProperties": 1} if shape.get("union") else {}
        return {
            "type": "object",
            "properties": members,
            "required": required,
            "additionalProperties": False,
            **one_member,
        }
    json_type, low, high = {
        "list": ("array", "minItems", "maxItems"),
        "map": ("object", "minProperties", "maxProperties"),
        "boolean": ("boolean", "", ""),
        **dict.fromkeys(["string", "blob", "timestamp"], ("string", "minLength", "maxLength")),
    }.get(kind, ("number", "minimum", "maximum"))
    converted = {
        ours: shape[theirs]
        for theirs, ours in (("min", low), ("max", high), ("enum", "enum"))
        if theirs in shape
    }
    return {
        "type": json_type,
        **converted,
        **({"items": _from_shape(shape["member"])} if kind == "list" else {}),
    }


def _from_discovery(schema, known):
    if "$ref" in schema:
        return {"$ref": f"#/components/schemas/{schema['$ref']}"} if schema["$ref"] in known else {}
    converted = {key: schema[key] for key in ("type", "enum") if schema.get(key) not in (None, "any")}
    if "items" in schema:
        converted["items"] = _from_discovery(schema["items"], known)
    if "properties" in schema:
        converted["properties"] = {
            key: _from_discovery(each, known) for key, each in schema["properties"].items()
        }
        converted["additionalProperties"] = False
    return converted
