"""JSON Schema in the forms that Claude takes: an object at a tool's root, and the subset it enforces."""

from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Raw

from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import OutputFormat, Tool
from dragoman.dialects.common.wire import decode_any, encode, readable

# https://platform.claude.com/docs/en/build-with-claude/structured-outputs
MAX_STRICT_TOOLS = 20
MAX_OPTIONAL = 24
MAX_UNIONS = 16
_KEPT = {"type", "title", "description", "default", "enum", "const", "required", "$schema", "pattern"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_DEFINITIONS = ("$defs", "definitions")
_COMBINERS = ("allOf", "anyOf", "oneOf")
_UNSUPPORTED_IN_PATTERNS = ("(?=", "(?!", "(?<", "\\b", "\\B", "\\1")
_NO_ARGUMENTS = Raw(b'{"type":"object","properties":{}}')
_LARGEST_CACHED = 16 * 1024


class Enforceable(NamedTuple):
    schema: Raw
    described: bool  # Some constraints are only told to the model.
    optional: int
    unions: int


class _Unenforceable(Exception):
    pass


class ToolSchemas:
    """The schemas of one request's tools, which share the limits of strict mode."""

    def __init__(self, profile: Profile, losses: Losses) -> None:
        self._profile = profile
        self._losses = losses
        self._left = [MAX_STRICT_TOOLS, MAX_OPTIONAL, MAX_UNIONS]

    def write(self, tool: Tool) -> tuple[Raw, bool]:
        """The schema, and whether it can be strict."""
        if tool.parameters is None:
            return _NO_ARGUMENTS, False
        rooted = tool_schema(tool.parameters)
        schema = rooted or tool.parameters
        if rooted and b"Must also satisfy" in bytes(rooted):
            self._losses.emulate(tool.path)
        if not tool.strict:
            return schema, False
        form = enforceable(schema) if "schema" in self._profile.has else None
        used = (1, form.optional, form.unions) if form else (0, 0, 0)
        left = [room - taken for room, taken in zip(self._left, used, strict=True)]
        if form is None or min(left) < 0:
            self._losses.drop(f"{tool.path}.strict")
            return schema, False
        self._left = left
        if form.described:
            self._losses.emulate(f"{tool.path}.strict")
        return form.schema, True


def output_schema(output: OutputFormat, path: str, losses: Losses) -> Raw | str:
    """The schema to enforce, or else an instruction for the system text."""
    form = enforceable(output.schema) if output.schema else None
    if form is None or form.described:
        losses.emulate(path)
    if form:
        return form.schema
    rule = f", following this JSON Schema: {readable(bytes(output.schema))}" if output.schema else "."
    return f"Give your final answer as JSON alone{rule}"


def tool_schema(schema: Raw) -> Raw | None:
    """None if it will do as it is."""
    text = bytes(schema)
    return (_rooted_cached if len(text) <= _LARGEST_CACHED else _rooted)(text)


def _rooted(text: bytes) -> Raw | None:
    root = decode_any(text)
    if root.get("type") == "object" and not any(key in root for key in (*_COMBINERS, "$ref")):
        return None
    flat = {"type": "object", **_inlined(root, root)}
    flat["type"], properties = "object", dict(_members(flat, "properties"))
    for key in _COMBINERS:
        if not isinstance(options := flat.pop(key, None), list):
            continue
        branches = [_inlined(option, root) for option in options if isinstance(option, dict)]
        for branch in branches:
            for name, member in _members(branch, "properties").items():
                earlier = properties.setdefault(name, member)
                if earlier != member:
                    properties[name] = {"allOf" if key == "allOf" else "anyOf": [earlier, member]}
        lists = [_required(branch) for branch in branches]
        needed = [name for each in lists for name in each if key == "allOf" or all(name in o for o in lists)]
        if required := list(dict.fromkeys([*_required(flat), *needed])):
            flat["required"] = required
        if key != "allOf":
            _describe(flat, {key: options})
    return Raw(encode({**flat, "properties": properties}))


_rooted_cached = lru_cache(maxsize=1024)(_rooted)


def _members(node: dict[str, Any], key: str) -> dict[str, Any]:
    return members if isinstance(members := node.get(key), dict) else {}


def _required(node: dict[str, Any]) -> list[str]:
    names = node.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _target(reference: Any, root: dict[str, Any]) -> dict[str, Any] | None:
    for key in _DEFINITIONS:
        if isinstance(reference, str) and reference.startswith(f"#/{key}/"):
            found = _members(root, key).get(reference[len(key) + 3 :])
            return found if isinstance(found, dict) else None
    return None


def _inlined(node: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    target = _target(node.get("$ref"), root)
    return node if target is None else target | {key: value for key, value in node.items() if key != "$ref"}


def _describe(node: dict[str, Any], constraints: dict[str, Any]) -> None:
    note = f"Must also satisfy: {encode(constraints).decode()}"
    node["description"] = f"{node['description']}\n\n{note}" if node.get("description") else note


def enforceable(schema: Raw) -> Enforceable | None:
    """None where closing its objects would change its meaning, or it is recursive or too involved."""
    text = bytes(schema)
    return (_enforceable_cached if len(text) <= _LARGEST_CACHED else _enforceable)(text)


def _enforceable(text: bytes) -> Enforceable | None:
    closer = _Closer(decode_any(text))
    try:
        closed = closer.close(closer.root)
    except (_Unenforceable, RecursionError):
        return None
    if closer.optional > MAX_OPTIONAL or closer.unions > MAX_UNIONS:
        return None
    return Enforceable(Raw(encode(closed)), closer.described, closer.optional, closer.unions)


_enforceable_cached = lru_cache(maxsize=256)(_enforceable)


class _Closer:
    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self.described = False
        self.optional = self.unions = 0
        self._closed: dict[int, dict[str, Any] | None] = {}  # None while a definition is being walked.

    def close(self, node: Any) -> dict[str, Any]:
        if not isinstance(node, dict) or not node.keys() & {"type", "$ref", "enum", "const", *_COMBINERS}:
            raise _Unenforceable
        closed: dict[str, Any] = {}
        told = {}
        for key, value in node.items():
            if key == "properties":
                closed[key] = {name: self.close(member) for name, member in _members(node, key).items()}
            elif key in _DEFINITIONS:
                closed[key] = {name: self._definition(member) for name, member in _members(node, key).items()}
            elif key in _COMBINERS and isinstance(value, list) and (key != "oneOf" or "anyOf" not in node):
                closed["anyOf" if key == "oneOf" else key] = list(map(self.close, value))
            elif key == "items":
                closed[key] = self.close(value)
            elif key == "$ref":
                self._definition(_target(value, self.root))
                closed[key] = value
            elif _is_enforced(key, value):
                closed[key] = value
            else:
                told[key] = value
        kinds = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
        self.unions += len(kinds) > 1 or "anyOf" in closed
        if "object" in kinds:
            self._close_object(node, closed)
            told.pop("additionalProperties", None)
        if told:
            self.described = True
            _describe(closed, told)
        return closed

    def _close_object(self, node: dict[str, Any], closed: dict[str, Any]) -> None:
        others, properties = node.get("additionalProperties"), closed.setdefault("properties", {})
        if others is not False and (others or not properties):
            raise _Unenforceable  # A map, whose keys are the data.
        closed["additionalProperties"] = False
        self.optional += len(properties.keys() - set(_required(node)))

    def _definition(self, node: Any) -> dict[str, Any]:
        if id(node) not in self._closed:
            self._closed[id(node)] = None
            self._closed[id(node)] = self.close(node)
        if (closed := self._closed[id(node)]) is None:
            raise _Unenforceable
        return closed


def _is_enforced(key: str, value: Any) -> bool:
    if key == "pattern":
        return isinstance(value, str) and not any(each in value for each in _UNSUPPORTED_IN_PATTERNS)
    return key in _KEPT or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1))
