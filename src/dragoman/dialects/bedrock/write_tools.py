"""Converse's `toolConfig`, which has no mode for "none" and must be there once the history has a call."""

from collections.abc import Collection

from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import Request, Tool
from dragoman.dialects.bedrock.cache_points import CachePoints
from dragoman.dialects.bedrock.write_messages import tool_use_as_text
from dragoman.dialects.common.claude_schemas import ToolSchemas
from dragoman.dialects.common.names import tool_alias
from dragoman.dialects.common.options import drop_tool_options
from dragoman.dialects.common.sides import Document

_SYSTEM_TOOLS = {"web_search": "nova_grounding", "code_execution": "nova_code_interpreter"}
_RETIRED = {
    "description": "No longer available. Do not call it.",
    "inputSchema": {"json": {"type": "object"}},
}


def write_tools(
    request: Request,
    profile: Profile,
    losses: Losses,
    cache: CachePoints,
    called: Collection[str],
    turns: list[Document],
    own: Document,
) -> Document | None:
    """`called` names the tools in the history, and `own` takes the model's own fields."""
    choice, offered, path = request.tool_choice, request.tools, request.path("tool_choice")
    forbidden = choice is not None and choice.mode == "none"
    if forbidden and not (called and profile.claude):
        losses.emulate(path)
        if not called:
            return None
        if not profile.signed_thinking_rules:  # Otherwise it is taken for Claude, which has such a mode.
            tool_use_as_text(turns)
            return None
    chosen: Document | None = None
    if choice and choice.mode == "required" and len(choice.names) == 1 and "named_tool_choice" in profile.has:
        chosen = {"tool": {"name": tool_alias(choice.names[0], profile)}}
    elif choice and not forbidden:
        chosen = {"any": {}} if choice.mode == "required" else None
        if choice.names and len(offered := [tool for tool in offered if tool.name in choice.names]) < len(
            request.tools
        ):
            losses.emulate(path)
        if choice.validated:
            losses.drop(f"{path}.mode")
    schemas = ToolSchemas(profile, losses)
    tools = [_tool(tool, profile, schemas, cache) for tool in offered]
    for hosted in request.hosted_tools:
        tools.append({"systemTool": {"name": _SYSTEM_TOOLS[hosted.kind]}})
        drop_tool_options(hosted, losses)
    if not tools:
        if not called:
            return None
        tools, chosen = [{"toolSpec": {"name": name, **_RETIRED}} for name in called], None
        forbidden = forbidden or profile.claude
        losses.emulate(request.path("tools"))
    if forbidden:
        own["tool_choice"] = {"type": "none"}
    return {"tools": tools, "toolChoice": chosen} if chosen else {"tools": tools}


def _tool(tool: Tool, profile: Profile, schemas: ToolSchemas, cache: CachePoints) -> Document:
    schema, strict = schemas.write(tool)
    spec: Document = {"name": tool_alias(tool.name, profile)}
    if tool.description:
        spec["description"] = tool.description
    if strict:
        spec["strict"] = True
    spec["inputSchema"] = {"json": schema}
    written = {"toolSpec": spec}
    if tool.extras:
        cache.note(written, tool.extras, tool.path.removesuffix(".function"))
    return written
