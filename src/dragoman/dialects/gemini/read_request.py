"""A Gemini client's generateContent and countTokens requests."""

from typing import Any, Literal

from msgspec import Raw

from dragoman.core.errors import invalid
from dragoman.core.requests import CacheUse, HostedTool, OutputFormat, Reasoning, Request, Tool, ToolChoice
from dragoman.dialects.common.openai_style import check_tool_choice, read_effort, read_stop
from dragoman.dialects.common.wire import (
    Wire,
    camel_case,
    decode,
    extend,
    gather,
    mark_essential,
    present,
    to_json,
)
from dragoman.dialects.gemini import wire
from dragoman.dialects.gemini.read_contents import read_contents, read_system
from dragoman.dialects.gemini.safety import read_safety
from dragoman.dialects.gemini.schemas import read_schema
from dragoman.dialects.gemini.wire import NAME, read_body, read_enum

_CONFIG = "generationConfig"
_CALLING = "toolConfig.functionCallingConfig"
_SPELLING = {
    "messages": "contents",
    "tool_choice": _CALLING,
    "output": f"{_CONFIG}.responseMimeType",
    "modalities": f"{_CONFIG}.responseModalities",
    "reasoning": f"{_CONFIG}.thinkingConfig",
    "max_output_tokens": f"{_CONFIG}.maxOutputTokens",
    "temperature": f"{_CONFIG}.temperature",
    "top_p": f"{_CONFIG}.topP",
    "top_k": f"{_CONFIG}.topK",
    "seed": f"{_CONFIG}.seed",
    "presence_penalty": f"{_CONFIG}.presencePenalty",
    "frequency_penalty": f"{_CONFIG}.frequencyPenalty",
    "stop": f"{_CONFIG}.stopSequences",
    "candidates": f"{_CONFIG}.candidateCount",
    "logprobs": f"{_CONFIG}.responseLogprobs",
    "service_tier": "serviceTier",
    "signature": "thoughtSignature",
    "safety": "safetySettings",
    "count": "totalTokens",
    "count_details": "promptTokensDetails",
}
_HOSTED: dict[str, Literal["web_search", "code_execution", "url_context"]] = {
    "googleSearch": "web_search",
    "googleSearchRetrieval": "web_search",
    "codeExecution": "code_execution",
    "urlContext": "url_context",
}
_LEVELS = ("MINIMAL", "LOW", "MEDIUM", "HIGH", "XHIGH")


def read_request(body: bytes, model: str, stream: bool) -> Request:
    return _convert(read_body(body, wire.GenerateRequest), model, stream)


def read_count_request(body: bytes, model: str) -> Request:
    count = read_body(body, wire.CountRequest)
    request = _convert(count.generateContentRequest or count, model, False)
    if count.generateContentRequest:
        count.generateContentRequest = count.contents = count.model = None
        for name, value in to_json(count).items():
            request.extras = extend(request.extras, NAME, (name,), value)
    return request


def read_prefix(body: wire.GenerateRequest, model: str) -> Request:
    """A cache's content, which needs no turn."""
    return _convert(body, model, False, whole=False)


def _convert(body: wire.GenerateRequest, model: str, stream: bool, whole: bool = True) -> Request:
    if whole and not body.contents:
        raise invalid("contents", "contents is not specified")
    messages = read_contents(body.contents or [], "call" if whole else "cached")
    if whole and not any(message.parts for message in messages):
        raise invalid("contents", "no turn has any parts")
    if body.systemInstruction:
        messages.insert(0, read_system(body.systemInstruction))
    request = Request(dialect=NAME, model=model, spelling=_SPELLING, messages=messages, stream=stream)
    if body.unknown:
        request.extras = gather(NAME, ((), body))
        # Without it, the answer would begin again.
        mark_essential(request.extras, ("continuationToken", "continuation_token"))
    if present(body.generationConfig):
        _read_config(decode(body.generationConfig, wire.GenerationConfig, _CONFIG, protobuf=True), request)
    if body.tools:
        _read_tools(body.tools, request)
    if body.toolConfig:
        _read_tool_config(body.toolConfig, request)
    if body.safetySettings:
        read_safety(body.safetySettings, request)
    if body.cachedContent:
        request.cached = CacheUse(body.cachedContent)
    if tier := read_enum(body.serviceTier, ("STANDARD", "FLEX", "PRIORITY"), "serviceTier"):
        request.service_tier = tier.lower()
    return request


def _keep_unknown(request: Request, *holders: tuple[tuple[str, ...], Wire | None]) -> None:
    if found := gather(NAME, *holders):
        for path, value in found.fields.items():
            request.extras = extend(request.extras, NAME, path, value)


def _read_config(config: wire.GenerationConfig, request: Request) -> None:
    request.max_output_tokens = config.maxOutputTokens
    request.temperature = config.temperature
    request.top_p = config.topP
    request.top_k = None if config.topK is None else int(config.topK)
    request.seed = config.seed
    request.presence_penalty = config.presencePenalty
    request.frequency_penalty = config.frequencyPenalty
    request.candidates = config.candidateCount or None
    if config.stopSequences:
        request.stop = read_stop(config.stopSequences)
    if config.responseLogprobs:
        request.logprobs = config.logprobs or 0
    elif config.logprobs:
        raise invalid(f"{_CONFIG}.logprobs", "needs responseLogprobs to be true")
    if config.responseModalities:
        path = _SPELLING["modalities"]
        named = (read_enum(each, ("TEXT", "IMAGE", "AUDIO"), path) for each in config.responseModalities)
        request.modalities = tuple(name.lower() for name in named if name)
    if thinking := config.thinkingConfig:
        path = f"{_CONFIG}.thinkingConfig.thinkingLevel"
        effort = read_effort(read_enum(thinking.thinkingLevel, _LEVELS, path), path)
        if effort and thinking.thinkingBudget is not None:
            raise invalid(path, "set either thinkingLevel or thinkingBudget, not both")
        request.reasoning = Reasoning(effort, thinking.thinkingBudget, thinking.includeThoughts)
    if config.responseMimeType or config.responseSchema or config.responseJsonSchema or config.responseFormat:
        _read_output(config, request)
    if config.unknown or thinking or config.responseFormat:
        _keep_unknown(
            request,
            ((_CONFIG,), config),
            ((_CONFIG, "thinkingConfig"), thinking),
            ((_CONFIG, "responseFormat"), config.responseFormat),
        )


def _read_output(config: wire.GenerationConfig, request: Request) -> None:
    text_format = config.responseFormat.text if config.responseFormat else None
    forms = {"responseSchema": config.responseSchema, "responseJsonSchema": config.responseJsonSchema}
    given: dict[str, Any] = {field: raw for field, raw in forms.items() if present(raw)}
    if len(given) > 1:
        raise invalid(f"{_CONFIG}.responseSchema", "set either responseSchema or responseJsonSchema")
    field, raw = next(iter(given.items()), ("responseMimeType", Raw()))
    media_type = (config.responseMimeType or "").lower()
    if media_type:
        given["responseMimeType"] = config.responseMimeType
    if text_format:
        field, raw = "responseFormat.text", text_format.schema
        stated = str(text_format.mimeType or "").lower()
        media_type = "application/json" if stated in ("1", "application_json") else stated.replace("_", "/")
        given["responseFormat"] = {"text": to_json(text_format)}
    path = f"{_CONFIG}.{field}"
    schema = read_schema(raw, path, openapi=field == "responseSchema")
    if media_type == "application/json" or (schema and media_type in ("", "text/x.enum")):
        kind: Literal["json", "enum"] = "enum" if media_type == "text/x.enum" else "json"
        request.output = OutputFormat(kind, schema, enforced=True, native=given)
        request.spelling = {**_SPELLING, "output": path}
        return
    if schema:
        raise invalid(path, "needs responseMimeType application/json or text/x.enum")
    if media_type not in ("", "text/plain", "2"):
        for name, value in given.items():
            request.extras = extend(request.extras, NAME, (_CONFIG, name), value, essential=True)


def _read_tools(tools: list[wire.Tool], request: Request) -> None:
    for group, tool in enumerate(tools):
        for at, declaration in enumerate(tool.functionDeclarations or ()):
            request.tools.append(_read_function(declaration, f"tools[{group}].functionDeclarations[{at}]"))
        for key, value in (tool.unknown or {}).items():
            name = camel_case(key)
            path = f"tools[{group}].{key}"
            request.hosted_tools.append(HostedTool(_HOSTED.get(name, "other"), NAME, {name: value}, path))


def _read_function(declaration: wire.FunctionDeclaration, path: str) -> Tool:
    tool = Tool(declaration.name, declaration.description, path=path)
    json_schema = declaration.parametersJsonSchema or declaration.parameters_json_schema
    if json_schema and (schema := read_schema(json_schema, f"{path}.parametersJsonSchema", openapi=False)):
        if present(declaration.parameters):
            raise invalid(f"{path}.parameters", "set either parameters or parametersJsonSchema")
        tool.parameters, tool.native_schema = schema, {"parametersJsonSchema": json_schema}
    elif schema := read_schema(declaration.parameters, f"{path}.parameters", openapi=True):
        tool.parameters, tool.native_schema = schema, {"parameters": declaration.parameters}
    if declaration.unknown:
        tool.extras = gather(NAME, ((), declaration))
    return tool


def _read_tool_config(config: wire.ToolConfig, request: Request) -> None:
    calling = config.functionCallingConfig
    _keep_unknown(request, (("toolConfig",), config), (("toolConfig", "functionCallingConfig"), calling))
    if calling is None:
        return
    mode = read_enum(calling.mode, ("AUTO", "ANY", "NONE", "VALIDATED"), f"{_CALLING}.mode")
    names = tuple(calling.allowedFunctionNames or ())
    if mode == "ANY":
        request.tool_choice = ToolChoice("required", names)
    elif mode == "NONE":
        request.tool_choice = ToolChoice("none")
    elif mode or names:
        request.tool_choice = ToolChoice("auto", names, validated=mode == "VALIDATED")
    check_tool_choice(request.tool_choice, request.tools, bool(request.hosted_tools), _CALLING)
