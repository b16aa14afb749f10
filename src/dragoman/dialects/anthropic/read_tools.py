"""An Anthropic client's tools."""

from typing import Literal

from msgspec import Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.requests import HostedTool, Request, Tool, ToolChoice
from dragoman.dialects.anthropic import wire
from dragoman.dialects.anthropic.wire import NAME
from dragoman.dialects.common.wire import checked, decode_any, encode, gather, optional_object, to_json

_HOSTED: dict[str, Literal["web_search", "code_execution", "url_context"]] = {
    "web_search": "web_search",
    "web_fetch": "url_context",
    "code_execution": "code_execution",
}
# Server tools that only help the model along. Any other that has no neutral kind cannot be left out.
_DISPENSABLE = ("tool_search", "advisor")
_MODES: dict[str, Literal["auto", "none", "required"]] = {
    "auto": "auto",
    "none": "none",
    "any": "required",
    "tool": "required",
}


def _schema(required: list[str], **properties: tuple[str, str]) -> Raw:
    described = {
        name: {
            "type": kind,
            "description": text,
            **({"items": {"type": "integer"}} if kind == "array" else {}),
        }
        for name, (kind, text) in properties.items()
    }
    return Raw(encode({"type": "object", "properties": described, "required": required}))


# The client runs these, and only Claude knows them by their type. Other models get a description.
_DESCRIBED = {
    "bash": (
        "Runs a command in a bash session that keeps its state between calls.",
        _schema([], command=("string", "The command to run."), restart=("boolean", "Start a new session.")),
    ),
    "text_editor": (
        "Views, creates and edits text files.",
        _schema(
            ["command", "path"],
            command=("string", "One of view, create, str_replace and insert."),
            path=("string", "The file, or for view also a directory."),
            view_range=("array", "For view: the first and last line, counted from 1; -1 is the end."),
            file_text=("string", "For create: the whole content."),
            old_str=("string", "For str_replace: text that occurs exactly once in the file."),
            new_str=("string", "For str_replace: the text to put in its place."),
            insert_line=("integer", "For insert: the line after which the text goes; 0 is the start."),
            insert_text=("string", "For insert: the text."),
        ),
    ),
}


def read_tools(tools: list[wire.Tool], request: Request) -> None:
    for at, tool in enumerate(tools):
        path = f"tools[{at}]"
        if tool.type is None or tool.type == "custom":
            schema = optional_object(tool.input_schema, f"{path}.input_schema")
            if tool.name is None or schema is None:
                raise malformed(f"{path}.{'input_schema' if tool.name else 'name'}", "this field is required")
            declared = Tool(tool.name, tool.description, schema, tool.strict, path=path)
            if tool.type:
                declared.native_schema = {"type": Raw(b'"custom"'), "input_schema": schema}
        elif (family := tool.type.rpartition("_")[0]) in _DESCRIBED and tool.name:
            native = {"type": Raw(encode(tool.type))}
            declared = Tool(tool.name, *_DESCRIBED[family], tool.strict, native_schema=native, path=path)
        else:
            request.hosted_tools.append(_read_hosted(tool, family, path))
            continue
        if (
            tool.unknown
            or tool.cache_control
            or (tool.defer_loading, tool.eager_input_streaming) != (None, None)
        ):
            declared.extras = gather(
                NAME,
                ((), tool),
                cache_control=tool.cache_control,
                defer_loading=tool.defer_loading,
                eager_input_streaming=tool.eager_input_streaming,
            )
        request.tools.append(declared)


def _read_hosted(tool: wire.Tool, family: str, path: str) -> HostedTool:
    body = decode_any(checked(encode(to_json(tool)), path))
    if family in _HOSTED:
        body.pop("name", None)  # It follows from the type, so it is no option that could be lost.
        return HostedTool(_HOSTED[family], NAME, body, path)
    return HostedTool("other", NAME, body, path, essential=not family.startswith(_DISPENSABLE))


def read_tool_choice(choice: wire.ToolChoice, request: Request) -> None:
    mode, name = _MODES[choice.type], choice.name
    if choice.disable_parallel_tool_use is not None:
        request.parallel_tool_calls = not choice.disable_parallel_tool_use
    if mode == "required" and not (request.tools or request.hosted_tools):
        raise invalid("tool_choice", "requires a tool call, but the request has no tools")
    if choice.type != "tool":
        request.tool_choice = ToolChoice(mode)
    elif not name:
        raise malformed("tool_choice.name", "this field is required")
    elif any(tool.name == name for tool in request.tools):
        request.tool_choice = ToolChoice(mode, (name,))
    elif any(
        name == tool.body.get("name") or _HOSTED.get(name) == tool.kind for tool in request.hosted_tools
    ):
        # Elsewhere, requiring a call would force one of the functions.
        native = {"type": "tool", "name": name}
        request.tool_choice = ToolChoice("auto" if request.tools else mode, native=native)
    else:
        raise invalid("tool_choice", f"names {name!r}, which is not among the request's tools")
