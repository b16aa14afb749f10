"""Requests for a provider that speaks OpenAI Chat."""

from msgspec.structs import replace

from dragoman.core.losses import Losses
from dragoman.core.profiles import Profile
from dragoman.core.requests import OutputFormat, Request, Tool, ToolChoice
from dragoman.dialects.common.names import tool_alias
from dragoman.dialects.common.options import drop_format_options, drop_tool_options
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.dialects.common.strict import schema_spec
from dragoman.dialects.openai_chat.wire import NAME
from dragoman.dialects.openai_chat.write_messages import MessageWriter

_OPTIONS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "seed": "seed",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "user": "user",
}


def write_request(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    native = request.dialect == NAME
    document: Document = {"model": model, "messages": MessageWriter(request, profile, losses).write()}
    if request.tools or request.hosted_tools:
        _write_tools(request, profile, losses, document)
    for name, key in _OPTIONS.items():
        if (value := getattr(request, name)) is not None:
            document[key] = value
    if request.candidates and (native or request.candidates > 1):  # Newer models refuse even `n: 1`.
        document["n"] = request.candidates
    if request.max_output_tokens:
        document[request.path("max_output_tokens") if native else "max_tokens"] = request.max_output_tokens
    if request.stop:
        document["stop"] = request.stop
    if request.logprobs is not None:
        _write_logprobs(request.logprobs, profile, document)
    if request.output:
        document["response_format"] = _response_format(request.output, request, profile, losses)
    if request.modalities and (native or request.modalities != ("text",)):
        document["modalities"] = request.modalities
    if request.reasoning and (effort := request.reasoning.as_effort()):
        document["reasoning_effort"] = effort if native else profile.nearest_effort(effort)
    if profile.thinking_switch:
        _switch_thinking(request, losses, document)
    if request.service_tier:
        document["service_tier"] = "default" if request.service_tier == "standard" else request.service_tier
    if request.stream:
        document["stream"] = True
        if "stream_options" in profile.has:
            document["stream_options"] = {"include_usage": True}
    for standard, own in profile.renames.items():
        if standard in document:
            document[own] = document.pop(standard)
    if request.extras:
        losses.carry(request.extras, NAME, document)
    return Outgoing("/chat/completions", document)


def write_count(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    document = write_request(replace(request, stream=False), model, profile, losses).document
    return Outgoing("/chat/completions/input_tokens", document)


def _switch_thinking(request: Request, losses: Losses, document: Document) -> None:
    extras, effort = request.extras, document.get("reasoning_effort")
    if extras and extras.dialect == NAME and ("thinking",) in extras.fields:
        return
    if effort == "none" or (request.tool_choice and request.tool_choice.mode == "required"):
        if document.pop("reasoning_effort", "none") != "none":
            losses.drop(request.path("reasoning"))
        document["thinking"] = {"type": "disabled"}


def _write_logprobs(alternatives: int, profile: Profile, document: Document) -> None:
    if profile.logprobs_is_a_count:
        document["logprobs"] = alternatives
        return
    document["logprobs"] = True
    if alternatives:
        document["top_logprobs"] = alternatives


def _write_tools(request: Request, profile: Profile, losses: Losses, document: Document) -> None:
    offered, choice = request.tools, request.tool_choice
    as_sent = request.dialect == NAME and not request.wrap_tools
    if choice and choice.native and as_sent:
        document["tool_choice"] = choice.native
    elif choice and request.tools:
        document["tool_choice"] = _tool_choice(choice, profile)
        if choice.names and not isinstance(document["tool_choice"], dict):
            offered = [tool for tool in offered if tool.name in choice.names]
            if len(offered) < len(request.tools):
                losses.emulate(request.path("tool_choice"))
        if choice.validated:
            losses.drop(f"{request.path('tool_choice')}.mode")
    tools = [tool.native if tool.native and as_sent else _tool(tool, profile, losses) for tool in offered]
    for hosted in request.hosted_tools:
        if hosted.dialect != NAME:
            if profile.search_tool:
                tools.append({"type": profile.search_tool})
            else:
                document["web_search_options"] = {}
            drop_tool_options(hosted, losses)
        elif "type" in hosted.body:
            tools.append(hosted.body)
        else:
            document.update(hosted.body)
    if tools:
        document["tools"] = tools
        if request.parallel_tool_calls is not None:
            document["parallel_tool_calls"] = request.parallel_tool_calls


def _tool_choice(choice: ToolChoice, profile: Profile) -> Document | str:
    if choice.mode == "required" and len(choice.names) == 1 and "named_tool_choice" in profile.has:
        return {"type": "function", "function": {"name": tool_alias(choice.names[0], profile)}}
    return choice.mode


def _tool(tool: Tool, profile: Profile, losses: Losses) -> Document:
    function: Document = {"name": tool_alias(tool.name, profile)}
    if tool.description is not None:
        function["description"] = tool.description
    if tool.parameters is not None:
        function["parameters"] = tool.parameters
    elif not (tool.extras and tool.extras.dialect == NAME):  # Several providers insist on a schema.
        function["parameters"] = {"type": "object", "properties": {}}
    if tool.strict is not None:
        function["strict"] = tool.strict
    written = {"type": "function", "function": function}
    if tool.extras:
        losses.carry(tool.extras, NAME, written, tool.path.removesuffix(".function"))
    return written


def _response_format(output: OutputFormat, request: Request, profile: Profile, losses: Losses) -> Document:
    if output.native and request.dialect == NAME:
        return output.native
    drop_format_options(output, losses)
    if output.schema is None:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": schema_spec(output, request, profile, losses)}
