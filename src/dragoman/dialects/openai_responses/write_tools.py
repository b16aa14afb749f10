"""Tools and the choice among them, for a provider that speaks Responses."""

from typing import Any

from msgspec.structs import replace

from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import HostedTool, Request, Tool, ToolChoice
from dragoman.dialects.common.names import tool_alias
from dragoman.dialects.common.options import drop_tool_options
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode, present, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.read_tools import runs_at_provider
from dragoman.dialects.openai_responses.wire import NAME

_HOSTED: dict[str, Document] = {
    "web_search": {"type": "web_search"},
    "url_context": {"type": "web_search"},  # It opens pages too.
    "code_execution": {"type": "code_interpreter", "container": {"type": "auto"}},
}
_NO_PARAMETERS = {"type": "object", "properties": {}}


def write_tools(request: Request, profile: Profile, losses: Losses, document: Document) -> None:
    choice = request.tool_choice
    if request.dialect == NAME and not request.wrap_tools:
        tools = _declare_as_sent(request, document["input"])
        if choice:
            document["tool_choice"] = choice.native or choice.mode
    else:
        tools = [_function(tool, profile, losses) for tool in request.tools]
        for hosted in request.hosted_tools:
            if (written := _hosted(hosted, losses)) not in tools:
                tools.append(written)
        if choice and tools:
            document["tool_choice"] = _tool_choice(choice, profile)
            if choice.validated:
                losses.drop(f"{request.path('tool_choice')}.mode")
    if "image" in request.modalities:
        tools.append({"type": "image_generation"})
        losses.emulate(request.path("modalities"))
    if tools:
        document["tools"] = tools


def _declare_as_sent(request: Request, items: list[Any]) -> list[Any]:
    """Puts the input's declarations back in their places, and returns the request's own."""
    origin: wire.Origin = request.native
    served = {tool.path for tool in request.hosted_tools}

    def kept(tools: list[wire.Tool], path: str) -> list[Any]:
        return [
            to_json(tool) if tool.unknown or tool.tools else tool
            for at, tool in enumerate(tools)
            if (
                f"{path}[{at}]" in served
                if tool.type != "function" and runs_at_provider(tool)
                else request.tools
            )
        ]

    for at, item in origin.declarations:
        path = f"input[{at}].tools"
        tools: Any = kept(decode(item.tools, list[wire.Tool], path), path) if present(item.tools) else []
        items.insert(at, to_json(replace(item, tools=tools)))
    return kept(origin.body.tools or [], "tools")


def _function(tool: Tool, profile: Profile, losses: Losses) -> Document:
    written: Document = {"type": "function", "name": tool_alias(tool.name, profile)}
    if tool.description is not None:
        written["description"] = tool.description
    written["parameters"] = _NO_PARAMETERS if tool.parameters is None else tool.parameters
    # Left out, it would mean strict, which makes every optional property a required one.
    written["strict"] = bool(tool.strict)
    if tool.extras:
        losses.discard(tool.extras, tool.path.removesuffix(".function"))
    return written


def _hosted(tool: HostedTool, losses: Losses) -> Document:
    if tool.dialect == NAME:
        body = {name: value for name, value in tool.body.items() if name != "container_id"}
        return _HOSTED["code_execution"] | body if tool.kind == "code_execution" else body
    drop_tool_options(tool, losses)
    if tool.kind == "url_context":
        losses.emulate(tool.path)
    return _HOSTED[tool.kind]


def _tool_choice(choice: ToolChoice, profile: Profile) -> Document | str:
    named = [{"type": "function", "name": tool_alias(name, profile)} for name in choice.names]
    if not named or choice.mode == "none":
        return choice.mode
    if len(named) == 1 and choice.mode == "required":
        return named[0]
    return {"type": "allowed_tools", "mode": choice.mode, "tools": named}
