"""A request to create an interaction."""

from typing import Any, Literal

from msgspec import Raw

from dragoman.core.errors import Fault, GatewayError, invalid, malformed
from dragoman.core.messages import FieldPath, Message, Text
from dragoman.core.requests import HostedTool, OutputFormat, Reasoning, Request, Tool, ToolChoice
from dragoman.dialects.common.openai_style import check_tool_choice, read_effort, read_stop
from dragoman.dialects.common.wire import Wire, decode, extend, gather, present, to_json
from dragoman.dialects.gemini.interactions import wire
from dragoman.dialects.gemini.interactions.read_steps import StepReader
from dragoman.dialects.gemini.interactions.wire import NAME
from dragoman.dialects.gemini.safety import read_thresholds
from dragoman.dialects.gemini.schemas import read_schema
from dragoman.dialects.gemini.wire import SafetySetting, read_body

_CONFIG = "generation_config"
_SPELLING = {
    **{
        name: f"{_CONFIG}.{name}"
        for name in ("tool_choice", "max_output_tokens", "temperature", "top_p", "seed")
    },
    "messages": "input",
    "safety": "safety_settings",
    "output": "response_format",
    "modalities": "response_format",
    "reasoning": f"{_CONFIG}.thinking_level",
    "stop": f"{_CONFIG}.stop_sequences",
}
_HOSTED: dict[str, Literal["web_search", "code_execution", "url_context", "other"]] = {
    "google_search": "web_search",
    "code_execution": "code_execution",
    "url_context": "url_context",
    "google_maps": "other",
    "tool_search": "other",
}
_MODALITIES = ("text", "image", "audio", "video")
_NOT_SERVED = {
    "agent_config": "Google's hosted agents are",
    "environment": "Google's hosted environments are",
    "cached_content": "explicit caches in an interaction are",
    "webhook_config": "webhooks are",
    "continuation_token": "continuation tokens are",
}


def read_create(body: bytes) -> wire.Create:
    create = read_body(body, wire.Create)
    if create.agent:
        raise not_supported("agent", "Google's hosted agents are")
    for field, what in _NOT_SERVED.items():
        if create.undeclared(field):
            raise not_supported(field, what)
    if not create.model:
        raise malformed("model", "this field is required")
    if create.background and create.store is False:
        raise invalid("background", "a background interaction must be stored")
    return create


def not_supported(field: str, what: str) -> GatewayError:
    return GatewayError(Fault.UNSUPPORTED, f"{field}: {what} not supported by this gateway", field=field)


def read_request(create: wire.Create) -> Request:
    """The request without any stored history, which goes after its system instruction."""
    reader = StepReader()
    reader.read(create.input, "input")
    messages = reader.messages
    if not any(message.parts for message in messages):
        raise invalid("input", "there is nothing to answer")
    if create.system_instruction:
        messages.insert(0, Message("system", [Text(create.system_instruction)], path="system_instruction"))
    model = (create.model or "").removeprefix("models/")
    request = Request(dialect=NAME, model=model, spelling=_SPELLING, messages=messages, stream=create.stream)
    request.extras, request.service_tier = gather(NAME, ((), create)), create.service_tier
    for at, tool in enumerate(create.tools or ()):
        _read_tool(tool, f"tools[{at}]", request)
    if create.generation_config:
        _read_config(create.generation_config, request)
    _read_formats(create, request)
    if create.safety_settings:
        _read_safety(create.safety_settings, request)
    return request


def _keep(request: Request, path: FieldPath, value: Any, essential: bool = False) -> None:
    request.extras = extend(request.extras, NAME, path, value, essential)


def _keep_unknown(request: Request, path: FieldPath, holder: Wire) -> None:
    for name, value in (holder.unknown or {}).items():
        _keep(request, (*path, name), value)


def _read_tool(tool: wire.Tool, path: str, request: Request) -> None:
    if tool.type != "function":
        kind, essential = _HOSTED.get(tool.type, "other"), tool.type not in _HOSTED
        request.hosted_tools.append(HostedTool(kind, NAME, to_json(tool), path, essential))
    elif not tool.name:
        raise malformed(f"{path}.name", "this field is required")
    else:
        schema = read_schema(tool.parameters, f"{path}.parameters", openapi=False)
        request.tools.append(
            Tool(tool.name, tool.description, schema, None, gather(NAME, ((), tool)), path=path)
        )


def _read_config(config: wire.GenerationConfig, request: Request) -> None:
    request.max_output_tokens, request.seed = config.max_output_tokens, config.seed
    request.temperature, request.top_p = config.temperature, config.top_p
    request.stop = read_stop(config.stop_sequences)
    effort, show = (
        read_effort(config.thinking_level, _SPELLING["reasoning"]),
        config.thinking_summaries == "auto",
    )
    if effort or show:
        request.reasoning = Reasoning(effort, show=show)
    if show and not effort:
        request.spelling = {**_SPELLING, "reasoning": f"{_CONFIG}.thinking_summaries"}
    if config.tool_choice:
        _read_choice(config.tool_choice, request)
    if config.image_config:
        _read_image(config.image_config, (_CONFIG, "image_config"), request)
    if config.speech_config:
        _read_speech(config.speech_config, request)
    _keep_unknown(request, (_CONFIG,), config)


def _read_choice(choice: wire.Mode | wire.ToolChoice, request: Request) -> None:
    if isinstance(choice, str):
        allowed = wire.AllowedTools(mode=choice)
    else:
        allowed = choice.allowed_tools or wire.AllowedTools()
        _keep_unknown(request, (_CONFIG, "tool_choice"), choice)
        _keep_unknown(request, (_CONFIG, "tool_choice", "allowed_tools"), allowed)
    if allowed.mode == "none":
        request.tool_choice = ToolChoice("none")
    else:
        mode: Literal["required", "auto"] = "required" if allowed.mode == "any" else "auto"
        request.tool_choice = ToolChoice(mode, tuple(allowed.tools), validated=allowed.mode == "validated")
    check_tool_choice(
        request.tool_choice, request.tools, bool(request.hosted_tools), _SPELLING["tool_choice"]
    )


def _read_image(config: wire.ImageConfig, path: FieldPath, request: Request) -> None:
    for name in ("aspect_ratio", "image_size"):
        if value := getattr(config, name):
            _keep(request, (*path, name), value)
    _keep_unknown(request, path, config)


def _read_speech(config: list[wire.Voice] | wire.Speakers, request: Request) -> None:
    path, voices = (_CONFIG, "speech_config"), config if isinstance(config, list) else config.speakers
    for holder in voices if isinstance(config, list) else (config, *voices):
        _keep_unknown(request, path, holder)
    speakers = [
        {"speaker": each.speaker, "voiceConfig": {"prebuiltVoiceConfig": {"voiceName": each.voice}}}
        for each in voices
        if each.voice
    ]
    speech: dict[str, Any] = {}
    if language := next((each.language for each in voices if each.language), None):
        speech["languageCode"] = language
    if len(speakers) > 1:
        speech["multiSpeakerVoiceConfig"] = {"speakerVoiceConfigs": speakers}
    elif speakers:
        speech["voiceConfig"] = speakers[0]["voiceConfig"]
    _keep(request, path, speech)


def _read_formats(create: wire.Create, request: Request) -> None:
    modalities = [name.lower() for name in create.response_modalities or ()]
    if modalities:
        request.spelling = {**request.spelling, "modalities": "response_modalities"}
    path, raw = "response_format", create.response_format
    media_type, schema = create.response_mime_type, None
    listed = bytes(memoryview(raw)[:1]) == b"["
    for each in decode(raw, list[Raw], path) if listed else [raw] if present(raw) else []:
        form = decode(each, wire.Format, path)
        if not isinstance(form.type, str) or form.type not in _MODALITIES:  # The older form: a bare schema.
            schema = read_schema(each, path, openapi=False)
            continue
        modalities.append(form.type)
        _read_image(form, (path,), request)
        if form.type == "text":
            media_type = form.mime_type or media_type
            schema = read_schema(form.schema, f"{path}.schema", openapi=False)
        elif form.mime_type:
            _keep(request, (path, "mime_type"), form.mime_type)
    if set(modalities) - {"text"}:
        request.modalities = tuple(dict.fromkeys(modalities))
    if media_type == "application/json" or (schema and not media_type):
        request.output = OutputFormat("json", schema, enforced=True)
    elif schema or media_type not in (None, "text/plain"):
        raise invalid(path, "its mime_type must be application/json, or text/plain with no schema")


def _read_safety(settings: list[wire.SafetySetting], request: Request) -> None:
    converted = [
        SafetySetting(category=f"HARM_CATEGORY_{each.type.upper()}", threshold=each.threshold.upper())
        for each in settings
    ]
    request.safety = read_thresholds(converted, "safety_settings", "type")
    _keep(request, ("safety_settings",), to_json(converted), essential=bool(request.safety))
    for at, setting in enumerate(settings):
        _keep_unknown(request, (f"safety_settings[{at}]",), setting)
