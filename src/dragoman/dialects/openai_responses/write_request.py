"""Requests for a provider that speaks Responses."""

from msgspec.structs import replace

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses
from dragoman.core.messages import Text
from dragoman.core.profiles import Profile
from dragoman.core.requests import OutputFormat, Reasoning, Request
from dragoman.dialects.common.options import drop_format_options
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.dialects.common.strict import schema_spec
from dragoman.dialects.common.wire import to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.read_request import LOGPROBS
from dragoman.dialects.openai_responses.wire import NAME
from dragoman.dialects.openai_responses.write_items import ItemWriter
from dragoman.dialects.openai_responses.write_tools import write_tools

_OPTIONS = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty", "user")
_ENCRYPTED = "reasoning.encrypted_content"
_RESULTS = {"web_search": "web_search_call.action.sources", "code_execution": "code_interpreter_call.outputs"}
# Chat has these too, and means the same by them.
_SHARED_WITH_CHAT = {
    "prompt_cache_key": ("prompt_cache_key",),
    "prompt_cache_retention": ("prompt_cache_retention",),
    "safety_identifier": ("safety_identifier",),
    "verbosity": ("text", "verbosity"),
}
_COUNTED = (
    *("model", "input", "instructions", "previous_response_id", "conversation", "personality"),
    *("tools", "tool_choice", "parallel_tool_calls", "text", "reasoning", "truncation"),
)


def write_request(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    sent: wire.CreateRequest | None = request.native.body if request.dialect == NAME else None
    document: Document = {"model": model}
    _write_input(request, sent, profile, losses, document)
    if request.parallel_tool_calls is not None:
        document["parallel_tool_calls"] = request.parallel_tool_calls
    for name in _OPTIONS:
        if (value := getattr(request, name)) is not None:
            document[name] = value
    if limit := request.max_output_tokens:
        document["max_output_tokens"] = limit
        if limit < profile.min_output_tokens and not sent:
            document["max_output_tokens"] = profile.min_output_tokens
            losses.emulate(request.path("max_output_tokens"))
    if request.logprobs:
        document["top_logprobs"] = request.logprobs
    if request.output:
        document["text"] = {"format": _format(request.output, request, profile, losses)}
    elif sent and sent.text and sent.text.format and sent.text.format.type == "text":
        document["text"] = {"format": {"type": "text"}}
    if request.reasoning and (reasoning := _reasoning(request.reasoning, sent, profile)):
        document["reasoning"] = reasoning
    if tier := request.service_tier:
        document["service_tier"] = tier if sent or tier in wire.TIERS else "default"
    if request.stream:
        document["stream"] = True
    _write_state(request, sent, profile, losses, document)
    if request.extras:
        _write_extras(request, losses, document)
    return Outgoing("/responses", document, request.headers if sent else ())


def write_count(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    document = write_request(request, model, profile, losses).document
    return Outgoing("/responses/input_tokens", {key: document[key] for key in _COUNTED if key in document})


def _write_input(
    request: Request, sent: wire.CreateRequest | None, profile: Profile, losses: Losses, document: Document
) -> None:
    messages = request.messages
    if sent and messages and messages[0].path == "instructions":
        first, *added = messages[0].parts
        if type(first) is Text:
            document["instructions"] = first.text
            messages = [replace(messages[0], parts=added), *messages[1:]]
    items = document["input"] = ItemWriter(request, profile, losses).write(messages)
    if request.tools or request.hosted_tools or request.modalities or sent:
        write_tools(request, profile, losses, document)
    if sent and isinstance(sent.input, str) and len(items) <= 1:
        document["input"] = sent.input
    elif sent and not items and sent.input is None:
        del document["input"]
    elif not sent and not items:
        raise invalid(request.path("messages"), "there is no content to answer")


def _write_state(
    request: Request, sent: wire.CreateRequest | None, profile: Profile, losses: Losses, document: Document
) -> None:
    """The provider keeps nothing, so reasoning has to come back with the reply."""
    stateful = bool(request.extras and request.extras.essential)
    if sent and request.by_admin and stateful and sent.store is not False:
        document["store"] = True
    else:
        document["store"] = False
        if sent and sent.store:
            losses.drop("store")
    include = list(sent.include or ()) if sent else []
    if not sent:
        include += dict.fromkeys(
            _RESULTS[tool.kind] for tool in request.hosted_tools if tool.kind in _RESULTS
        )
    if request.logprobs is not None and not sent:
        include.append(LOGPROBS)
    if not document["store"] and _ENCRYPTED not in include and profile.allows("reasoning", bool(sent)):
        include.append(_ENCRYPTED)
    if include:
        document["include"] = include


def _write_extras(request: Request, losses: Losses, document: Document) -> None:
    extras = request.extras
    assert extras is not None
    if extras.dialect == "openai-chat":
        rest = dict(extras.fields)
        shared = {own: rest.pop((name,)) for name, own in _SHARED_WITH_CHAT.items() if (name,) in rest}
        losses.carry(replace(extras, dialect=NAME, fields=shared), NAME, document)
        if rest.get(("store",)) is False:
            del rest["store",]
        extras = replace(extras, fields=rest)
    losses.carry(extras, NAME, document)


def _format(output: OutputFormat, request: Request, profile: Profile, losses: Losses) -> Document:
    drop_format_options(output, losses)
    if output.schema is None:
        return {"type": "json_object"}
    return {"type": "json_schema", **schema_spec(output, request, profile, losses)}


def _reasoning(reasoning: Reasoning, sent: wire.CreateRequest | None, profile: Profile) -> Document:
    if sent and sent.reasoning:
        return dict(to_json(sent.reasoning))
    written: Document = {}
    if reasoning.show and reasoning.as_effort() != "none":
        written["summary"] = "auto"
    if effort := reasoning.as_effort():
        written["effort"] = profile.nearest_effort(effort)
    return written
