"""Requests for an Anthropic provider."""

from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from dragoman.core.losses import Losses
from dragoman.core.messages import Extras, FieldPath
from dragoman.core.profiles import Profile
from dragoman.core.requests import OutputFormat, Reasoning, Request
from dragoman.dialects.anthropic.wire import BILLING_LINE, LIFTING_BETAS, NAME
from dragoman.dialects.anthropic.write_messages import Marks, MessageWriter, carry
from dragoman.dialects.anthropic.write_tools import ToolWriter
from dragoman.dialects.common.claude import (
    LEAST_BUDGET,
    THINKING_OFF,
    Thought,
    automatic_marks,
    fit_marks,
    fit_thinking,
)
from dragoman.dialects.common.claude_schemas import output_schema
from dragoman.dialects.common.options import drop_format_options
from dragoman.dialects.common.sides import Document, Outgoing
from dragoman.dialects.common.wire import decode_any

VERSION = (("anthropic-version", "2023-06-01"),)
_TIERS = {"auto": "auto", "priority": "auto", "standard": "standard_only", "default": "standard_only"}
_THINKING = ("thinking", "redacted_thinking")
_CONTEXT_EDITS = ("context_management",)
_MARK = {"type": "ephemeral"}
_LONGEST_USER = 256
_NOT_COUNTED = (
    "max_tokens",
    "stream",
    "temperature",
    "top_p",
    "top_k",
    "stop_sequences",
    "metadata",
    "service_tier",
)


def write_request(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    return Outgoing("/v1/messages", _document(request, model, profile, losses, True), _headers(request))


def write_count(request: Request, model: str, profile: Profile, losses: Losses) -> Outgoing:
    document = _document(request, model, profile, losses, False)
    counted = {key: value for key, value in document.items() if key not in _NOT_COUNTED}
    return Outgoing("/v1/messages/count_tokens", counted, _headers(request))


def _headers(request: Request) -> tuple[tuple[str, str], ...]:
    if request.dialect != NAME or not request.headers:
        return VERSION
    return request.headers if request.headers[0][0] == VERSION[0][0] else VERSION + request.headers


def _document(request: Request, model: str, profile: Profile, losses: Losses, caching: bool) -> Document:
    # In the order in which the prompt is cached, so that the growing part comes last.
    document: Document = {"model": model}
    marks: Marks = []
    native = request.dialect == NAME
    if request.tools or request.hosted_tools or request.tool_choice:
        ToolWriter(request, profile, losses, marks).write(document)
    system, turns = MessageWriter(request, profile, losses, marks).write()
    options = _options(request, profile, losses, turns, document.get("tool_choice"))
    if request.output:
        _write_output(request.output, request, losses, options, system)
    if request.extras:
        fields = dict(request.extras.fields)
        if native:
            fields.pop(LIFTING_BETAS, None)
            options["max_tokens"] = fields.pop(("max_tokens",), options["max_tokens"])
            if line := fields.pop(BILLING_LINE, None):
                system.insert(0, {"type": "text", "text": line})
            if _CONTEXT_EDITS in fields and "thinking" in losses.dropped:
                _without_thinking_edits(fields, losses)
        extras = Extras(request.extras.dialect, fields, request.extras.essential)
        if native and "tool_choice" in document:
            options["tool_choice"] = document["tool_choice"]
        carry(extras, options, "", losses, marks)
    if system:
        plain = native and len(system) == 1 and not request.messages[0].listed
        document["system"] = system[0]["text"] if plain else system
    document["messages"] = turns
    if marks:
        _fit_marks(marks, profile, losses)
    elif len(turns) > 2 and caching and "cache_control" in profile.has:
        _add_marks(document, options, native and profile.request_cache_mark)
    document.update(options)
    return document


def _without_thinking_edits(fields: dict[FieldPath, Any], losses: Losses) -> None:
    """Anthropic refuses to clear old thinking unless thinking is on."""
    management = decode_any(fields[_CONTEXT_EDITS])
    edits = management.get("edits") if isinstance(management, dict) else None
    if isinstance(edits, list):
        kept = [edit for edit in edits if "clear_thinking" not in str(edit)]
        if len(kept) < len(edits):
            fields[_CONTEXT_EDITS] = {**management, "edits": kept}
            losses.drop("context_management.edits")


def _options(
    request: Request, profile: Profile, losses: Losses, turns: list[Document], choice: Any
) -> Document:
    most = profile.max_output_tokens
    lifted = request.extras and LIFTING_BETAS in request.extras.fields
    if most and (request.max_output_tokens or 0) > most and not lifted:
        # A route may lead to a smaller model than the one that the client named.
        request = replace(request, max_output_tokens=most)
        losses.emulate(request.path("max_output_tokens"))
    thought = _thought(request, profile, losses)
    if thought.thinking and thought.thinking["type"] == "enabled" and _forbids_thinking(turns, choice):
        thought.thinking = None
        losses.drop(request.path("reasoning"))
    options: Document = {"max_tokens": thought.max_tokens}
    if thought.thinking:
        options["thinking"] = thought.thinking
    if thought.effort:
        options["output_config"] = {"effort": thought.effort}
    for name in ("temperature", "top_p", "top_k"):
        if (value := getattr(request, name)) is None:
            continue
        excluded = name == "top_p" and "temperature" in options and profile.temperature_excludes_top_p
        if request.dialect != NAME and (thought.on or excluded):
            losses.drop(request.path(name))
        else:
            options[name] = value
    if request.stop:
        options["stop_sequences"] = request.stop
    if request.user and (len(request.user) <= _LONGEST_USER or request.dialect == NAME):
        options["metadata"] = {"user_id": request.user}
    elif request.user:
        losses.drop(request.path("user"))
    if request.service_tier in _TIERS:
        options["service_tier"] = _TIERS[request.service_tier]
    elif request.service_tier:
        losses.drop(request.path("service_tier"))
    if request.stream:
        options["stream"] = True
    return options


def _thought(request: Request, profile: Profile, losses: Losses) -> Thought:
    """An Anthropic client's own settings stay, unless the model is known to refuse them."""
    reasoning = request.reasoning
    if reasoning is None or reasoning.native is None or request.dialect != NAME:
        return fit_thinking(request, profile, losses)
    thinking, effort = reasoning.native["thinking"], reasoning.native["effort"]
    thought = Thought(request.max_output_tokens or 2**31 - 1, thinking)
    if thinking and _is_refused(thinking, thought.max_tokens, request, profile):
        stated = Reasoning(reasoning.effort, reasoning.budget, reasoning.show)
        thought = fit_thinking(replace(request, reasoning=stated), profile, losses)
        if thought.thinking:
            losses.emulate("thinking")
    if effort and profile.thinking_control == "budget" and not profile.efforts:
        if thought.thinking is thinking:  # Otherwise it has chosen the budget.
            losses.drop("output_config.effort")
    elif effort:
        # The highest efforts are refused with thinking off.
        capped = effort in ("xhigh", "max") and thought.thinking not in (None, thinking) and not thought.on
        thought.effort = profile.nearest_effort("high" if capped else effort)
        if thought.effort != effort:
            losses.emulate("output_config.effort")
    return thought


def _is_refused(thinking: Document, limit: int, request: Request, profile: Profile) -> bool:
    if thinking["type"] in THINKING_OFF:
        return not profile.thinking_can_stop or profile.thinking_off not in ("", thinking["type"])
    if thinking["type"] != "enabled":
        return profile.thinking_control == "budget"
    # Thinking between tool calls shares its budget among several replies.
    interleaved = bool(request.tools) and any("interleaved-thinking" in value for _, value in request.headers)
    budget: int = thinking["budget_tokens"]
    return (
        profile.thinking_control == "level" or budget < LEAST_BUDGET or (budget >= limit and not interleaved)
    )


def _forbids_thinking(turns: list[Document], choice: Any) -> bool:
    """A budget rules out a forced tool, a prefill, and a tool loop that began without Claude's thinking."""
    if choice and choice["type"] in ("any", "tool"):
        return True
    opening = None
    for turn in reversed(turns):
        first = (
            turn["content"][0]["type"] if isinstance(turn["content"], list) and turn["content"] else "text"
        )
        if turn["role"] == "assistant":
            opening = first
        elif turn["role"] == "user" and first != "tool_result" and not _follows_result(turn, turns, opening):
            break
    return opening is not None and opening not in _THINKING


def _follows_result(turn: Document, turns: list[Document], opening: str | None) -> bool:
    """Anthropic joins the user's last turns, so text after the last results does not end the loop."""
    return opening is None and turn is turns[-1] and len(turns) > 1 and turns[-2]["role"] == "user"


def _write_output(
    output: OutputFormat, request: Request, losses: Losses, options: Document, system: list[Document]
) -> None:
    if output.native and request.dialect == NAME:
        holder = options if "output_format" in output.native else options.setdefault("output_config", {})
        holder.update(output.native)
        return
    path = request.path("output")
    drop_format_options(output, losses)
    if output.description:
        losses.drop(f"{path}.json_schema.description")
    if isinstance(schema := output_schema(output, path, losses), str):
        system.append({"type": "text", "text": schema})
    else:
        options.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}


def _fit_marks(marks: Marks, profile: Profile, losses: Losses) -> None:
    given = [decode_any(mark) if type(mark := each["cache_control"]) is Raw else mark for each, _ in marks]
    fitted = [None] * len(marks) if "cache_control" in profile.lacks else fit_marks(given)
    for (holder, path), before, after in zip(marks, given, fitted, strict=True):
        if after is None:
            del holder["cache_control"]
            losses.drop(path)
        elif after is not before:
            holder["cache_control"] = after
            losses.emulate(path)


def _add_marks(document: Document, options: Document, as_option: bool) -> None:
    """`as_option` lets the provider place the mark, so that a client's turns stay as it wrote them."""
    turns = document["messages"]
    places = automatic_marks([turn["role"] for turn in turns])
    if places and as_option:
        options["cache_control"] = _MARK
        return
    for at in places:
        holder, key = (
            (turns[at], "content") if at >= 0 else (document, "system" if "system" in document else "tools")
        )
        if key in holder and not isinstance(holder[key], list):
            holder[key] = [{"type": "text", "text": holder[key]}]
        for block in reversed(holder.get(key, ())):
            if block.get("type") not in _THINKING and not block.get("defer_loading"):
                block["cache_control"] = _MARK
                break
