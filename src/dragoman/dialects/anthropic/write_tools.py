"""Tools for an Anthropic provider."""

from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import HostedTool, Request, Tool
from dragoman.dialects.anthropic.wire import NAME
from dragoman.dialects.anthropic.write_messages import Marks, carry
from dragoman.dialects.common.claude_schemas import ToolSchemas
from dragoman.dialects.common.names import tool_alias
from dragoman.dialects.common.options import drop_tool_options
from dragoman.dialects.common.sides import Document

# Versions that need no beta, and that every model with the tool takes.
_HOSTED = {
    "web_search": {"type": "web_search_20250305", "name": "web_search"},
    "url_context": {"type": "web_fetch_20250910", "name": "web_fetch"},
    "code_execution": {"type": "code_execution_20250825", "name": "code_execution"},
}
_MODES = {"auto": "auto", "none": "none", "required": "any"}


class ToolWriter:
    def __init__(self, request: Request, profile: Profile, losses: Losses, marks: Marks) -> None:
        self._request = request
        self._profile = profile
        self._losses = losses
        self._marks = marks
        self._native = request.dialect == NAME
        self._schemas = ToolSchemas(profile, losses)

    def write(self, document: Document) -> None:
        request, choice = self._request, self._request.tool_choice
        offered: list[Tool | HostedTool] = [*request.tools, *request.hosted_tools]
        if self._native and request.tools and request.hosted_tools:
            offered.sort(key=lambda tool: (len(tool.path), tool.path))  # The client's order.
        if choice and choice.names and (choice.mode == "auto" or len(choice.names) > 1):
            offered = [tool for tool in offered if isinstance(tool, HostedTool) or tool.name in choice.names]
            if len(offered) < len(request.tools) + len(request.hosted_tools):
                self._losses.emulate(request.path("tool_choice"))
        tools: list[Document] = []
        for tool in offered:
            if isinstance(tool, Tool):
                tools.append(self._function(tool))
            elif (hosted := self._hosted(tool)) not in tools:
                tools.append(hosted)
        if tools:
            document["tools"] = tools
        if (tools or self._native) and (choice or request.parallel_tool_calls is False):
            document["tool_choice"] = self._choice()

    def _choice(self) -> Document:
        request, choice = self._request, self._request.tool_choice
        written: Document = {"type": _MODES[choice.mode] if choice else "auto"}
        if choice and choice.native and self._native:
            written = dict(choice.native)
        elif choice and choice.mode == "required" and len(choice.names) == 1:
            written = {"type": "tool", "name": tool_alias(choice.names[0], self._profile)}
        if choice and choice.validated:
            self._losses.drop(f"{request.path('tool_choice')}.mode")
        if request.parallel_tool_calls is not None and written["type"] != "none":
            written["disable_parallel_tool_use"] = not request.parallel_tool_calls
        return written

    def _function(self, tool: Tool) -> Document:
        written: Document = {"name": tool_alias(tool.name, self._profile)}
        native: Document | None = tool.native_schema if self._native else None
        if tool.description is not None and (native is None or "input_schema" in native):
            written["description"] = tool.description
        if self._native:
            written |= native or {"input_schema": tool.parameters}
            if tool.strict is not None:
                written["strict"] = tool.strict
        else:
            written["input_schema"], strict = self._schemas.write(tool)
            if strict:
                written["strict"] = True
        if tool.extras:
            carry(tool.extras, written, tool.path.removesuffix(".function"), self._losses, self._marks)
        return written

    def _hosted(self, tool: HostedTool) -> Document:
        if tool.dialect != NAME:
            drop_tool_options(tool, self._losses)
            return dict(_HOSTED[tool.kind])
        written: Document = {**_HOSTED.get(tool.kind, {}), **tool.body}
        if "cache_control" in written:
            self._marks.append((written, f"{tool.path}.cache_control"))
        return written
