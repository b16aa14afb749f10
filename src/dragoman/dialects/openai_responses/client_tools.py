"""The tools that a client runs, each as a plain function: their declarations, and their calls both ways."""

from typing import Any, NamedTuple

from msgspec import Raw

from dragoman.core.errors import malformed
from dragoman.dialects.common.freeform import unwrap_input, wrap_input
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import as_object, checked, decode_any, encode
from dragoman.dialects.openai_responses import wire


class Identity(NamedTuple):
    """What the client knows a function as."""

    type: str
    name: str
    namespace: str | None = None


class BuiltIn(NamedTuple):
    """OpenAI's models know these tools without being told. Others need a description."""

    description: str
    schema: Raw
    field: str  # Where a call's item holds the arguments.
    defaults: Document  # What the API requires there, and a model need not say.


def _schema(*required: str, **properties: Document) -> Raw:
    return Raw(encode({"type": "object", "properties": properties, "required": required}))


_STRING = {"type": "string"}
_STRINGS = {"type": "array", "items": _STRING}
_INTEGER = {"type": "integer"}

BUILT_INS = {
    "apply_patch": BuiltIn(
        "Creates, updates or deletes one file. To create it, `diff` has every line with `+` in front. To"
        " update it, `diff` has hunks that open with a line `@@`, in which each line starts with a space"
        " (context), `-` or `+`. It has no file headers and no line numbers.",
        _schema(
            "type",
            "path",
            type={"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
            path=_STRING,
            diff=_STRING,
        ),
        "operation",
        {},
    ),
    "shell": BuiltIn(
        "Runs shell commands in order, and returns each one's output and exit code.",
        _schema("commands", commands=_STRINGS, timeout_ms=_INTEGER, max_output_length=_INTEGER),
        "action",
        {"timeout_ms": None, "max_output_length": None},
    ),
    "local_shell": BuiltIn(
        "Runs one program, given as a list of its name and arguments, and returns its output.",
        _schema("command", command=_STRINGS, timeout_ms=_INTEGER, working_directory=_STRING),
        "action",
        {"type": "exec", "env": {}},
    ),
    "tool_search": BuiltIn(
        "Searches for further tools, and makes those that it finds available.",
        _schema("query", query=_STRING),
        "arguments",
        {},
    ),
}
# The type of a call's item -> the type of its tool.
CALL_TYPES = {"function_call": "function", "custom_tool_call": "custom"} | {
    f"{name}_call": name for name in BUILT_INS
}
RESULT_TYPES = {f"{call}_output" for call in CALL_TYPES} | {"tool_search_output"}


def flat_name(name: str, namespace: str | None) -> str:
    """`functions` is the default namespace, and a deferred tool is its own."""
    return name if not namespace or namespace in ("functions", name) else f"{namespace}__{name}"


def ran_at_provider(item: wire.Item) -> bool:
    """Tool search can run at either end, with items of the same types."""
    searched = item.type in ("tool_search_call", "tool_search_output")
    return searched and item.undeclared("execution") != Raw(b'"client"')


def read_call(item: wire.Item, path: str) -> tuple[Identity, str]:
    """Which tool an item calls, and the arguments of the function that stands for it."""
    kind = CALL_TYPES[item.type or ""]
    if built_in := BUILT_INS.get(kind):
        given: Any = item.undeclared(built_in.field) or item.arguments or {}
        given = decode_any(given) if isinstance(given, Raw) else given
        if not isinstance(given, dict):
            raise malformed(f"{path}.{built_in.field}", "expected an object")
        said = {name: value for name, value in given.items() if value != built_in.defaults.get(name)}
        return Identity(kind, kind), checked(encode(said), path).decode()
    if not item.name:
        raise malformed(f"{path}.name", "this field is required")
    arguments = wrap_input(item.input or "") if kind == "custom" else item.arguments
    if not isinstance(arguments, str):
        arguments = checked(encode(arguments or {}), f"{path}.arguments").decode()
    return Identity(kind, item.name, item.namespace), arguments


def write_call(tool: Identity, call_id: str, arguments: str) -> Document:
    """A call's item, without its id and status."""
    item: Document
    if (built_in := BUILT_INS.get(tool.type)) and (given := as_object(arguments)):
        item = {"type": f"{tool.type}_call", "call_id": call_id}
        item[built_in.field] = built_in.defaults | decode_any(given)
        if tool.type == "tool_search":
            item["execution"] = "client"
        elif tool.type == "shell":
            item["environment"] = None
        return item
    if tool.type == "custom":
        item = {"type": "custom_tool_call", "call_id": call_id, "input": unwrap_input(arguments)}
    else:
        item = {"type": "function_call", "call_id": call_id, "arguments": arguments}
    item["name"] = tool.name
    if tool.namespace:
        item["namespace"] = tool.namespace
    return item
